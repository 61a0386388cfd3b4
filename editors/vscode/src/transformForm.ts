// Asking the user for a transform and its arguments.
import * as vscode from "vscode";
import { answered, inert } from "./messages";
import type { Transform, TransformArgument, TransformPrompt, TransformRequest } from "./protocol";
import type { Server } from "./server";

type Values = Map<string, string[]>;

export async function askForTransform(server: Server, graph: vscode.Uri): Promise<TransformRequest> {
  const uri = graph.toString();
  const choices = server
    .execute("tflsp.transforms", {})
    .then((all) => all.map((transform) => ({ label: transform.name, detail: transform.summary, transform })));
  const { transform } = await answered(
    vscode.window.showQuickPick(choices, { title: "Transform", matchOnDetail: true }),
  );

  const values: Values = new Map();
  for (const argument of transform.arguments.filter(({ required }) => required)) {
    await askForArgument(transform, argument, values);
  }
  const ends = transform.needsOutputs ? await askForEnds(server, uri, transform) : {};
  if (transform.arguments.some(({ required, repeated }) => repeated || !required)) await review(transform, values);
  return { uri, transforms: spelled(transform.name, values), ...ends };
}

/** For a code action, which fixes some arguments and leaves the others to ask. */
export async function completePrompt(prompt: TransformPrompt): Promise<TransformRequest> {
  const values: Values = new Map(Object.entries(prompt.arguments).map(([name, value]) => [name, [value]]));
  for (const { name, prompt: question, default: value } of prompt.ask) {
    values.set(name, [await ask({ title: prompt.title, prompt: inert(question), value: value ?? "" })]);
  }
  return { uri: prompt.uri, version: prompt.version, transforms: spelled(prompt.transform, values) };
}

function ask(options: vscode.InputBoxOptions): Promise<string> {
  return answered(vscode.window.showInputBox({ ignoreFocusOut: true, ...options }));
}

async function askForArgument(transform: Transform, argument: TransformArgument, values: Values): Promise<void> {
  const given = values.get(argument.name) ?? [];
  const adds = argument.repeated && given.length > 0;
  const value = await ask({
    title: `${transform.name}: ${argument.name}`,
    prompt: adds ? "Another value. Leave it empty to clear the list." : argument.help,
    value: adds ? "" : given[0],
    placeHolder: argument.default ?? "",
    validateInput: (text) => (argument.required && !adds && !text ? `${argument.name} is required` : undefined),
  });
  values.set(argument.name, value ? [...(adds ? given : []), value] : []);
}

async function askForEnds(server: Server, uri: string, transform: Transform) {
  const summary = await server.executeWithProgress("Finding the outputs", "tflsp.summarize", { uri });
  const names = (text: string) => text.split(",").map((name) => name.trim()).filter(Boolean);
  const outputs = await ask({
    title: `${transform.name}: outputs`,
    prompt: "The nodes whose results you need, separated by commas.",
    value: summary.outputs[0]?.name,
    validateInput: (text) => (names(text).length ? undefined : "Name at least one node"),
  });
  const inputs = await ask({
    title: `${transform.name}: inputs`,
    prompt: "The nodes that you feed, separated by commas. This may be empty.",
    placeHolder: summary.inputs.slice(0, 5).map(({ name }) => name).join(", "),
  });
  return { inputs: names(inputs), outputs: names(outputs) };
}

/** Lists the arguments, for the user to set any of them, until "Preview" is picked. */
async function review(transform: Transform, values: Values): Promise<void> {
  for (;;) {
    const rows = transform.arguments.map((argument) => ({
      label: argument.name,
      description: values.get(argument.name)?.join(", ") || (argument.default ?? "not set"),
      detail: argument.help,
      argument,
    }));
    const preview = { label: "$(eye) Preview", description: spelled(transform.name, values), argument: undefined };
    const options = { title: transform.name, placeHolder: "Preview, or set an argument", ignoreFocusOut: true };
    const { argument } = await answered(vscode.window.showQuickPick([preview, ...rows], options));
    if (!argument) return;
    await askForArgument(transform, argument, values);
  }
}

function spelled(name: string, values: Values): string {
  const quoted = (value: string) => `"${value.replace(/["\\]/g, "\\$&")}"`;
  const pairs = [...values].flatMap(([key, list]) => list.map((value) => `${key}=${quoted(value)}`));
  return pairs.length ? `${name}(${pairs.join(", ")})` : name;
}
