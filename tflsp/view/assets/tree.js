// The model's flat list of nodes as a tree of items: nodes, name scopes and functions.
/* exported buildGraph, groupOf, leavesOf, ancestorsOf, nodeKey */
"use strict";

// Layout and drawing recurse over open scopes, so the rest of a deeper name stays in one label.
const DEEPEST_SCOPE = 40;
const TOTALS = ["size", "support", "errors", "warnings", "added", "removed", "changed"];

function nodeKey(name, functionName) {
  return JSON.stringify([functionName ?? null, name]);
}

function buildGraph(model) {
  const leaves = model.nodes.map(leafOf);
  const consumers = model.nodes.map(() => []);
  const bodies = new Map();
  for (const leaf of leaves) {
    for (const [producer, port, change] of leaf.node.inputs) {
      consumers[producer].push([leaf.index, port, change]);
    }
    const owner = leaf.node.function ?? null;
    if (!bodies.has(owner)) bodies.set(owner, []);
    bodies.get(owner).push(leaf);
  }

  const top = nest(bodies.get(null) ?? [], "", "graph:", 0);
  bodies.delete(null);
  const functions = new Map();
  for (const [name, body] of [...bodies].sort(([a], [b]) => (a < b ? -1 : 1))) {
    const key = `function:${JSON.stringify(name)}`;
    functions.set(name, groupOf("function", key, name, nest(body, "", key, 0)));
  }
  if (functions.size) top.push(groupOf("library", "library", "Functions", [...functions.values()]));

  const byKey = new Map(leaves.toReversed().map((leaf) => [leaf.key, leaf]));
  return { model, root: groupOf("root", "root", "", top), leaves, consumers, functions, byKey };
}

function leafOf(node, index) {
  const count = (severity) => (node.problems ?? []).filter((p) => p.severity === severity).length;
  return {
    kind: "node",
    key: nodeKey(node.name, node.function),
    label: node.name,
    parent: null,
    node,
    index,
    size: 1,
    support: node.support ? 1 : 0,
    errors: count("error"),
    warnings: count("warning"),
    added: node.change === "added" ? 1 : 0,
    removed: node.change === "removed" ? 1 : 0,
    changed: node.change === "changed" ? 1 : 0,
  };
}

function groupOf(kind, key, label, children) {
  const group = { kind, key, label, parent: null, children };
  for (const total of TOTALS) group[total] = 0;
  for (const child of children) {
    child.parent = group;
    for (const total of TOTALS) group[total] += child[total];
  }
  return group;
}

// The items directly under `prefix`. The node `a/b` goes inside the scope `a/b`, if there is one.
function nest(leaves, prefix, keyPrefix, depth) {
  const items = [];
  const bySegment = new Map();
  for (const leaf of leaves) {
    const name = leaf.node.name;
    const slash = depth < DEEPEST_SCOPE ? name.indexOf("/", prefix.length) : -1;
    if (name.length <= prefix.length) {
      leaf.label = name.slice(name.lastIndexOf("/") + 1) || name;
      items.push(leaf);
      continue;
    }
    const segment = name.slice(prefix.length, slash < 0 ? undefined : slash);
    if (!bySegment.has(segment)) bySegment.set(segment, []);
    bySegment.get(segment).push(leaf);
  }
  for (const [segment, members] of bySegment) {
    const path = prefix + segment;
    if (members.length === 1 || members.every((leaf) => leaf.node.name === path)) {
      for (const leaf of members) {
        leaf.label = leaf.node.name.slice(prefix.length);
        items.push(leaf);
      }
      continue;
    }
    const children = nest(members, `${path}/`, keyPrefix, depth + 1);
    if (children.length === 1) {
      children[0].label = `${segment}/${children[0].label}`;
      items.push(children[0]);
    } else {
      items.push(groupOf("scope", keyPrefix + path, segment, children));
    }
  }
  return items;
}

function leavesOf(item, found = []) {
  if (item.children) item.children.forEach((child) => leavesOf(child, found));
  else found.push(item);
  return found;
}

// From the item's parent up to the root.
function ancestorsOf(item) {
  const ancestors = [];
  for (let above = item.parent; above; above = above.parent) ancestors.push(above);
  return ancestors;
}
