// Which graph a command is about, and how its text is shown.
import { posix } from "node:path";
import * as vscode from "vscode";
import type { Range } from "vscode-languageclient";
import { answered } from "./messages";

export const LANGUAGE = "pbtxt";
/** A binary graph's text has the file's path under this scheme. */
export const BINARY_SCHEME = "tflsp";
export const GRAPH_FILTERS = { "TensorFlow graphs": ["pbtxt", "pb", "meta", "txtpb", "textproto"], "All files": ["*"] };

const TEXT_NAME = /\.(pbtxt|txtpb|textproto)$/i;
const BINARY_NAME = /\.(pb|meta)$/i;

export function nameOf(uri: vscode.Uri): string {
  return posix.basename(uri.path);
}

export function folderOf(uri: vscode.Uri): vscode.Uri {
  return vscode.Uri.joinPath(fileOf(uri), "..");
}

export function fileOf(uri: vscode.Uri): vscode.Uri {
  return uri.scheme === BINARY_SCHEME ? uri.with({ scheme: "file" }) : uri;
}

/** Where the graph's text can be read: the file itself, or a binary file's rendering. */
export function textOf(graph: vscode.Uri): vscode.Uri {
  const isText = graph.scheme !== "file" || TEXT_NAME.test(graph.path) || bufferOf(graph);
  return isText ? graph : graph.with({ scheme: BINARY_SCHEME });
}

/** The open document, which there is not for a file too large for VS Code to hand over. */
export function bufferOf(uri: vscode.Uri): vscode.TextDocument | undefined {
  return vscode.workspace.textDocuments.find(
    (document) => document.languageId === LANGUAGE && sameUri(document.uri, uri),
  );
}

export function sameUri(one: vscode.Uri, other: vscode.Uri): boolean {
  return one.toString() === other.toString();
}

export function rangeOf({ start, end }: Range): vscode.Range {
  return new vscode.Range(start.line, start.character, end.line, end.character);
}

export function watch(file: vscode.Uri, onChange: () => void): vscode.Disposable {
  const watcher = vscode.workspace.createFileSystemWatcher(new vscode.RelativePattern(folderOf(file), "*"));
  const changed = (uri: vscode.Uri) => {
    if (sameUri(uri, file)) onChange();
  };
  return vscode.Disposable.from(watcher, watcher.onDidChange(changed), watcher.onDidCreate(changed));
}

/** The graph in the active tab, else in another visible one. Tabs are known for files of any size. */
export function visibleGraph(): vscode.Uri | undefined {
  const { activeTabGroup, all } = vscode.window.tabGroups;
  return [activeTabGroup, ...all].map((group) => graphIn(group.activeTab)).find(Boolean);
}

export function graphIn(tab: vscode.Tab | undefined): vscode.Uri | undefined {
  const input = tab?.input;
  let shown: vscode.Uri[] = [];
  if (input instanceof vscode.TabInputText || input instanceof vscode.TabInputCustom) shown = [input.uri];
  if (input instanceof vscode.TabInputTextDiff) shown = [input.modified, input.original];
  return shown.map(fileOf).find(isGraph);
}

function isGraph(uri: vscode.Uri): boolean {
  if (uri.scheme !== "file" && uri.scheme !== "untitled") return false;
  return TEXT_NAME.test(uri.path) || BINARY_NAME.test(uri.path) || bufferOf(uri) !== undefined;
}

/** Menus pass the file that was clicked; the command palette passes nothing. */
export async function chosenGraph(clicked: unknown): Promise<vscode.Uri> {
  if (clicked instanceof vscode.Uri && isGraph(fileOf(clicked))) return fileOf(clicked);
  return visibleGraph() ?? pickFile({ title: "Choose a graph", filters: GRAPH_FILTERS });
}

export async function pickFile(options: vscode.OpenDialogOptions): Promise<vscode.Uri> {
  return answered(vscode.window.showOpenDialog(options).then((files) => files?.[0]));
}
