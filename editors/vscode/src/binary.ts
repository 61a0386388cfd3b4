// A binary graph, opened as read-only text that the server analyses like any other.
import * as vscode from "vscode";
import { BINARY_SCHEME, fileOf, LANGUAGE, watch } from "./graphs";
import { reasonOf } from "./messages";
import type { Server } from "./server";

/** VS Code gives extensions no document above this size. */
const LARGEST_DOCUMENT = 50 * 1024 * 1024;
const TOO_LARGE = "As text, this graph is larger than the 50 MiB that VS Code lets an extension show.";
const FROM_DISK = {
  "tflsp.showGraph": "Show Graph",
  "tflsp.showSummary": "Summarize",
  "tflsp.runTransform": "Transform",
  "tflsp.compareWithFile": "Compare with File",
};

export function registerBinaryGraphs(server: Server): vscode.Disposable {
  const changed = new vscode.EventEmitter<vscode.Uri>();
  const watchers = new Map<string, vscode.Disposable>();

  async function provideTextDocumentContent(uri: vscode.Uri, token: vscode.CancellationToken) {
    const file = fileOf(uri);
    if ((await vscode.workspace.fs.stat(file)).size > LARGEST_DOCUMENT) throw new Error(TOO_LARGE);
    const { text } = await server.execute("tflsp.text", { uri: file.toString() }, token);
    if (text.length > LARGEST_DOCUMENT) throw new Error(TOO_LARGE);
    if (!watchers.has(uri.toString())) watchers.set(uri.toString(), watch(file, () => changed.fire(uri)));
    return text;
  }

  /** Only a custom editor can claim a binary file. This one hands over to the text, or says why it cannot. */
  async function handOver(file: vscode.Uri, panel: vscode.WebviewPanel) {
    const { webview } = panel;
    webview.options = { enableCommandUris: Object.keys(FROM_DISK) };
    webview.html = notice("Reading the graph…", false);
    const tab = { closed: false };
    panel.onDidDispose(() => (tab.closed = true));
    try {
      const document = await vscode.workspace.openTextDocument(file.with({ scheme: BINARY_SCHEME }));
      if (tab.closed) return;
      await vscode.window.showTextDocument(document, { viewColumn: panel.viewColumn, preview: false });
      panel.dispose();
    } catch (error) {
      const reason = reasonOf(error).replace(/^cannot open \S+ Detail: /, "");
      if (!tab.closed) webview.html = notice(reason, reason.includes(TOO_LARGE));
    }
  }

  const setLanguage = (document: vscode.TextDocument) => {
    if (document.uri.scheme !== BINARY_SCHEME || document.languageId === LANGUAGE) return;
    void vscode.languages.setTextDocumentLanguage(document, LANGUAGE);
  };
  vscode.workspace.textDocuments.forEach(setLanguage);

  return vscode.Disposable.from(
    vscode.workspace.registerTextDocumentContentProvider(BINARY_SCHEME, {
      onDidChange: changed.event,
      provideTextDocumentContent,
    }),
    vscode.window.registerCustomEditorProvider("tflsp.binary", {
      openCustomDocument: (uri) => ({ uri, dispose() {} }),
      resolveCustomEditor: ({ uri }, panel) => void handOver(uri, panel),
    }),
    vscode.workspace.onDidOpenTextDocument(setLanguage),
    // A change of language also closes and opens the document.
    vscode.workspace.onDidCloseTextDocument(({ uri, isClosed }) => {
      if (!isClosed) return;
      watchers.get(uri.toString())?.dispose();
      watchers.delete(uri.toString());
    }),
    { dispose: () => watchers.forEach((watcher) => void watcher.dispose()) },
  );
}

function notice(text: string, withCommands: boolean): string {
  const escaped = text.replace(/[&<]/g, (character) => (character === "&" ? "&amp;" : "&lt;"));
  const links = Object.entries(FROM_DISK).map(([id, title]) => `<a href="command:${id}">${title}</a>`);
  const offer = withCommands ? `<p>These work from the file on disk: ${links.join(" · ")}</p>` : "";
  return `<!DOCTYPE html><meta http-equiv="Content-Security-Policy" content="default-src 'none'"><p>${escaped}</p>${offer}`;
}
