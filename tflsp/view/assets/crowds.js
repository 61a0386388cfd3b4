// Keeps each group small enough to read and to lay out, by adding groups that names do not give.
/* global groupOf, ancestorsOf, linksOf, flowOf, isSupport */
/* exported thinOut, pathTo */
"use strict";

const SHORTEST_SERIES = 8;
const MOST_CHILDREN = 120;
const PART_SIZE = 48;

// Runs when a group first opens, so that closed groups cost nothing.
function thinOut(graph, group) {
  if (group.thinned) return;
  group.thinned = true;
  if (group.children.length < SHORTEST_SERIES) return;
  const { order, levels } = flowOf(group.children, linksOf(graph, group));
  let children = group.kind === "series" ? group.children : intoSeries(group, order, levels);
  while (children.length > MOST_CHILDREN) children = intoParts(group, children);
  for (const child of children) child.parent = group;
  group.children = children;
}

// `Assign`, `Assign_1`, ... side by side become one stack; a chain of such names stays a chain.
function intoSeries(group, items, levels) {
  const stemOf = (item) => item.label.replace(/(_?\d{1,9}_|_?)\d{1,9}$/, "");
  const alike = new Map();
  for (const item of items) {
    const key = JSON.stringify([stemOf(item), item.node?.op, levels.get(item), isSupport(item)]);
    if (!alike.has(key)) alike.set(key, []);
    alike.get(key).push(item);
  }
  const replacements = new Map();
  for (const members of alike.values()) {
    if (members.length < SHORTEST_SERIES || members.length === items.length) continue;
    const key = `series:${members[0].key}`;
    const series = groupOf("series", key, `${stemOf(members[0])} ×${members.length}`, members);
    for (const member of members) replacements.set(member, series);
  }
  return [...new Set(items.map((item) => replacements.get(item) ?? item))];
}

// Consecutive stretches of the flow, each named by its first and last item.
function intoParts(group, items) {
  const size = Math.ceil(items.length / Math.ceil(items.length / PART_SIZE));
  const parts = [];
  for (let start = 0; start < items.length; start += size) {
    const members = items.slice(start, start + size);
    const first = members[0].first ?? members[0].label;
    const last = members.at(-1).last ?? members.at(-1).label;
    const height = (members[0].height ?? 0) + 1;
    const key = `part:${height}:${parts.length}:${group.key}`;
    const part = groupOf("part", key, `${first} … ${last}`, members);
    parts.push(Object.assign(part, { first, last, height, thinned: true }));
  }
  return parts;
}

// The groups to open, outermost first, for the item to be seen.
function pathTo(graph, item) {
  for (;;) {
    const path = ancestorsOf(item).reverse();
    const crowded = path.find((group) => !group.thinned);
    if (!crowded) return path;
    thinOut(graph, crowded);
  }
}
