// Comparing a graph with a file or a git revision: both texts side by side, and the list of changes.
import * as vscode from "vscode";
import type { GraphViews } from "./graphView";
import { chosenGraph, folderOf, GRAPH_FILTERS, nameOf, pickFile, rangeOf, sameUri, textOf } from "./graphs";
import { answered, command, inert, plural } from "./messages";
import type { Change, OldSide } from "./protocol";
import type { Reports } from "./reports";
import type { Server } from "./server";

interface Comparison {
  graph: vscode.Uri;
  old: OldSide;
  oldText: vscode.Uri;
  title: string;
  changes: Change[];
}

const ICONS: Record<string, [icon: string, colour: string]> = {
  added: ["diff-added", "gitDecoration.addedResourceForeground"],
  removed: ["diff-removed", "gitDecoration.deletedResourceForeground"],
  renamed: ["diff-renamed", "gitDecoration.modifiedResourceForeground"],
};

export function registerComparisons(server: Server, reports: Reports, views: GraphViews): vscode.Disposable {
  let current: Comparison | undefined;
  const changed = new vscode.EventEmitter<undefined>();
  const list = vscode.window.createTreeView<Change>("tflsp.changes", {
    treeDataProvider: {
      onDidChangeTreeData: changed.event,
      getChildren: () => current?.changes,
      getTreeItem: rowOf,
    },
  });

  async function compare(graph: vscode.Uri, old: OldSide, oldName: string, oldText: () => Promise<vscode.Uri>) {
    const title = `${oldName} ↔ ${nameOf(graph)}`;
    const request = { uri: graph.toString(), ...old };
    const { changes, omitted } = await server.executeWithProgress(title, "tflsp.diff", request);
    current = changes.length ? { graph, old, oldText: await oldText(), title, changes } : undefined;
    changed.fire(undefined);
    await vscode.commands.executeCommand("setContext", "tflsp.hasChanges", current !== undefined);
    if (!current) {
      void vscode.window.showInformationMessage(inert(`The graphs are equal: ${title}`));
      return;
    }
    const cut = omitted ? `, of which the first ${changes.length.toLocaleString("en")} are listed` : "";
    list.message = `${title}: ${plural(changes.length + omitted, "change")}${cut}`;
    await vscode.commands.executeCommand("tflsp.changes.focus");
    await show(current);
  }

  async function withFile(clicked: unknown) {
    const graph = await chosenGraph(clicked);
    const other = await pickFile({
      title: `Compare ${nameOf(graph)} with`,
      openLabel: "Compare",
      defaultUri: graph.scheme === "file" ? folderOf(graph) : undefined,
      filters: GRAPH_FILTERS,
    });
    const name = nameOf(other) === nameOf(graph) ? vscode.workspace.asRelativePath(other) : nameOf(other);
    await compare(graph, { other: other.toString() }, name, () => Promise.resolve(textOf(other)));
  }

  async function withRevision(clicked: unknown) {
    const graph = await chosenGraph(clicked);
    const question = { title: `Compare ${nameOf(graph)} with`, prompt: "A git branch, tag or commit.", value: "HEAD" };
    const revision = (await answered(vscode.window.showInputBox(question))).trim();
    await compare(graph, { revision }, revision, async () => {
      const { text } = await server.execute("tflsp.text", { uri: graph.toString(), revision });
      return reports.add(`${nameOf(graph)}@${revision}.pbtxt`, text);
    });
  }

  return vscode.Disposable.from(
    list,
    command("tflsp.compareWithFile", withFile),
    command("tflsp.compareWithRevision", withRevision),
    command("tflsp.showChange", (change: Change) => current && show(current, change)),
    command("tflsp.showChangesInGraph", () => current && views.open(current.graph, current.old)),
  );
}

function rowOf(change: Change): vscode.TreeItem {
  const [icon, colour] = ICONS[change.kind] ?? ["diff-modified", "gitDecoration.modifiedResourceForeground"];
  const row = new vscode.TreeItem(change.message);
  row.iconPath = new vscode.ThemeIcon(icon, new vscode.ThemeColor(colour));
  row.command = { title: "Show", command: "tflsp.showChange", arguments: [change] };
  return row;
}

async function show({ graph, oldText, title }: Comparison, change?: Change): Promise<void> {
  const isGone = change?.kind === "removed";
  const selection = change && !isGone ? rangeOf(change.location.range) : undefined;
  await vscode.commands.executeCommand("vscode.diff", oldText, textOf(graph), title, { selection, preserveFocus: !!change });
  const oldEditor = vscode.window.visibleTextEditors.find(({ document }) => sameUri(document.uri, oldText));
  if (!oldEditor || !change?.otherRange) return;
  const range = rangeOf(change.otherRange);
  oldEditor.selection = new vscode.Selection(range.start, range.end);
  if (isGone) oldEditor.revealRange(range, vscode.TextEditorRevealType.InCenter);
}
