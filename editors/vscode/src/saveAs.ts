// Save As of a graph. VS Code only copies the text, which leaves out an abridged text's values and a SavedModel's parts.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { extname, join } from "node:path";
import * as vscode from "vscode";
import { ABRIDGED_SCHEME, abridgedUri, allTabs, fileOf, LANGUAGE, nameOf, sameUri, tabsOf, whenTabs } from "./graphs";
import { inert, reasonOf, reporting } from "./messages";
import type { SaveRequest, SaveResult } from "./protocol";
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
    const result = await this.request(uri, { ...place, text });
    if (!result.saved) return result;
    if (copy) copy.written = vscode.Uri.parse(result.uri);
    if (result.notes.length) tellSaved(uri, result.notes);
    return result;
  }

  dispose(): void {
    this.registrations.dispose();
  }

  /** No event names a Save As. It shows as a document out of sight that gets the whole text of an open graph. */
  private notice({ document, contentChanges }: vscode.TextDocumentChangeEvent): void {
    const { uri } = document;
    if (contentChanges.length === 0) return;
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
    try {
      if (uri.scheme === ABRIDGED_SCHEME) await this.goOnAbridged(copy.source, uri, copy.written);
      else if (copy.source.scheme === ABRIDGED_SCHEME) await this.addValues(copy.source, document);
      else await this.addSavedModelParts(copy.source, document);
    } finally {
      this.copies.delete(uri.toString());
    }
  }

  /** Shows the abridged text of the file that was written, which for a SavedModel lies inside `named`. */
  private async goOnAbridged(source: vscode.Uri, named: vscode.Uri, written = named): Promise<void> {
    this.copies.delete(named.toString());
    const to = abridgedUri(written);
    this.saves.fire({ from: source, to });
    if (!sameUri(to, named)) await replaceTabs(named, to);
  }

  /** With "Show Local", VS Code itself writes the abridged text, and no extension can prevent that. */
  private async addValues(source: vscode.Uri, document: vscode.TextDocument): Promise<void> {
    const [uri, text] = [document.uri, document.getText()];
    try {
      if (uri.scheme === "file") {
        await this.write(uri, text);
        await this.goOnAbridged(source, uri);
        return;
      }
      await this.writeOutOfReach(source, uri, text);
    } catch (error) {
      await returnToSource(source, uri, text);
      throw await withdraw(source, uri, reasonOf(error));
    }
    await returnToSource(source, uri, text);
  }

  /** Writes a file that only VS Code can reach, such as a local one in a remote window. */
  private async writeOutOfReach(source: vscode.Uri, target: vscode.Uri, text: string): Promise<void> {
    const folder = await mkdtemp(join(tmpdir(), "tflsp-"));
    try {
      const draft = vscode.Uri.file(join(folder, `graph${extname(target.path) || ".pb"}`));
      const result = await this.request(target, { uri: source.toString(), out: draft.toString(), text });
      await vscode.workspace.fs.writeFile(target, await vscode.workspace.fs.readFile(draft));
      const notes = result.saved ? result.notes.map((note) => note.replaceAll(draft.fsPath, "it")) : [];
      tellSaved(target, [`it is a copy, and the tab stays with ${nameOf(source)}`, ...notes]);
    } finally {
      await rm(folder, { recursive: true });
    }
  }

  private async addSavedModelParts(source: vscode.Uri, document: vscode.TextDocument): Promise<void> {
    const { uri } = document;
    if ([source, uri].every((file) => file.scheme === "file" && nameOf(file) === SAVED_MODEL_TEXT)) {
      await this.write(uri, document.getText()).catch((error: unknown) => {
        throw new Error(`${nameOf(uri)} was written without its variables and assets: ${reasonOf(error)}`, { cause: error });
      });
    }
    if (uri.scheme === "file") this.saves.fire({ from: source, to: uri });
  }

  private async request(target: vscode.Uri, request: SaveRequest): Promise<SaveResult> {
    const options = { location: vscode.ProgressLocation.Window, title: inert(`Saving ${nameOf(target)}`) };
    const saving = vscode.window.withProgress(options, () => this.server.execute("tflsp.save", request));
    return saving.then(undefined, (error: unknown) => Promise.reject(new Error(inert(reasonOf(error)))));
  }
}

function tellSaved(file: vscode.Uri, notes: string[]): void {
  void vscode.window.showInformationMessage(inert(`Saved ${nameOf(file)}: ${notes.join("; ")}`));
}

/** Gives a text its tab and its unsaved edits back, both of which Save As takes away. */
async function returnToSource(source: vscode.Uri, copy: vscode.Uri, text: string): Promise<void> {
  await replaceTabs(copy, source);
  const document = await vscode.workspace.openTextDocument(source);
  if (hasText(document, text)) return;
  const edit = new vscode.WorkspaceEdit();
  edit.replace(source, new vscode.Range(0, 0, document.lineCount, 0), text);
  await vscode.workspace.applyEdit(edit);
}

/** Takes the stand-ins out of a copy that did not get its values, and returns the error to show. */
async function withdraw(source: vscode.Uri, copy: vscode.Uri, reason: string): Promise<Error> {
  if (sameUri(copy, fileOf(source))) {
    return new Error(`${nameOf(copy)} lacks its large constants until you mend the text and save it, so keep it open: ${reason}`);
  }
  // A browser may write a file that the user has picked, but not delete it.
  await vscode.workspace.fs.delete(copy).then(undefined, () => vscode.workspace.fs.writeFile(copy, new Uint8Array()));
  return new Error(`${nameOf(copy)} was not saved: ${reason}`);
}

function mayBeCopied(source: vscode.TextDocument, copy: vscode.TextDocument): boolean {
  if (source === copy || source.languageId !== LANGUAGE || source.lineCount !== copy.lineCount) return false;
  // An open file may come to equal another by being read again. An ordinary one never gets stand-ins that way.
  const getsStandIns = source.uri.scheme === ABRIDGED_SCHEME && copy.uri.scheme !== ABRIDGED_SCHEME && source.getText().includes(": abridged-");
  const isOpen = (document: vscode.TextDocument) => tabsOf(document.uri).length > 0;
  return isOpen(source) && (getsStandIns || !isOpen(copy)) && hasText(copy, source.getText());
}

/** Shows `right` in place of `wrong`, as soon as that has a tab. A binary file's name gets it a custom editor. */
async function replaceTabs(wrong: vscode.Uri, right: vscode.Uri): Promise<void> {
  const wrongTabs = () =>
    allTabs().filter(({ input }) => (input instanceof vscode.TabInputText || input instanceof vscode.TabInputCustom) && sameUri(input.uri, wrong));
  await whenTabs(() => wrongTabs().length > 0, TAB_PATIENCE);
  for (const { group } of wrongTabs()) {
    await vscode.commands.executeCommand("vscode.open", right, { viewColumn: group.viewColumn, preview: false });
  }
  await vscode.window.tabGroups.close(wrongTabs());
}
