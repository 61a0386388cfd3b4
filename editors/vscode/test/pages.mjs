// Writing a page with `tflsp view`, and opening it.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { onPath, PATIENCE } from "./browser.mjs";

const VIEW_EACH_LINE = `
import json, sys
from tflsp.cli import main

for line in sys.stdin:
    print(main(["view", *json.loads(line)]), flush=True)
`;

/** Gives `write(...words)`, which runs `tflsp view`. All runs share one process, so TensorFlow starts once. */
export function pageWriter() {
  const child = spawn(onPath("python"), ["-c", VIEW_EACH_LINE]);
  const exited = once(child, "exit");
  const statuses = createInterface(child.stdout)[Symbol.asyncIterator]();
  let messages = "";
  child.stderr.on("data", (text) => (messages += text));
  return {
    async write(...words) {
      child.stdin.write(`${JSON.stringify(words)}\n`);
      assert.equal((await statuses.next()).value, "0", messages);
    },
    async close() {
      child.stdin.end();
      await exited;
    },
  };
}

/** `beforeScripts` runs in the page first. The test fails if the page logs an error, or asks for anything but itself. */
export async function openPage(context, browser, file, { beforeScripts, ...options } = {}) {
  const page = await browser.newPage(options);
  if (beforeScripts) await page.addInitScript(beforeScripts);
  page.setDefaultTimeout(PATIENCE);
  const trouble = [];
  page.on("pageerror", (error) => trouble.push(error.stack));
  page.on("console", (message) => message.type() === "error" && trouble.push(message.text()));
  page.on("request", (request) => request.isNavigationRequest() || trouble.push(request.url()));
  await page.goto(pathToFileURL(file).href);
  context.after(async () => {
    await page.close();
    assert.deepEqual(trouble, []);
  });
  return { page, trouble };
}
