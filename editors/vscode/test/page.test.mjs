// The page that `tflsp view` writes, opened from disk in Chromium.
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { launchBrowser } from "./browser.mjs";
import { identity, LAYERS, op, placeholder } from "./graphs.mjs";
import { openPage, pageWriter } from "./pages.mjs";

const weight = (name, value = 1) =>
  `node { name: "${name}" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
     attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 28 } } float_val: ${value} } } } }\n`;
const layer = (name, input) =>
  weight(`${name}/scale`) +
  identity(`${name}/scale/read`, `${name}/scale`) +
  op("Mul", `${name}/Mul`, input, `${name}/scale/read`) +
  op("Relu", `${name}/Relu`, `${name}/Mul`);
const NETWORK = placeholder("image") + layer("one", "image") + layer("two", "one/Relu") + identity("scores", "two/Relu");
const signature = (key, output) =>
  `signature_def { key: "${key}" value { inputs { key: "pixels" value { name: "image:0" } } outputs { key: "${key}_out" value { name: "${output}:0" } } } }`;
const META_GRAPH = `graph_def { ${NETWORK} } ${signature("features", "one/Relu")} ${signature("serving_default", "scores")}`;

const folder = mkdtempSync(join(tmpdir(), "tflsp-page-"));
const writer = pageWriter();
let browser;
before(async () => (browser = await launchBrowser()));
after(async () => {
  await browser?.close();
  await writer.close();
  rmSync(folder, { recursive: true });
});

/** Opens the page of a graph's text. `options` are the browser's. */
async function view(context, text, { against, flags = [], ...options } = {}) {
  const [graph, old, out] = ["graph.pbtxt", "old.pbtxt", "page.html"].map((name) => join(folder, name));
  writeFileSync(graph, text);
  if (against) writeFileSync(old, against);
  await writer.write(graph, "-o", out, ...flags, ...(against ? ["--against", old] : []));
  const { page, trouble } = await openPage(context, browser, out, options);

  const item = (name) => page.locator(".item:not(.port)").and(page.getByLabel(name, { exact: true }));
  const shown = () => page.locator(".item:not(.port)").evaluateAll((items) => items.map((each) => each.ariaLabel).sort());
  async function find(query) {
    await page.locator("#search").fill(query);
    await page.locator("#search").press("Enter");
  }
  return { page, item, shown, find, trouble, panel: page.locator("#panel"), list: page.locator("#list") };
}

test("scopes start closed, open on a click, and lead to the error", async (context) => {
  const { page, item, shown, panel, list } = await view(context, LAYERS + identity("second/broken", "nowhere"));
  assert.deepEqual(await shown(), ["first", "image", "second"]);
  assert.deepEqual(await page.locator(".edge text").allTextContents(), ["float32[?,28]", "float32[?,28]"]);
  assert.equal(await item("second").locator(".badge.errors").textContent(), "✕ 1");

  await item("first").click();
  assert.deepEqual(await shown(), ["first", "first/a", "first/b", "image", "second"]);
  await item("first").press("Enter");
  assert.deepEqual(await shown(), ["first", "image", "second"]);

  await page.getByRole("button", { name: "1 error" }).click();
  await list.getByRole("button", { name: /nowhere/ }).click();
  assert.match(await item("second/broken").getAttribute("class"), /has-error selected/);
  assert.equal(await panel.locator(".row.error:not(.note)").textContent(), "nowherebroken: no such node");
});

test("a list leads into the graph that the user chose last", async (context) => {
  const { page, list } = await view(context, NETWORK + op("Neg", "broken", "nowhere"));
  const raw = page.getByRole("button", { name: "Raw graph", exact: true });
  await page.getByRole("button", { name: "1 error" }).click();
  await raw.click();
  await list.getByRole("button", { name: /nowhere/ }).click();
  assert.equal(await raw.getAttribute("aria-pressed"), "true");
});

