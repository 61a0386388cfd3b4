// Tests that share one editor.
import { test } from "node:test";
import { fileURLToPath } from "node:url";

/** Gives `scenario(name, steps)`. Each ends with every editor closed, and leaves a screenshot if it fails. */
export function scenariosIn(workbench) {
  return (name, steps) =>
    test(name, async () => {
      try {
        await steps();
      } catch (error) {
        const file = new URL(`../test-results/${name.replace(/\W+/g, "-")}.png`, import.meta.url);
        await workbench().page.screenshot({ path: fileURLToPath(file) });
        throw error;
      } finally {
        await workbench().closeEditors();
      }
    });
}
