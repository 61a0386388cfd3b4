// Opening a page that `tflsp view` wrote.
import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { PATIENCE } from "./browser.mjs";

/** The test fails if the page logs an error, or asks for anything but itself. */
export async function openPage(context, browser, file, options = {}) {
  const page = await browser.newPage(options);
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
