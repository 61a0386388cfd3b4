// The page that `tflsp view` writes, opened from disk in Chromium.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";
import { launchBrowser, onPath, PATIENCE } from "./browser.mjs";
import { identity, LAYERS, placeholder } from "./graphs.mjs";

const folder = mkdtempSync(join(tmpdir(), "tflsp-page-"));
let browser;
before(async () => (browser = await launchBrowser()));
after(async () => {
  await browser?.close();
  rmSync(folder, { recursive: true });
});

/** Opens the graph's page. The test fails if the page logs an error, or asks for anything but itself. */
async function view(context, text, { against, colorScheme } = {}) {
  const [graph, old, out] = ["graph.pbtxt", "old.pbtxt", "page.html"].map((name) => join(folder, name));
  writeFileSync(graph, text);
  if (against) writeFileSync(old, against);
  execFileSync(onPath("tflsp"), ["view", graph, "-o", out, ...(against ? ["--against", old] : [])], { stdio: "pipe", encoding: "utf8" });

  const page = await browser.newPage({ colorScheme });
  page.setDefaultTimeout(PATIENCE);
  const trouble = [];
  page.on("pageerror", (error) => trouble.push(error.stack));
  page.on("console", (message) => message.type() === "error" && trouble.push(message.text()));
  page.on("request", (request) => request.isNavigationRequest() || trouble.push(request.url()));
  await page.goto(pathToFileURL(out).href);
  context.after(async () => {
    await page.close();
    assert.deepEqual(trouble, []);
  });

  const item = (name) => page.locator(".item:not(.port)").and(page.getByLabel(name, { exact: true }));
  const shown = () => page.locator(".item:not(.port)").evaluateAll((items) => items.map((each) => each.ariaLabel).sort());
  async function find(query) {
    await page.locator("#search").fill(query);
    await page.locator("#search").press("Enter");
  }
  return { page, item, shown, find, trouble, panel: page.locator("#panel") };
}

test("scopes start closed, open on a click, and lead to the error", async (context) => {
  const { page, item, shown, panel } = await view(context, LAYERS + identity("second/broken", "nowhere"));
  assert.deepEqual(await shown(), ["first", "image", "second"]);
  assert.deepEqual(await page.locator(".edge text").allTextContents(), ["float32[?,28]", "float32[?,28]"]);
  assert.equal(await item("second").locator(".badge.errors").textContent(), "✕ 1");

  await item("first").click();
  assert.deepEqual(await shown(), ["first", "first/a", "first/b", "image", "second"]);
  await item("first").press("Enter");
  assert.deepEqual(await shown(), ["first", "image", "second"]);

  await page.getByRole("button", { name: "1 error" }).click();
  await panel.getByRole("button", { name: /nowhere/ }).click();
  assert.match(await item("second/broken").getAttribute("class"), /has-error selected/);
});

test("the theme follows the system, and can be switched", async (context) => {
  const { page } = await view(context, LAYERS, { colorScheme: "dark" });
  const brightness = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)));
  assert.ok((await brightness()) < 60);
  await page.getByRole("button", { name: "Theme" }).click();
  assert.ok((await brightness()) > 200);
});

test("a diff colours what was added, removed and changed", async (context) => {
  const against = placeholder("image") + identity("out", "image") + 'node { name: "gone" op: "NoOp" }';
  const text = placeholder("image") + identity("new", "image") + identity("out", "new");
  const { page, item } = await view(context, text, { against });
  for (const [name, change] of Object.entries({ new: "added", gone: "removed", out: "changed" })) {
    assert.equal(await item(name).locator(`.badge.${change}`).count(), 1, name);
  }
  assert.equal(await item("image").locator(".badge").count(), 0);
  assert.equal(await page.locator(".edge.removed").count(), 1);
  assert.equal(await page.locator(".edge.added").count(), 2);
});

test("markup in a graph stays text, and the policy stops any other script", async (context) => {
  const names = ["<b id=injected>", "<!--<script>", "</script><script>window.ran = 1</script>", "$model", "__proto__"];
  const text = names.map((name) => `node { name: "${name}" op: "${name}" device: "${name}" input: "${name}?" }\n`);
  const { page, find, panel, trouble } = await view(context, text.join(""));
  for (const name of names) {
    await find(name);
    assert.equal(await panel.locator("h2").textContent(), name);
  }
  await page.locator("#problems").click();
  assert.equal(await page.locator("#injected").count(), 0);
  assert.deepEqual(trouble, []);

  const refused = await page.evaluate(() => {
    const violation = new Promise((resolve) => document.addEventListener("securitypolicyviolation", resolve));
    document.body.append(Object.assign(document.createElement("script"), { textContent: "window.ran = 2" }));
    return window.ran ?? violation.then((event) => event.effectiveDirective);
  });
  assert.equal(refused, "script-src-elem");
  assert.equal(await page.evaluate(() => window.ran), undefined);
  trouble.length = 0;
});

test("thousands of siblings are drawn a few at a time, and search opens the way to each", async (context) => {
  const count = 3000;
  const nodes = [placeholder("step_0")];
  for (let index = 1; index < count; index++) nodes.push(identity(`step_${index}`, `step_${index - 1}`));
  for (let index = 0; index < count; index++) nodes.push(identity(`fan/out_${index}`, "step_0"));
  const { page, item, shown, find } = await view(context, nodes.join(""));
  assert.ok((await shown()).length <= 120);

  for (const name of ["step_1777", "fan/out_2999"]) {
    await find(name);
    assert.match(await item(name).getAttribute("class"), /selected/);
    assert.ok((await shown()).length <= 300);
    const { x, y } = await item(name).boundingBox();
    assert.ok(x > 0 && y > 0 && x < page.viewportSize().width && y < page.viewportSize().height, `${name} is off screen`);
  }
});

test("the vendored dagre is the version that package-lock.json pins", () => {
  const read = (path) => readFileSync(new URL(path, import.meta.url), "utf8");
  const { version } = JSON.parse(read("../package-lock.json")).packages["node_modules/@dagrejs/dagre"];
  const notice = read("../../../tflsp/view/assets/vendor/dagre.min.js").split("\n", 1)[0];
  assert.ok(notice.includes(`dagre ${version},`), "run: npm run vendor-dagre");
});
