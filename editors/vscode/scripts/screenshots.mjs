// Remakes docs/images from the shipped examples, in a real VS Code.
import { cpSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { openWorkbench, placeOf, shows } from "../test/workbench.mjs";

const WINDOW = { width: 1180, height: 720 };
const inRepository = (path) => fileURLToPath(new URL(`../../../${path}`, import.meta.url));
const scratch = mkdtempSync(join(tmpdir(), "tflsp-screenshots-"));
const folder = join(scratch, "classifier");
cpSync(inRepository("examples/classifier"), folder, { recursive: true });
cpSync(inRepository("examples/flowers"), join(folder, "flowers"), { recursive: true });
const text = readFileSync(join(folder, "graph.pbtxt"), "utf8");

const code = await openWorkbench({
  home: join(scratch, "home"),
  folder,
  screen: { viewport: WINDOW, deviceScaleFactor: 1.5 },
  settings: {
    "breadcrumbs.enabled": false,
    "workbench.activityBar.location": "hidden",
    "workbench.colorTheme": "Default Dark Modern",
  },
});
const { page } = code;

async function shoot(name, area) {
  await code.status.locator(".codicon-type-hierarchy").waitFor();
  const { y } = await page.locator(".part.editor").boundingBox();
  const clip = area ?? { x: 0, y, width: WINDOW.width, height: WINDOW.height - y };
  await page.screenshot({ path: inRepository(`docs/images/${name}.png`), clip, animations: "disabled" });
}

try {
  await code.open("graph.pbtxt");
  await code.run("View: Toggle Primary Side Bar Visibility");

  // VS Code gives a hover a quarter of the editor's height, so this one is cut out of a tall window.
  await page.setViewportSize({ width: 900, height: 1900 });
  const [line, column] = placeOf(text, 'conv1/Conv2D"');
  await code.goTo(line, column);
  await shows(code.editor.locator(".view-line"), "[?,28,28,4]");
  await code.hover("float32[?,28,28,4]");
  const hover = await page.locator(".monaco-hover:visible").boundingBox();
  await shoot("hover", { x: 0, y: hover.y - 20, width: 760, height: hover.height + 116 });
  await page.keyboard.press("Escape");
  await page.setViewportSize(WINDOW);

  await code.run("View: Focus Problems");
  await shows(page.locator(".markers-panel"), "model.ckpt-100");
  await code.goTo(...placeOf(text, "kernal/read"));
  await code.offeredAction(/conv2\/kernel\/read/);
  await shoot("diagnostics");
  await page.keyboard.press("Escape");
  await code.run("View: Toggle Panel Visibility");

  await code.goTo(line, column);
  await code.run("tflsp: Show Graph");
  await code.graphView.locator(".item.selected").waitFor();
  await page.locator(".notification-toast").waitFor({ state: "hidden" });
  await shoot("graph-view");
  await code.closeEditors();

  await code.open("saved_model.pbtxt");
  await code.run("tflsp: Run");
  await code.pick("lengths");
  await code.pick("Type it");
  await code.answer("Value of lengths", "[5.1, 3.5, 1.4, -1]");
  await shows(code.picker, "1.4, -1]");
  await code.pick("Run");
  await shows(page.locator(".view-line"), /first\sNaN/);
  await shows(code.editor.locator(".view-line"), /=\sNaN/);
  await code.run("View: Close Editors in Other Groups");
  await code.hover("makes NaN");
  await shoot("run");
} finally {
  await code.close();
  rmSync(scratch, { recursive: true, maxRetries: 5 });
}
