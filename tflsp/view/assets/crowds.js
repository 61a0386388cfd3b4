// Keeps each group small enough to read and to lay out, by adding groups that names do not give.
/* global groupOf, ancestorsOf, linksOf, flowOf, isSupport, isEndpoint */
/* exported MOST_LAYERS, thinOut, pathTo */
"use strict";

const SHORTEST_SERIES = 8;
const MOST_CHILDREN = 120;
// Layers that follow one another stay readable, and quick to lay out, in far greater numbers.
const MOST_LAYERS = 400;
const MOST_ENDPOINTS = 48;
const PART_SIZE = 48;

// Runs when a group first opens, so that closed groups cost nothing.
function thinOut(graph, group) {
  if (group.thinned) return;
  group.thinned = true;
  if (group.children.length < SHORTEST_SERIES) return;
  const endpoints = group.children.filter(isEndpoint);
  const apart = new Set(endpoints.length <= MOST_ENDPOINTS ? endpoints : []);
  let links = linksOf(graph, group);
  let flow = flowOf(group.children.filter((item) => !apart.has(item)), links);

  const series = group.kind === "series" ? new Map() : seriesOf(flow);
  if (series.size) {
    links = between(links, series);
    flow = flowOf([...new Set(flow.order.map((item) => series.get(item) ?? item))], links);
  }
  let children = flow.order;
  const isLayers = graph.picture && children.length <= MOST_LAYERS && links.length <= 1.5 * children.length;
  const isNarrow = isLayers && 3 * Math.max(0, ...flow.levels.values()) >= children.length;
  while (children.length > MOST_CHILDREN && !isNarrow) {
    const parts = partsOf(group, children, links);
    children = [...new Set(parts.values())];
    if (children.length > MOST_CHILDREN) links = between(links, parts);
  }
  const [inputs, outputs] = [true, false].map((isInput) => [...apart].filter((item) => item.isInput === isInput));
  group.children = [...inputs, ...children, ...outputs];
  for (const child of group.children) child.parent = group;
}

// The links that are left once items are replaced by their groups.
function between(links, groups) {
  const left = [];
  for (const link of links) {
    const [from, to] = [groups.get(link.from) ?? link.from, groups.get(link.to) ?? link.to];
    if (from !== to) left.push({ from, to });
  }
  return left;
}

// Each item's stack: `Assign`, `Assign_1`, ... side by side. A chain of such names stays a chain.
function seriesOf({ order, levels }) {
  const stemOf = (item) => item.label.replace(/(_?\d{1,9}_|_?)\d{1,9}$/, "");
  const byLevel = [];
  for (const item of order) (byLevel[levels.get(item) + 1] ??= []).push(item);
  const found = new Map();
  for (const level of byLevel.filter((items) => items.length >= SHORTEST_SERIES)) {
    const alike = Map.groupBy(level, (item) => `${isSupport(item)} ${item.node?.op} ${stemOf(item)}`);
    for (const members of alike.values()) {
      if (members.length < SHORTEST_SERIES || members.length === order.length) continue;
      const series = groupOf("series", `series:${members[0].key}`, `${stemOf(members[0])} ×${members.length}`, members);
      Object.assign(series, endsOf(members));
      for (const member of members) found.set(member, series);
    }
  }
  // Stacks may end up in different parts, and should be told apart all the same.
  for (const alike of Map.groupBy(new Set(found.values()), (series) => series.label).values()) {
    if (alike.length === 1 && stemOf(alike[0].children[0])) continue;
    for (const series of alike) series.label = `${series.first} … ${series.last} ×${series.children.length}`;
  }
  return found;
}

// Each item's part: a stretch of the flow, named by its first and last item.
function partsOf(group, items, links) {
  const size = Math.ceil(items.length / Math.ceil(items.length / PART_SIZE));
  const reach = cycleEnds(items, links);
  const found = new Map();
  for (let start = 0, number = 0; start < items.length; number++) {
    // A cut through a cycle, such as a loop, would have arrows both ways.
    let end = Math.min(start + size, items.length);
    for (let index = start; index < end && end - start <= MOST_CHILDREN; index++) end = Math.max(end, reach[index] + 1);
    if (end - start > MOST_CHILDREN) end = start + size;
    const members = items.slice(start, end);
    const { first, last } = endsOf(members);
    const height = (members[0].height ?? 0) + 1;
    const part = groupOf("part", `part:${height}:${number}:${group.key}`, `${first} … ${last}`, members);
    Object.assign(part, { first, last, height, thinned: true });
    for (const member of members) found.set(member, part);
    start = end;
  }
  return found;
}

// For each item, the last position from which a link leads back to it.
function cycleEnds(items, links) {
  const positions = new Map();
  items.forEach((item, index) => positions.set(item, index));
  const reach = new Int32Array(items.length);
  for (const link of links) {
    const [from, to] = [positions.get(link.from), positions.get(link.to)];
    if (from > to) reach[to] = Math.max(reach[to], from);
  }
  return reach;
}

function endsOf(members) {
  return { first: members[0].first ?? members[0].label, last: members.at(-1).last ?? members.at(-1).label };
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
