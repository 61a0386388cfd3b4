// Read-only documents whose text is given, not read from a file: summaries, previews, old revisions.
import * as vscode from "vscode";

export class Reports implements vscode.Disposable {
  private readonly texts = new Map<string, string>();
  private readonly registrations: vscode.Disposable;
  private readonly changed = new vscode.EventEmitter<vscode.Uri>();
  private count = 0;

  constructor(private readonly scheme: string) {
    this.registrations = vscode.Disposable.from(
      vscode.workspace.registerTextDocumentContentProvider(scheme, {
        onDidChange: this.changed.event,
        provideTextDocumentContent: (uri) => this.texts.get(uri.toString()),
      }),
      vscode.workspace.onDidCloseTextDocument(({ uri, isClosed }) => {
        if (isClosed) this.texts.delete(uri.toString());
      }),
    );
  }

  /** The name's extension gives the language. Each call makes a new document. */
  add(name: string, text: string): vscode.Uri {
    const uri = this.newUri(name);
    this.set(uri, text);
    return uri;
  }

  newUri(name: string): vscode.Uri {
    return vscode.Uri.from({ scheme: this.scheme, path: `/${name}`, query: String(++this.count) });
  }

  has(uri: vscode.Uri): boolean {
    return this.texts.has(uri.toString());
  }

  set(uri: vscode.Uri, text: string): void {
    this.texts.set(uri.toString(), text);
    this.changed.fire(uri);
  }

  dispose(): void {
    this.registrations.dispose();
  }
}
