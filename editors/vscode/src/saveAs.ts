// Save As of a graph. VS Code only copies the text, which leaves out an abridged text's values and a SavedModel's parts.
import * as vscode from "vscode";
import { ABRIDGED_SCHEME, abridgedUri, fileOf, LANGUAGE, nameOf, sameUri, tabsOf } from "./graphs";
import { inert, reasonOf, reporting } from "./messages";
import type { SaveResult } from "./protocol";
import type { Server } from "./server";

/** The URIs of the text that was saved, and of the text that takes its place. */
export interface SaveAs {
  from: vscode.Uri;
  to: vscode.Uri;
}

const SAVED_MODEL_TEXT = "saved_model.pbtxt";
/** VS Code gives the new file its tab right after saving it. */
const TAB_PATIENCE = 30_000;

/** Whether a document holds `text`, but for the line ends, which VS Code makes all alike. */
export function hasText(document: vscode.TextDocument, text: string): boolean {
  const lines = text.split(/\r\n?|\n/);
  return lines.length === document.lineCount && lines.every((line, index) => line === document.lineAt(index).text);
}

export class SavesAs implements vscode.Disposable {
  private readonly saves = new vscode.EventEmitter<SaveAs>();
  readonly onDidSaveAs = this.saves.event;
  /** For each document that a Save As is filling: whose text it got, and the file that the server wrote for it. */
  private readonly copies = new Map<string, { source: vscode.Uri; written?: vscode.Uri }>();
  private readonly registrations: vscode.Disposable;

  constructor(private readonly server: Server) {
    this.registrations = vscode.Disposable.from(
      vscode.workspace.onDidChangeTextDocument((change) => this.notice(change)),
      vscode.workspace.onDidSaveTextDocument((document) => reporting(() => this.complete(document))),
      vscode.workspace.onDidCloseTextDocument(({ uri, isClosed }) => isClosed && this.copies.delete(uri.toString())),
    );
  }

  /** Has the server write a document's text: to its own file if that still has `stamp`, or as the copy that it is. */
  async write(uri: vscode.Uri, text: string, stamp?: string): Promise<SaveResult> {
    const copy = this.copies.get(uri.toString());
    const place = copy ? { uri: copy.source.toString(), out: fileOf(uri).toString() } : { uri: uri.toString(), stamp };
    const options = { location: vscode.ProgressLocation.Window, title: inert(`Saving ${nameOf(uri)}`) };
    const saving = vscode.window.withProgress(options, () => this.server.execute("tflsp.save", { ...place, text }));
    const result = await saving.then(undefined, (error: unknown) => Promise.reject(new Error(inert(reasonOf(error)))));
    if (!result.saved) return result;
    if (copy) copy.written = vscode.Uri.parse(result.uri);
    if (result.notes.length) void vscode.window.showInformationMessage(inert(`Saved ${nameOf(uri)}: ${result.notes.join("; ")}`));
    return result;
  }

  dispose(): void {
    this.registrations.dispose();
  }

  /** No event names a Save As. It shows as a document out of sight that gets the whole text of an open graph. */
  private notice({ document, contentChanges }: vscode.TextDocumentChangeEvent): void {
    const { uri } = document;
    if (contentChanges.length === 0 || (uri.scheme !== "file" && uri.scheme !== ABRIDGED_SCHEME)) return;
    const active = vscode.window.activeTextEditor?.document;
    if (tabsOf(uri).length > 0) this.copies.delete(uri.toString());
    if (document === active) return;
    // Two models may differ only in their variables, so the active text comes first.
    const source = [active, ...vscode.workspace.textDocuments].find((other) => other && mayBeCopied(other, document));
    if (source) this.copies.set(uri.toString(), { source: source.uri });
  }

  private async complete(document: vscode.TextDocument): Promise<void> {
    const { uri } = document;
    const copy = this.copies.get(uri.toString());
    if (!copy) return;
    const isAbridged = copy.source.scheme === ABRIDGED_SCHEME;
    const isSavedModel = copy.source.scheme === "file" && [copy.source, uri].every((file) => nameOf(file) === SAVED_MODEL_TEXT);
    try {
      // VS Code itself has written this file, with the bare text.
      if (uri.scheme === "file" && (isAbridged || isSavedModel)) await this.write(uri, document.getText());
    } catch (error) {
      const lacking = isAbridged ? "its large constants" : "its variables and assets";
      throw new Error(`${nameOf(uri)} was written without ${lacking}: ${reasonOf(error)}`, { cause: error });
    } finally {
      this.copies.delete(uri.toString());
    }
    const to = isAbridged && copy.written ? abridgedUri(copy.written) : uri;
    this.saves.fire({ from: copy.source, to });
    if (!sameUri(to, uri)) await replaceTabs(uri, to);
  }
}

function mayBeCopied(source: vscode.TextDocument, copy: vscode.TextDocument): boolean {
  if (source === copy || source.languageId !== LANGUAGE || source.lineCount !== copy.lineCount) return false;
  // An open file may come to equal another by being read again. An ordinary one never gets stand-ins that way.
  const getsStandIns = source.uri.scheme === ABRIDGED_SCHEME && copy.uri.scheme === "file" && source.getText().includes(": abridged-");
  const isOpen = (document: vscode.TextDocument) => tabsOf(document.uri).length > 0;
  return isOpen(source) && (getsStandIns || !isOpen(copy)) && hasText(copy, source.getText());
}

/** Shows `right` in place of `wrong`, as soon as that has a tab. */
async function replaceTabs(wrong: vscode.Uri, right: vscode.Uri): Promise<void> {
  if (tabsOf(wrong).length === 0) {
    await new Promise<void>((resolve) => {
      const listener = vscode.window.tabGroups.onDidChangeTabs(() => tabsOf(wrong).length > 0 && stop());
      const stop = () => {
        listener.dispose();
        resolve();
      };
      setTimeout(stop, TAB_PATIENCE);
    });
  }
  for (const { group } of tabsOf(wrong)) {
    await vscode.commands.executeCommand("vscode.open", right, { viewColumn: group.viewColumn, preview: false });
  }
  await vscode.window.tabGroups.close(tabsOf(wrong));
}
