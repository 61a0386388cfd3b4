// The file system of abridged text: each graph file under its own path, read and written by the server.
import * as vscode from "vscode";
import { ABRIDGED_SCHEME, abridgedUri, documentAt, fileOf, LARGEST_DOCUMENT, nameOf, openAbridgedText, watch } from "./graphs";
import { inert, reporting } from "./messages";
import type { Reading } from "./protocol";
import { hasText, type SavesAs } from "./saveAs";
import type { Server } from "./server";

export const TOO_LARGE = "Even abridged, this graph is larger than the 50 MiB that VS Code lets an extension show.";

export class AbridgedFiles implements vscode.FileSystemProvider, vscode.Disposable {
  private readonly changes = new vscode.EventEmitter<vscode.FileChangeEvent[]>();
  readonly onDidChangeFile = this.changes.event;
  /** What was read and is in no document yet. VS Code also reads a file only to compare with it. */
  private readonly readings = new Map<string, Reading>();
  /** Save As creates an empty file before it gives the text. That file exists only here. */
  private readonly drafts = new Set<string>();
  /** How often each file's time was put forward, which makes VS Code read it again. */
  private readonly rereads = new Map<string, number>();
  private readonly failures = new Map<string, unknown>();
  private readonly overwriting = new Set<string>();
  private readonly watchers = new Map<string, vscode.Disposable>();
  private readonly registrations: vscode.Disposable;

  /** `stamps` outlives the window, as unsaved text does. It has the stamp of each document's file. */
  constructor(
    private readonly server: Server,
    private readonly stamps: vscode.Memento,
    private readonly savesAs: SavesAs,
  ) {
    this.registrations = vscode.Disposable.from(
      vscode.workspace.registerFileSystemProvider(ABRIDGED_SCHEME, this, { isCaseSensitive: process.platform === "linux" }),
      vscode.workspace.onDidOpenTextDocument((document) => this.follow(document)),
      vscode.workspace.onDidChangeTextDocument(({ document }) => this.takeStamp(document)),
      vscode.workspace.onDidCloseTextDocument((document) => this.forget(document)),
      savesAs.onDidSaveAs(({ to }) => this.readAgain(to)),
    );
    vscode.workspace.textDocuments.forEach((document) => this.follow(document));
  }

  /** Opens a file's abridged text without showing it. A failure has its own reason, which VS Code would bury. */
  async open(file: vscode.Uri): Promise<vscode.TextDocument> {
    const key = abridgedUri(file).toString();
    this.failures.delete(key);
    return openAbridgedText(file).catch((error: unknown) => {
      throw this.failures.get(key) ?? error;
    });
  }

  /** The size is always 0, so VS Code neither warns of a large file nor looks for conflicts; the server does that. */
  async stat(uri: vscode.Uri): Promise<vscode.FileStat> {
    if (this.drafts.has(uri.toString())) return { type: vscode.FileType.File, ctime: 0, mtime: 0, size: 0 };
    const status = await vscode.workspace.fs.stat(fileOf(uri));
    return { ...status, size: 0, mtime: status.mtime + (this.rereads.get(uri.toString()) ?? 0) };
  }

  async readFile(uri: vscode.Uri): Promise<Uint8Array> {
    if (this.drafts.has(uri.toString())) return new Uint8Array();
    const reading = await this.read(uri).catch((error: unknown) => {
      this.failures.set(uri.toString(), error);
      throw error;
    });
    this.readings.set(uri.toString(), reading);
    const document = documentAt(uri);
    if (document) this.takeStamp(document);
    return Buffer.from(reading.text);
  }

  async writeFile(uri: vscode.Uri, content: Uint8Array): Promise<void> {
    const key = uri.toString();
    if (content.length === 0 && !documentAt(uri)) {
      this.drafts.add(key);
      return;
    }
    const text = new TextDecoder("utf-8", { fatal: true }).decode(content);
    // A stamp that was lost matches no file, so the user is asked.
    const stamp = this.overwriting.delete(key) ? undefined : this.stamps.get(key, "");
    const result = await this.savesAs.write(uri, text, stamp);
    if (!result.saved) {
      void reporting(() => this.offerOverwrite(uri));
      throw new Error(inert(result.reason));
    }
    this.drafts.delete(key);
    this.readings.delete(key);
    await this.stamps.update(key, result.stamp);
  }

  readDirectory(uri: vscode.Uri): Thenable<[string, vscode.FileType][]> {
    return vscode.workspace.fs.readDirectory(fileOf(uri));
  }

  createDirectory(uri: vscode.Uri): Thenable<void> {
    return vscode.workspace.fs.createDirectory(fileOf(uri));
  }

  delete(uri: vscode.Uri): never {
    throw vscode.FileSystemError.NoPermissions(uri);
  }

  rename(uri: vscode.Uri): never {
    throw vscode.FileSystemError.NoPermissions(uri);
  }

  /** VS Code asks only for the visible documents. `follow` watches all of them. */
  watch(): vscode.Disposable {
    return vscode.Disposable.from();
  }

  dispose(): void {
    vscode.Disposable.from(this.registrations, ...this.watchers.values()).dispose();
  }

  private async read(uri: vscode.Uri): Promise<Reading> {
    const reading = await this.server.execute("tflsp.abridge", { uri: uri.toString() });
    if (reading.text.length > LARGEST_DOCUMENT) throw new Error(TOO_LARGE);
    return reading;
  }

  private follow(document: vscode.TextDocument): void {
    const { uri } = document;
    if (uri.scheme !== ABRIDGED_SCHEME || this.watchers.has(uri.toString())) return;
    this.watchers.set(uri.toString(), watch(fileOf(uri), () => this.announceChange(uri)));
    this.takeStamp(document);
  }

  private forget({ uri, isClosed }: vscode.TextDocument): void {
    // A change of language also closes and opens the document.
    if (!isClosed || uri.scheme !== ABRIDGED_SCHEME) return;
    const key = uri.toString();
    this.watchers.get(key)?.dispose();
    for (const known of [this.watchers, this.readings, this.drafts]) known.delete(key);
    void this.stamps.update(key, undefined);
  }

  /** A document that has the text of the last reading stands for that state of the file. */
  private takeStamp(document: vscode.TextDocument): void {
    const key = document.uri.toString();
    const reading = this.readings.get(key);
    if (!reading || !hasText(document, reading.text)) return;
    this.readings.delete(key);
    void this.stamps.update(key, reading.stamp);
  }

  /** After Save As, the new file may have another format, and so other stand-ins. */
  private readAgain(uri: vscode.Uri): void {
    if (uri.scheme !== ABRIDGED_SCHEME) return;
    this.rereads.set(uri.toString(), (this.rereads.get(uri.toString()) ?? 0) + 1);
    this.announceChange(uri);
  }

  private announceChange(uri: vscode.Uri): void {
    this.changes.fire([{ type: vscode.FileChangeType.Changed, uri }]);
  }

  private async offerOverwrite(uri: vscode.Uri): Promise<void> {
    const question = inert(`Replace the newer ${nameOf(uri)} with your text?`);
    const choice = await vscode.window.showWarningMessage(question, "Compare", "Overwrite");
    if (choice === "Compare") await vscode.commands.executeCommand("tflsp.compareWithSaved", uri);
    if (choice !== "Overwrite") return;
    this.overwriting.add(uri.toString());
    await documentAt(uri)?.save();
    this.overwriting.delete(uri.toString());
  }
}
