// Copies the installed dagre into the Python package, which is built and run without Node.js.
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";

const source = new URL("../node_modules/@dagrejs/dagre/", import.meta.url);
const vendor = new URL("../../../tflsp/view/assets/vendor/", import.meta.url);
const read = (name) => readFileSync(new URL(name, source), "utf8");

const { version } = JSON.parse(read("package.json"));
const code = read("dist/dagre.min.js").replace(/^(\/\/# sourceMappingURL|\/\*! For license).*\n?/gm, "");
// The notice goes with the code into every page that is written.
const notice = `/*! @dagrejs/dagre ${version}, with graphlib\n\n${read("LICENSE")}*/\n`;
writeFileSync(new URL("dagre.min.js", vendor), notice + code);
copyFileSync(new URL("LICENSE", source), new URL("dagre.LICENSE", vendor));
