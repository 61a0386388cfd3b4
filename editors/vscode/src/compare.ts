// Comparing a graph with a file, its saved self or a git revision: both texts side by side, and the list of changes.
import * as vscode from "vscode";
import { Comparison } from "./comparison";
import type { GraphViews } from "./graphView";
import { chosenGraph, fileOf, folderOf, GRAPH_FILTERS, nameOf, pickFile, sameUri } from "./graphs";
import { answered, command, inert, requireTrust } from "./messages";
import type { Change, OldSide } from "./protocol";
import type { Reports } from "./reports";
import type { Server } from "./server";

const PAUSE_IN_TYPING_MS = 500;
const ICONS: Record<string, [icon: string, colour: string]> = {
  added: ["diff-added", "gitDecoration.addedResourceForeground"],
  removed: ["diff-removed", "gitDecoration.deletedResourceForeground"],
  renamed: ["diff-renamed", "gitDecoration.modifiedResourceForeground"],
};

export function registerComparisons(server: Server, reports: Reports, views: GraphViews): vscode.Disposable {
  let current: Comparison | undefined;
  let pause: NodeJS.Timeout | undefined;
  const changed = new vscode.EventEmitter<undefined>();
  const list = vscode.window.createTreeView<Change>("tflsp.changes", {
    treeDataProvider: {
      onDidChangeTreeData: changed.event,
      getChildren: () => current?.changes,
      getTreeItem: rowOf,
    },
  });

  function redraw() {
    list.message = current?.heading;
    changed.fire(undefined);
  }

  function followEdits() {
    clearTimeout(pause);
    pause = setTimeout(() => {
      if (list.visible) void current?.catchUp().then(redraw);
    }, PAUSE_IN_TYPING_MS);
  }

  async function compare(graph: vscode.Uri, old: OldSide, oldName: string) {
    const comparison = new Comparison(server, reports, graph, old, oldName, followEdits);
    try {
      await comparison.begin();
    } catch (error) {
      comparison.dispose();
      throw error;
    }
    current?.dispose();
    current = comparison.changes.length ? comparison : undefined;
    redraw();
    await vscode.commands.executeCommand("setContext", "tflsp.hasChanges", current !== undefined);
    if (!current) {
      comparison.dispose();
      void vscode.window.showInformationMessage(inert(`The graphs are equal: ${comparison.title}`));
      return;
    }
    await vscode.commands.executeCommand("tflsp.changes.focus");
    await comparison.show();
  }

  async function withSaved(clicked: unknown) {
    const graph = await chosenGraph(clicked);
    if (fileOf(graph).scheme !== "file") throw new Error(`${nameOf(graph)} has never been saved.`);
    await compare(graph, { other: graph.toString() }, "saved");
  }

  async function withFile(clicked: unknown) {
    const graph = await chosenGraph(clicked);
    const other = await pickFile({
      title: `Compare ${nameOf(graph)} with`,
      openLabel: "Compare",
      defaultUri: graph.scheme === "file" ? folderOf(graph) : undefined,
      filters: GRAPH_FILTERS,
    });
    if (sameUri(other, fileOf(graph))) return withSaved(graph);
    const name = nameOf(other) === nameOf(graph) ? vscode.workspace.asRelativePath(other) : nameOf(other);
    await compare(graph, { other: other.toString() }, name);
  }

  async function withRevision(clicked: unknown) {
    requireTrust("Comparing with a git revision runs the filters in this folder's git configuration");
    const graph = await chosenGraph(clicked);
    const answer = vscode.window.showInputBox({
      title: `Compare ${nameOf(graph)} with`,
      prompt: "A git branch, tag or commit.",
      value: "HEAD",
      validateInput: (text) => (text.trim() ? undefined : "Name a branch, a tag or a commit, such as HEAD"),
    });
    const revision = (await answered(answer)).trim();
    await compare(graph, { revision }, revision);
  }

  async function showChange(clicked: Change) {
    const comparison = current;
    if (!comparison) return;
    await comparison.catchUp();
    const change = comparison.asItIsNow(clicked);
    if (change !== clicked) redraw();
    if (change) await comparison.show(change);
  }

  return vscode.Disposable.from(
    list,
    list.onDidChangeVisibility(followEdits),
    command("tflsp.compareWithSaved", withSaved),
    command("tflsp.compareWithFile", withFile),
    command("tflsp.compareWithRevision", withRevision),
    command("tflsp.showChange", showChange),
    command("tflsp.showChangesInGraph", () => current && views.open(current.graph, current.old)),
    command("tflsp.showModelChangesInGraph", () => current && views.open(current.graph, { ...current.old, model: true })),
    { dispose: () => current?.dispose() },
  );
}

function rowOf(change: Change): vscode.TreeItem {
  const [icon, colour] = ICONS[change.kind] ?? ["diff-modified", "gitDecoration.modifiedResourceForeground"];
  const row = new vscode.TreeItem(change.message);
  row.iconPath = new vscode.ThemeIcon(icon, new vscode.ThemeColor(colour));
  row.command = { title: "Show", command: "tflsp.showChange", arguments: [change] };
  return row;
}
