// The settings that choose code to run have machine scope, so VS Code never takes them from a workspace.
import { homedir } from "node:os";
import { isAbsolute } from "node:path";
import * as vscode from "vscode";

export function serverPath(): string {
  return withHome(vscode.workspace.getConfiguration("tflsp").get("serverPath", ""));
}

export function serverSettings() {
  const settings = vscode.workspace.getConfiguration("tflsp");
  const target = withHome(settings.get("target", ""));
  const checkpoint = [settings.get<string | string[]>("checkpoint", [])].flat().filter(Boolean);
  return {
    checkpoint: checkpoint.map(withHome),
    target: target === "opencv" || mayRun(target) ? target : null,
    opLibraries: settings.get<string[]>("opLibraries", []).map(withHome).filter(mayRun),
    inlayHints: settings.get("inlayHints", true),
  };
}

/** A relative path would let the workspace supply the file. */
function mayRun(path: string): boolean {
  return path !== "" && (vscode.workspace.isTrusted || isAbsolute(path));
}

function withHome(path: string): string {
  return path.replace(/^~(?=[/\\])/, homedir);
}
