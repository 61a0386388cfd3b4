// Finding the server: the setting, the selected Python environment, PATH, then the extension's own.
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

export class NotInstalledError extends Error {}

/** `own` is the server that the extension has installed, if it has. */
export async function findProgram(log: vscode.LogOutputChannel, own?: Program): Promise<Program> {
  const chosen = serverPath();
  for (const program of chosen ? [{ command: chosen, args: [] }] : await candidates(own)) {
    try {
      const options = { cwd: WORKING_FOLDER, timeout: 60_000 };
      const { stdout } = await promisify(execFile)(program.command, [...program.args, "--version"], options);
      log.info(`Using ${stdout.trim()} from ${program.command}`);
      return program;
    } catch (error) {
      log.info(`Not using ${program.command}: ${reasonOf(error)}`);
    }
  }
  if (chosen) throw new Error(`The setting tflsp.serverPath names ${chosen}, which does not run. Correct it, or clear it.`);
  throw new NotInstalledError(
    "The tflsp server is not installed for this version of the extension. Install puts it and TensorFlow " +
      "(about 2 GB) into the extension's own storage, and changes none of your Python environments.",
  );
}

async function candidates(own?: Program): Promise<Program[]> {
  const python = await selectedPython();
  const selected = python ? { command: python, args: ["-P", "-m", "tflsp"] } : undefined;
  return [selected, { command: "tflsp", args: [] }, own].filter((program) => program !== undefined);
}

export async function selectedPython(): Promise<string | undefined> {
  const environments = await pythonEnvironments();
  const selected = await environments?.resolveEnvironment(environments.getActiveEnvironmentPath());
  return selected?.executable.uri?.fsPath;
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
