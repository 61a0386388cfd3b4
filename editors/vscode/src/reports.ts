// Read-only documents whose text is given, not read from a file: summaries, previews, old revisions.
import * as vscode from "vscode";

export class Reports implements vscode.Disposable {
  private readonly texts = new Map<string, string>();
  private readonly registrations: vscode.Disposable;
  private count = 0;

  constructor(private readonly scheme: string) {
    this.registrations = vscode.Disposable.from(
      vscode.workspace.registerTextDocumentContentProvider(scheme, {
        provideTextDocumentContent: (uri) => this.texts.get(uri.toString()),
      }),
      vscode.workspace.onDidCloseTextDocument(({ uri, isClosed }) => {
        if (isClosed) this.texts.delete(uri.toString());
      }),
    );
  }

  /** The name's extension gives the language. Each call makes a new document. */
  add(name: string, text: string): vscode.Uri {
    const uri = vscode.Uri.from({ scheme: this.scheme, path: `/${name}`, query: String(++this.count) });
    this.texts.set(uri.toString(), text);
    return uri;
  }

  dispose(): void {
    this.registrations.dispose();
  }
}
