// The side panel: one node's details, or a list of matches, problems or changes.
/* global plural */
/* exported html, nodeDetails, searchResults, problemList, changeList, problemsOf, changesOf */
"use strict";

const LONGEST_LIST = 100;

// Strings among the children become text, never markup.
function html(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

function section(title, values, toRow) {
  if (!values.length) return null;
  const more = values.length - LONGEST_LIST;
  return html(
    "section",
    "",
    title && html("h3", "", title),
    ...values.slice(0, LONGEST_LIST).map(toRow),
    more > 0 && html("p", "faint", `and ${more.toLocaleString("en")} more`),
  );
}

function row(left, right) {
  return html("div", "row", html("span", "name", left), html("span", "value", right));
}

// A row that leads to an item, if there is one.
function linkRow(go, item, className, ...children) {
  const element = html(item ? "button" : "div", `row ${className}`, ...children);
  if (item) element.addEventListener("click", () => go(item));
  return element;
}

function nodeRow(go, item, name, value, className = "") {
  return linkRow(go, item, className, html("span", "name", name), html("span", "value", value));
}

function nodeDetails(graph, leaf, go) {
  const { node } = leaf;
  const inputRow = ([index, port, change]) => {
    const producer = graph.leaves[index];
    const name = port < 0 ? `^${producer.node.name}` : producer.node.name + (port ? `:${port}` : "");
    return nodeRow(go, producer, name, port < 0 ? "control" : producer.node.outputs[port], change);
  };
  const consumerRow = ([index, , change]) => {
    const consumer = graph.leaves[index];
    return nodeRow(go, consumer, consumer.node.name, consumer.node.op, change);
  };
  const facts = [node.op, node.function && `in ${node.function}`, node.device];
  return [
    html("h2", "", node.name),
    html("p", "faint", facts.filter(Boolean).join(" · ")),
    section("", node.problems ?? [], (problem) => html("div", `row note ${problem.severity}`, problem.message)),
    section("", node.changes ?? [], (change) => html("div", `row note ${node.change}`, change)),
    section("Inputs", node.inputs, inputRow),
    section("Outputs", node.outputs, (type, port) => row(`:${port}`, type)),
    section("Calls", node.calls ?? [], (name) => nodeRow(go, graph.functions.get(name), name, "")),
    section("Attributes", node.attrs ?? [], (index) => row(...graph.model.attrs[index])),
    section("Consumers", graph.consumers[leaf.index], consumerRow),
  ];
}

// Every word must be in the name, the op or the function. Exact names lead, then short ones.
function searchResults(graph, query, go) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = graph.leaves.filter((leaf) => {
    leaf.words ??= `${leaf.node.name} ${leaf.node.op} ${leaf.node.function ?? ""}`.toLowerCase();
    return words.every((word) => leaf.words.includes(word));
  });
  const distance = ({ node }) => (node.name === query.trim() ? 0 : node.name.length);
  matches.sort((a, b) => distance(a) - distance(b));
  return [
    html("h2", "", matches.length ? `${plural(matches.length, "node")} found` : "No node matches"),
    section("", matches, (leaf) => nodeRow(go, leaf, leaf.node.name, leaf.node.op)),
  ];
}

function problemsOf(graph) {
  const problems = [
    ...graph.model.problems,
    ...graph.leaves.flatMap((leaf) => (leaf.node.problems ?? []).map((problem) => ({ ...problem, leaf }))),
  ];
  return problems.sort((a, b) => (b.severity === "error") - (a.severity === "error"));
}

// A renamed scope is one change, though each of its nodes has the message.
function changesOf(graph) {
  const changes = [
    ...graph.model.changes.map((message) => ({ message, change: "changed" })),
    ...graph.leaves.flatMap((leaf) =>
      (leaf.node.changes ?? []).map((message) => ({ message, leaf, change: leaf.node.change })),
    ),
  ];
  return [...new Map(changes.map((change) => [change.message, change])).values()];
}

function problemList(graph, go) {
  const problems = problemsOf(graph);
  return [
    html("h2", "", plural(problems.length, "problem")),
    section("", problems, ({ leaf, severity, message }) => linkRow(go, leaf, `note ${severity}`, message)),
  ];
}

function changeList(graph, go) {
  const changes = changesOf(graph);
  return [
    html("h2", "", `${plural(changes.length, "change")} from ${graph.model.against}`),
    section("", changes, ({ leaf, change, message }) => linkRow(go, leaf, `note ${change}`, message)),
  ];
}
