// The lists of matches, problems, changes and a run's findings.
// A list is `{title, lines, notes}`, and a line is `{item, name, value, className}`.
/* global plural, withCommas */
/* exported matchList, problemList, changeList, findingList */
"use strict";

// Every word must be in the name, an earlier name, the op or the function.
// Exact names lead, then what `graph` draws, then short names.
function matchList(graph, raw, query) {
  // An input's `^` and `:0`, and the `@` of `name@function`, are no part of a name.
  const bare = (word) => word.replace(/^\^(?=.)|(?<=.)(:\w+)?:\d+(?=@|$)/g, "");
  const words = query.toLowerCase().split(/\s+/).flatMap((word) => bare(word).split(/(?<=.)@(?=.)/)).filter(Boolean);
  const exact = bare(query.trim());
  const found = [];
  function search(items, isElsewhere) {
    for (const item of items) {
      const { name, oldName = "", op = "", function: owner = "" } = item.node ?? item;
      item.words ??= `${item.name} ${name} ${oldName} ${op} ${owner}`.toLowerCase();
      if (!words.every((word) => item.words.includes(word))) continue;
      const isExact = [item.name, name, oldName, `${name}@${owner}`].includes(exact) || (item.children && item.label === exact);
      const rank = (isExact ? 0 : 4) + (isElsewhere(item) ? 2 : 0) + (item.name === query.trim() ? 0 : 1);
      found.push({ item, rank });
    }
  }
  search(graph.leaves, () => false);
  search(graph.tree.scopes, () => false);
  if (graph !== raw) {
    const drawn = new Set(graph.entries.map((entry) => entry.of));
    const scopes = new Set(graph.tree.scopes.map((scope) => scope.name));
    search(raw.leaves.filter((leaf) => !drawn.has(leaf.index)), () => true);
    search(raw.tree.scopes.filter((scope) => !scopes.has(scope.name)), () => true);
  }
  found.sort((a, b) => a.rank - b.rank || a.item.name.length - b.item.name.length);

  const lines = found.map(({ item }) => {
    const isRaw = item.graph !== graph && !(item.node && graph.leafFor(item.index));
    const facts = [item.node?.op ?? item.kind, item.node?.oldName && `was ${item.node.oldName}`, isRaw && "raw"];
    return { item, name: item.name + (item.function ? `@${item.function}` : ""), value: facts.filter(Boolean).join(", ") };
  });
  return { title: lines.length ? `${withCommas(lines.length)} found` : "Nothing matches", lines };
}

function problemList({ raw }) {
  const problems = raw.model.problems.map((problem) => [problem]);
  raw.entries.forEach((entry, index) => entry.problems?.forEach((problem) => problems.push([problem, raw.leaves[index]])));
  problems.sort(([a], [b]) => (b.severity === "error") - (a.severity === "error"));
  return {
    title: plural(problems.length, "problem"),
    errors: problems.filter(([{ severity }]) => severity === "error").length,
    lines: problems.map(([{ severity, message }, item]) => ({ item, name: message, className: `note ${severity}` })),
  };
}

// `at` is a picture's index, or null for the raw graph, and an index there.
function leafAt({ raw, pictures }, at) {
  return at && (at[0] === null ? raw : pictures[at[0]]).leaves[at[1]];
}

function changeList(graphs) {
  const { against, changes, notes } = graphs.raw.model.diff;
  const lines = changes.map(({ message, change, at }) => ({ item: leafAt(graphs, at), name: message, className: `note ${change}` }));
  return { title: `${plural(lines.length, "change")} from ${against}`, lines, notes };
}

function findingList(graphs) {
  const { findings, notes } = graphs.raw.model.run;
  const lines = findings.map(({ title, message, at }) => ({ item: leafAt(graphs, at), name: `${title}: ${message}`, className: "note error" }));
  return { title: "The run", lines, notes };
}
