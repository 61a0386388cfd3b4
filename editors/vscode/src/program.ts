// Finding the server: the setting, then the selected Python environment, then PATH.
import { execFile } from "node:child_process";
import { homedir } from "node:os";
import { promisify } from "node:util";
import * as vscode from "vscode";
import { reasonOf } from "./messages";
import { serverPath } from "./settings";

export interface Program {
  command: string;
  args: string[];
}

/** The part of the Python extension's API that is used here. */
interface PythonEnvironments {
  getActiveEnvironmentPath(): unknown;
  resolveEnvironment(path: unknown): Promise<{ executable: { uri?: vscode.Uri } } | undefined>;
  onDidChangeActiveEnvironmentPath: vscode.Event<unknown>;
}

/** Not the workspace: Windows looks for programs there, and Python for modules. */
export const WORKING_FOLDER = homedir();

export async function findProgram(log: vscode.LogOutputChannel): Promise<Program> {
  const chosen = serverPath();
  for (const program of chosen ? [{ command: chosen, args: [] }] : await candidates()) {
    try {
      const options = { cwd: WORKING_FOLDER, timeout: 60_000 };
      const { stdout } = await promisify(execFile)(program.command, [...program.args, "--version"], options);
      log.info(`Using ${stdout.trim()} from ${program.command}`);
      return program;
    } catch (error) {
      log.info(`Not using ${program.command}: ${reasonOf(error)}`);
    }
  }
  throw new Error(
    chosen
      ? `The setting tflsp.serverPath names ${chosen}, which does not run. Correct it, or clear it.`
      : 'tflsp is not installed in the selected Python environment or on PATH. Run "pip install ." in a clone ' +
          "of tflsp, with Python 3.11 or later, or set tflsp.serverPath.",
  );
}

async function candidates(): Promise<Program[]> {
  const environments = await pythonEnvironments();
  const selected = await environments?.resolveEnvironment(environments.getActiveEnvironmentPath());
  const python = selected?.executable.uri?.fsPath;
  return [...(python ? [{ command: python, args: ["-P", "-m", "tflsp"] }] : []), { command: "tflsp", args: [] }];
}

/** A workspace can select an environment of its own, so it must be trusted first. */
export async function pythonEnvironments(): Promise<PythonEnvironments | undefined> {
  if (!vscode.workspace.isTrusted) return undefined;
  const extension = vscode.extensions.getExtension<{ environments?: PythonEnvironments }>("ms-python.python");
  return extension?.activate().then(
    (api) => api.environments,
    () => undefined,
  );
}
