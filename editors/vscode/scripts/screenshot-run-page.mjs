// Remakes docs/images/graph-run.png: the page of `tflsp view --run` on the shipped example.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { launchBrowser, onPath } from "../test/browser.mjs";

const inRepository = (path) => fileURLToPath(new URL(`../../../${path}`, import.meta.url));
const scratch = mkdtempSync(join(tmpdir(), "tflsp-screenshots-"));
const browser = await launchBrowser();
try {
  const out = join(scratch, "flowers.html");
  execFileSync(onPath("tflsp"), ["view", inRepository("examples/flowers"), "--run", "--input", "lengths=[[5.1, 3.5, 1.4, -1]]", "-o", out]);
  const page = await browser.newPage({ viewport: { width: 1180, height: 680 }, deviceScaleFactor: 1.5, colorScheme: "dark" });
  await page.goto(pathToFileURL(out).href);
  await page.screenshot({ path: inRepository("docs/images/graph-run.png") });
} finally {
  await browser.close();
  rmSync(scratch, { recursive: true });
}
