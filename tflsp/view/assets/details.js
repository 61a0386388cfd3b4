// The details of the selected node or scope.
/* global plural, weightsOf, html, section, textRow, linkRow */
/* exported detailsOf */
"use strict";

// `go(item, graph)` selects an item; `raw` is the raw graph.
function detailsOf(item, raw, go) {
  const itemRow = (target, name, value, className) => linkRow(target && (() => go(target)), name, value, className);
  if (item.children) {
    return [
      html("h2", "", item.name),
      html("p", "faint", [item.kind, item.function && `in ${item.function}`, plural(item.size, "node")].filter(Boolean).join(" · ")),
      section("Weights", weightsOf(item), (row) => itemRow(row, row.name, row.entry.row[1], row.change)),
    ];
  }

  const { graph, node, entry } = item;
  const inputRow = ([index, port, change]) => {
    const producer = graph.leaves[index];
    if (!producer) return textRow(port, "broken: no such node", change === "removed" ? change : "error");
    if (port < 0) return itemRow(producer, `^${producer.name}`, "control", change);
    const type = producer.entry.row?.[1] ?? producer.node.outputs[port];
    const range = producer.entry.values?.find((value) => value.port === port)?.range;
    return itemRow(producer, producer.name + (port ? `:${port}` : ""), [...new Set([type, range])].filter(Boolean).join("\n"), change);
  };
  const consumerRow = ([index, port, change]) => {
    const consumer = graph.leaves[index];
    return itemRow(consumer, consumer.name, `${consumer.node.op}, ${port < 0 ? "control" : `reads :${port}`}`, change);
  };
  const rawRow = (index) => itemRow(raw.leaves[index], raw.entries[index].name, raw.entries[index].op);
  const rawLeaf = graph.picture && raw.leaves[item.rawIndex];
  const facts = [node.op, node.name !== item.name && node.name, node.function && `in ${node.function}`, node.device];
  return [
    html("h2", "", item.name),
    html("p", "faint", facts.filter(Boolean).join(" · ")),
    section("", entry.findings, ({ title, message }) => textRow(`${title}: ${message}`, undefined, "note error")),
    section("", item.problems, (problem) => textRow(problem.message, undefined, `note ${problem.severity}`)),
    section("", item.changes, (change) => textRow(change, undefined, `note ${item.change}`)),
    rawLeaf && linkRow(() => go(rawLeaf, raw), "Show in the raw graph", undefined, "more"),
    section("Calls", node.calls, (name) => itemRow(raw.tree.functions.get(name), name, "")),
    section("Values in the run", entry.values, ({ port, text, nonfinite }) => textRow(`:${port}`, text, nonfinite && "error")),
    section("Inputs", entry.inputs, inputRow),
    section("Outputs", node.outputs, (type, port) => textRow(`:${port}`, type)),
    section("Attributes", node.attrs, (index) => textRow(...graph.model.attrs[index])),
    section("Consumers", graph.consumers[item.index], consumerRow),
    section("Passed on by", entry.hides, rawRow),
  ];
}