test("in an editor, a click asks for the model of a huge graph", async (context) => {
  const beforeScripts = () => (window.acquireVsCodeApi = () => ({ postMessage: ({ type }) => (window.asked = type) }));
  const { page, shown } = await view(context, NETWORK, { beforeScripts });
  const model = JSON.parse(await page.locator("#model").textContent());
  const send = (changed) => page.evaluate((json) => window.dispatchEvent(new MessageEvent("message", { data: { type: "model", json } })), JSON.stringify(changed));
  await send({ ...model, pictures: [], offersModel: true });
  await page.getByRole("button", { name: "Model" }).click();
  assert.equal(await page.evaluate(() => window.asked), "drawModel");
  await send(model);
  assert.equal(await page.getByRole("button", { name: "Model" }).getAttribute("aria-pressed"), "true");
  assert.deepEqual(await shown(), ["image", "one", "scores", "two"]);
});

test("it opens on the serving signature, and the address names the graph and the selection", async (context) => {
  const { page, item, shown, find, panel } = await view(context, META_GRAPH);
  const selection = async () => [await panel.locator("h2").textContent(), await page.locator(".item.selected").getAttribute("aria-label")];
  assert.deepEqual(await shown(), ["one", "pixels", "serving_default_out", "two"]);
  assert.deepEqual(await item("one").locator(".weight text").allTextContents(), ["scale", "float32[28]"]);

  await page.getByLabel("Signature").selectOption("features");
  assert.deepEqual(await shown(), ["features_out", "one", "one/Mul", "one/Relu", "pixels"]);
  await find("one/Mul:0");
  await page.getByRole("button", { name: "Raw graph", exact: true }).click();
  assert.deepEqual(await selection(), ["one/Mul", "one/Mul"]);
  await panel.getByRole("button", { name: "one/scale/read" }).click();
  assert.equal(new URL(page.url()).hash, "#view=raw&node=one/scale/read");
  await page.reload();
  assert.deepEqual(await selection(), ["one/scale/read", "one/scale/read"]);

  await page.goBack();
  await page.goBack();
  await item("features_out").waitFor();
  assert.deepEqual(await selection(), ["one/Mul", "one/Mul"]);
  await find("one/scale/read");
  assert.deepEqual(await selection(), ["one/scale/read", "one/Mul"]);
  await find("two");
  assert.deepEqual(await selection(), ["two", "two"]);
});

test("search keeps its whole list, arrows step through it, and Enter goes to the details", async (context) => {
  const readers = Array.from({ length: 250 }, (_, index) => identity(`reader_${index}`, "halves:1"));
  const halves = op("Unpack", "halves", "image").replace("attr", 'attr { key: "num" value { i: 2 } } attr');
  const { page, find, panel, list } = await view(context, placeholder("image") + halves + readers.join("") + 'node { name: "after" op: "NoOp" input: "^halves" }');
  await page.getByRole("button", { name: "Raw graph", exact: true }).click();
  await page.locator("#search").fill("reader");
  for (const key of ["ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp"]) await page.keyboard.press(key);
  assert.equal(await panel.locator("h2").textContent(), "reader_1");
  await list.getByRole("button", { name: "Show the other 150" }).click();
  await list.getByRole("button", { name: "reader_248" }).click();
  await page.keyboard.press("ArrowDown");
  assert.equal(await panel.locator("h2").textContent(), "reader_249");
  assert.equal(await list.locator(".row").count(), 250);

  await find("halves");
  const camera = await page.locator("#canvas").getAttribute("transform");
  await page.keyboard.press("ArrowDown");
  await page.waitForFunction(() => document.activeElement.id === "panel" && document.activeElement.scrollTop > 0);
  assert.equal(await page.locator("#canvas").getAttribute("transform"), camera);
  await panel.getByRole("button", { name: /Show the other/ }).click();
  assert.equal(await panel.getByRole("button", { name: "Identity, reads :1" }).count(), 250);
  assert.equal(await panel.getByRole("button", { name: "NoOp, control" }).count(), 1);

  await page.locator("#search").fill("reader_7");
  await page.keyboard.press("Enter");
  await panel.getByRole("button", { name: "halves:1" }).click();
  assert.equal(await panel.evaluate((element) => element.scrollTop), 0);
});

