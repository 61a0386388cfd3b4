// Browsing a graph's checkpoint, and choosing another.
import { relative, sep } from "node:path";
import * as vscode from "vscode";
import { revealNode } from "./graphView";
import { bufferOf, chosenGraph, folderOf, nameOf, pickFile } from "./graphs";
import { answered, command, inert, plural } from "./messages";
import type { Server } from "./server";

const DIRECTIVE = /^\s*#\s*tflsp:\s*checkpoint\s*=/;

export function registerCheckpoints(server: Server): vscode.Disposable {
  return vscode.Disposable.from(
    command("tflsp.browseCheckpoint", async (clicked: unknown) => browse(server, await chosenGraph(clicked))),
    command("tflsp.chooseCheckpoint", async (clicked: unknown) => choose(await chosenGraph(clicked))),
  );
}

async function browse(server: Server, graph: vscode.Uri): Promise<void> {
  const tensors = await server.executeWithProgress("Reading the checkpoint", "tflsp.checkpoint", { uri: graph.toString() });
  const rows = tensors.map(({ name, dtype, shape }) => ({ label: name, description: `${dtype}[${shape.join(",")}]` }));
  const { label } = await answered(
    vscode.window.showQuickPick(rows, {
      title: `Checkpoint of ${nameOf(graph)}: ${plural(rows.length, "tensor")}`,
      placeHolder: "Pick a tensor to go to the node of that name",
      matchOnDescription: true,
    }),
  );
  if (await revealNode(server, graph, { node: label, function: null })) return;
  void vscode.window.showInformationMessage(inert(`No node of ${nameOf(graph)} is named "${label}".`));
}

async function choose(graph: vscode.Uri): Promise<void> {
  const checkpoint = await askForCheckpoint(graph);
  const document = graph.scheme === "file" ? bufferOf(graph) : undefined;
  const isForOne = document !== undefined && (checkpoint === undefined || (await askIfForOne()));
  if (isForOne) await writeDirective(document, checkpoint);
  // The setting comes before any directive, so it is cleared for one to count.
  await writeSetting(isForOne ? undefined : checkpoint);
}

/** Gives nothing for "find it automatically". */
async function askForCheckpoint(graph: vscode.Uri): Promise<vscode.Uri | undefined> {
  const folder = graph.scheme === "file" ? folderOf(graph) : undefined;
  const beside = (folder ? await vscode.workspace.fs.readDirectory(folder) : [])
    .filter(([name]) => name.endsWith(".index"))
    .map(([name]) => name.slice(0, -".index".length))
    .sort((a, b) => b.localeCompare(a, "en", { numeric: true }))
    .map((name) => ({ label: `$(database) ${name}`, pick: () => folder && vscode.Uri.joinPath(folder, name) }));
  const elsewhere = {
    label: "$(folder-opened) Browse…",
    pick: () => pickFile({ title: "Choose any file of the checkpoint", defaultUri: folder }),
  };
  const automatic = { label: "$(search) Find it automatically", pick: () => undefined };
  const title = `Checkpoint for ${nameOf(graph)}`;
  return (await answered(vscode.window.showQuickPick([...beside, elsewhere, automatic], { title }))).pick();
}

async function askIfForOne(): Promise<boolean> {
  const one = { label: "This graph", detail: "Adds a comment at its top, which tflsp check also reads" };
  const all = { label: "Every graph in this workspace", detail: "Sets tflsp.checkpoint" };
  return (await answered(vscode.window.showQuickPick([one, all], { title: "Use the checkpoint for" }))) === one;
}

async function writeDirective(document: vscode.TextDocument, checkpoint: vscode.Uri | undefined): Promise<void> {
  const edit = new vscode.WorkspaceEdit();
  if (checkpoint) {
    const path = relative(folderOf(document.uri).fsPath, checkpoint.fsPath).replaceAll(sep, "/");
    edit.insert(document.uri, new vscode.Position(0, 0), `# tflsp: checkpoint=${path}\n`);
  }
  for (let index = 0; index < document.lineCount; index++) {
    const line = document.lineAt(index);
    if (!/^\s*(#|$)/.test(line.text)) break;
    if (DIRECTIVE.test(line.text)) edit.delete(document.uri, line.rangeIncludingLineBreak);
  }
  await vscode.workspace.applyEdit(edit);
}

async function writeSetting(checkpoint: vscode.Uri | undefined): Promise<void> {
  const settings = vscode.workspace.getConfiguration("tflsp");
  const folders = vscode.workspace.workspaceFolders ?? [];
  const stored = settings.inspect("checkpoint");
  if (!checkpoint && (folders.length ? stored?.workspaceValue : stored?.globalValue) === undefined) return;
  const path = checkpoint && (folders.length === 1 ? vscode.workspace.asRelativePath(checkpoint) : checkpoint.fsPath);
  await settings.update("checkpoint", path, folders.length === 0);
}
