// Times the graph page on awkward graphs of two sizes, and on any graph files given as arguments.
// With `--beside CHECKOUT`, it also times the page that another version of tflsp writes.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import { launchBrowser, onPath, PATIENCE } from "../test/browser.mjs";
import { op, placeholder } from "../test/graphs.mjs";

const RUNS = 3;
const THIS_CHECKOUT = fileURLToPath(new URL("../../..", import.meta.url));
// An earlier node that looks chosen at random, by Knuth's multiplicative hash.
const scattered = (index) => ((index * 2654435761) % 2 ** 32) % index;
const SHAPES = {
  "one chain, no scopes": (index) => op("Neg", `n_${index}`, `n_${index - 1}`),
  "one node feeds all others": (index) => op("Neg", `fan/n_${index}`, "n_0"),
  "scattered edges, no scopes": (index) => op("Neg", `n_${index}`, `n_${scattered(index)}`, `^n_${index - 1}`),
};

const { values: flags, positionals: files } = parseArgs({ options: { beside: { type: "string" } }, allowPositionals: true });
const folder = mkdtempSync(join(tmpdir(), "tflsp-measure-"));
const browser = await launchBrowser();

/** Seconds from asking for the page to its first frame, and then from a search to that node's frame. */
async function timePage(file) {
  const page = await browser.newPage();
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Performance.enable", { timeDomain: "threadTicks" });
  const cpu = async () =>
    (await devtools.send("Performance.getMetrics")).metrics.find(({ name }) => name === "ThreadTime").value;
  const frame = () => page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
  const timed = async (work) => {
    const [startCpu, start] = [await cpu(), performance.now()];
    await work();
    await frame();
    return { wall: (performance.now() - start) / 1000, cpu: (await cpu()) - startCpu };
  };
  const draw = await timed(() => page.goto(pathToFileURL(file).href, { timeout: PATIENCE }));
  const [nodes, middle] = await page.evaluate(() => {
    const all = JSON.parse(document.getElementById("model").textContent).nodes;
    return [all.length, all[all.length >> 1].name];
  });
  const find = await timed(async () => {
    await page.locator("#search").fill(middle);
    await page.locator("#search").press("Enter");
    await page.locator(".item.selected").waitFor();
  });
  await page.close();
  return { nodes, draw, find };
}

/** Seconds on the clock that the tflsp in `checkout` takes to write a graph's page. */
function timeWriting(checkout, graph, out) {
  const start = performance.now();
  execFileSync(onPath("python"), ["-m", "tflsp", "view", resolve(graph), "-o", out], { stdio: "pipe", cwd: checkout });
  return (performance.now() - start) / 1000;
}

async function report(label, graph) {
  const out = join(folder, "page.html");
  const other = flags.beside && join(folder, "other.html");
  const seconds = timeWriting(THIS_CHECKOUT, graph, out);
  const writing = `${seconds.toFixed(1)} s${other ? `, ${(seconds / timeWriting(flags.beside, graph, other)).toFixed(2)} of the other's` : ""}`;
  const [runs, otherRuns] = [[], []];
  for (let run = 0; run < RUNS; run++) {
    runs.push(await timePage(out));
    if (other) otherRuns.push(await timePage(other));
  }
  const median = (all, step, clock) => all.map((run) => run[step][clock]).sort((a, b) => a - b)[RUNS >> 1];
  function cell(step) {
    const [cpu, wall] = ["cpu", "wall"].map((clock) => median(runs, step, clock));
    const ratio = other ? `, ${(cpu / median(otherRuns, step, "cpu")).toFixed(2)} of the other's CPU time` : "";
    return `${cpu.toFixed(1)} s (${wall.toFixed(1)} s)${ratio}`;
  }
  console.log(`| ${label} | ${runs[0].nodes.toLocaleString("en")} | ${writing} | ${cell("draw")} | ${cell("find")} |`);
}

try {
  console.log(`Chromium ${browser.version()}, ${cpus().length} x ${cpus()[0].model}; medians of ${RUNS}`);
  console.log("In the browser: CPU time of the page's main thread, and in brackets the time on the clock\n");
  console.log("| graph | nodes | writing the page, once | first picture | find and open a node |\n|---|---|---|---|---|");
  for (const file of files) await report(basename(file), file);
  for (const [label, nodeAt] of Object.entries(SHAPES)) {
    for (const count of [7000, 70_000]) {
      const nodes = Array.from({ length: count }, (_, index) => (index ? nodeAt(index) : placeholder("n_0")));
      writeFileSync(join(folder, "graph.pbtxt"), nodes.join(""));
      await report(label, join(folder, "graph.pbtxt"));
    }
  }
} finally {
  await browser.close();
  rmSync(folder, { recursive: true });
}
