// The edges between the children of one group, and to the world outside it.
/* global leavesOf, ancestorsOf */
/* exported linksOf, flowOf, isSupport */
"use strict";

const MOST_PORTS = 16;

// Whether all its nodes only train, save, summarize or initialize.
function isSupport(item) {
  return item.size > 0 && item.support === item.size;
}

// All the edges between two children make one link, whose `tensors` are `[leaf, port]`, with repeats.
// An end outside the group is a port.
// A link is `aside` if it only serves training or saving, which would tie everything to everything.
function linksOf(graph, group) {
  const owners = new Map();
  for (const child of group.children) {
    for (const leaf of leavesOf(child)) owners.set(leaf.index, child);
  }
  const portFor = portMaker(group);
  const bySource = new Map();
  const links = [];

  function join(producer, consumer, port, change) {
    const [source, sink] = [graph.leaves[producer], graph.leaves[consumer]];
    // A dangling input has no source.
    if (!source || source.isRow || sink.isRow) return;
    const aside = !isSupport(group) && Boolean(source.support || sink.support);
    if (aside && !(owners.has(producer) && owners.has(consumer))) return;
    const from = owners.get(producer) ?? portFor("in", source);
    const to = owners.get(consumer) ?? portFor("out", sink);
    if (from === to) return;

    if (!bySource.has(from)) bySource.set(from, new Map());
    let link = bySource.get(from).get(to);
    if (!link) {
      links.push((link = { from, to, tensors: [], change, aside }));
      bySource.get(from).set(to, link);
    }
    if (link.aside && !aside) Object.assign(link, { tensors: [], change, aside });
    if (aside && !link.aside) return;
    if (link.change !== change) link.change = "changed";
    if (port >= 0) link.tensors.push([source, port]);
  }

  for (const index of owners.keys()) {
    for (const edge of graph.entries[index].inputs) join(edge[0], index, edge[1], edge[2]);
    if (group.kind === "root") continue;
    for (const [consumer, port, change] of graph.consumers[index]) {
      if (!owners.has(consumer)) join(index, consumer, port, change);
    }
  }
  return links;
}

// One port for each neighbour of the group, or of a group around it.
function portMaker(group) {
  const around = new Set(ancestorsOf(group));
  const ports = { in: new Map(), out: new Map() };
  return (direction, leaf) => {
    let neighbour = leaf;
    while (!around.has(neighbour.parent)) neighbour = neighbour.parent;
    const known = ports[direction];
    if (!known.has(neighbour) && known.size >= MOST_PORTS) neighbour = null;
    if (!known.has(neighbour)) {
      known.set(neighbour, { kind: "port", direction, label: nameBeside(neighbour, leaf), name: leaf.name, target: leaf });
    }
    const port = known.get(neighbour);
    if (port.target !== leaf) {
      port.label = neighbour?.label ?? "others";
      port.name = neighbour?.name ?? port.label;
      port.target = neighbour ?? group;
    }
    return port;
  };
}

// A leaf's name without the scope that it shares with the group, which is the one around `neighbour`.
function nameBeside(neighbour, leaf) {
  const shared = neighbour && ancestorsOf(neighbour).find((group) => group.kind === "scope");
  const prefix = `${shared?.name ?? leaf.graph.picture?.scope ?? ""}/`;
  return leaf.name.startsWith(prefix) ? leaf.name.slice(prefix.length) : leaf.name;
}

// The items with producers first and near their consumers, and each one's depth in that flow.
function flowOf(items, links) {
  const producers = new Map(items.map((item) => [item, []]));
  const inner = links.filter((link) => producers.has(link.from) && producers.has(link.to));
  for (const link of inner) producers.get(link.to).push(link.from);
  const consumed = new Set(inner.map((link) => link.from));

  const order = [];
  const levels = new Map();
  const seen = new Set();
  for (const last of [...items.filter((item) => !consumed.has(item)), ...items]) {
    if (seen.has(last)) continue;
    seen.add(last);
    const stack = [{ item: last, next: 0 }];
    while (stack.length) {
      const top = stack.at(-1);
      const producer = producers.get(top.item)[top.next++];
      if (!producer) {
        const deeper = (level, item) => Math.max(level, (levels.get(item) ?? -1) + 1);
        levels.set(top.item, producers.get(top.item).reduce(deeper, 0));
        order.push(stack.pop().item);
      } else if (!seen.has(producer)) {
        seen.add(producer);
        stack.push({ item: producer, next: 0 });
      }
    }
  }

  // A source belongs just above its first consumer, not at the very top.
  const lowered = new Map();
  for (const { from, to } of inner) {
    if (producers.get(from).length) continue;
    lowered.set(from, Math.min(lowered.get(from) ?? Infinity, levels.get(to) - 1));
  }
  for (const [source, level] of lowered) levels.set(source, level);
  return { order, levels };
}
