// Builds the server's wheel into dist/wheel, which the .vsix carries.
import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";

const python = process.platform === "win32" ? "py" : "python3";
rmSync("dist/wheel", { recursive: true, force: true });
execFileSync(python, ["-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", "dist/wheel", "../.."], { stdio: "inherit" });