test("two fingers zoom", async (context) => {
  const { page } = await view(context, LAYERS, { hasTouch: true });
  const devtools = await page.context().newCDPSession(page);
  const touch = (type, ...xs) => devtools.send("Input.dispatchTouchEvent", { type, touchPoints: xs.map((x, id) => ({ x, y: 600, id })) });
  const scale = () => page.locator("#canvas").evaluate((canvas) => canvas.getCTM().a);
  const before = await scale();
  await touch("touchStart", 500, 600);
  await touch("touchMove", 450, 650);
  await touch("touchEnd");
  assert.ok(Math.abs((await scale()) / before - 2) < 0.01);
});

test("no two boxes have one label, and stretches have arrows one way only", async (context) => {
  // Branches without scopes, as after obfuscate_names. At two depths, their nodes make a stack.
  const nodes = [placeholder("image")];
  for (const [number, branch] of [..."abcdefghi"].entries()) {
    const nameAt = (depth) => (depth < 0 ? "image" : depth % 10 === 5 ? `${100 * depth + number}` : `n${depth}${branch}`);
    for (let depth = 0; depth < 20; depth++) nodes.push(op("Neg", nameAt(depth), nameAt(depth - 1)));
  }
  for (const middle of "ab") nodes.push(op("Neg", `${"x".repeat(40)}${middle}${"x".repeat(40)}`, "image"));
  const { page } = await view(context, nodes.join(""));
  await page.getByRole("button", { name: "Raw graph", exact: true }).click();
  // An arrowhead that points up is drawn from its tip downwards.
  assert.equal(await page.locator('.arrow[d*="l-3.5,7"]').count(), 0);
  assert.ok((await page.locator(".item.part").count()) > 3);
  const closed = page.locator(".item.part.closed");
  while (await closed.count()) await closed.first().dispatchEvent("click");
  const titles = await page.locator(".item:not(.port) > text:first-of-type").allTextContents();
  assert.ok(titles.length > 160);
  assert.equal(new Set(titles).size, titles.length);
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
  const { page, item, find, panel } = await view(context, text + op("Identity", "a/after", "out"), { against: against + op("Identity", "a/before", "out") });
  for (const [name, change] of Object.entries({ new: "added", gone: "removed", out: "changed" })) {
    assert.equal(await item(name).locator(`.badge.${change}`).count(), 1, name);
  }
  assert.equal(await item("image").locator(".badge").count(), 0);
  assert.equal(await page.locator(".edge.removed").count(), 1);
  assert.equal(await page.locator(".edge.added").count(), 2);
  await find("before");
  assert.equal(await panel.locator("h2").textContent(), "a/after");
});

test("a model diff keeps a removed layer in the picture, and its list leads there", async (context) => {
  const text = placeholder("image") + layer("one", "image") + identity("scores", "one/Relu");
  const { page, item, list, panel } = await view(context, text, { against: NETWORK, flags: ["--model"] });
  assert.match(await item("two").getAttribute("class"), /removed/);
  await page.getByRole("button", { name: "1 change" }).click();
  await list.getByRole("button", { name: /removed layer "two"/ }).click();
  assert.match(await item("two/Mul").getAttribute("class"), /removed selected/);
  assert.match(await panel.textContent(), /AttributesTfloat32/);
});

test("a run opens on its first NaN, and boxes show their ranges", async (context) => {
  const text = NETWORK.replace('"two/Relu" op: "Relu"', '"two/Relu" op: "Rsqrt"').replace('"one/Relu" op: "Relu"', '"one/Relu" op: "Neg"');
  const { item, panel } = await view(context, text, { flags: ["--run", "--input", `image=[[${Array(27).fill(1)},4]]`] });
  assert.equal(await item("one").locator(".range .right").textContent(), "-4 … -1");
  assert.match(await item("two/Relu").getAttribute("class"), /has-error selected/);
  assert.equal(await item("two/Relu").locator(".badge").textContent(), "first NaN");
  assert.match(await panel.textContent(), /square root of a negative/);
  await item("two").press("Enter");
  assert.equal(await item("two").locator(".badge").textContent(), "first NaN");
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
