// Positions for what is open. Each open group is laid out alone, and is one box in its parent.
/* global dagre, thinOut, linksOf, flowOf, isSupport, giveTitles, sizeOf, textWidth, linkLabel, HEADER_HEIGHT */
/* exported layOut */
"use strict";

const PADDING = 18;
const GAP = 20;
// dagre's time grows with the ranks that its edges cross, so it routes only the shortest ones.
const RANK_BUDGET = 700;
const MOST_DRAWN_SHORTCUTS = 40;

// Gives `{item, x, y, width, height}`, and for an open group its `boxes`, `routes`, `shelf` and `first` child.
function layOut(graph, item, open) {
  const isOpen = item.kind === "root" || (item.children && open.has(item.key));
  if (!isOpen) return { item, ...sizeOf(item, false) };
  thinOut(graph, item);
  if (!item.links) {
    item.links = linksOf(graph, item);
    const ports = item.links.flatMap(({ from, to }) => [from, to]).filter((end) => end.kind === "port");
    item.contents = [...item.children, ...new Set(ports)];
    giveTitles(item.contents);
  }

  const sized = item.contents.map((child) => layOut(graph, child, open));
  const { corners, routes, shelf, width, height } = placementOf(item, sized);
  const boxes = sized.map((box) => ({ ...box, ...corners.get(box.item) }));
  const topmost = (a, b) => isSupport(a.item) - isSupport(b.item) || a.y - b.y || a.x - b.x;
  const [first] = boxes.filter((box) => box.item.kind !== "port").sort(topmost);
  return { item, width, height, routes, shelf, boxes, first };
}

// The last two are kept, so that closing what was just opened costs nothing.
function placementOf(group, boxes) {
  const sizes = boxes.map((box) => `${box.width}x${box.height}`).join();
  const known = group.placements ?? [];
  const placement = known.find((each) => each.sizes === sizes) ?? { sizes, ...place(group, boxes) };
  group.placements = [placement, ...known.filter((each) => each !== placement)].slice(0, 2);
  return placement;
}

function place(group, boxes) {
  const isAside = (item) => isSupport(item) && !isSupport(group);
  const main = boxes.filter((box) => !isAside(box.item));
  const inFlow = group.links.filter((link) => !link.aside);
  const { routed, shortcuts } = withinBudget(main, inFlow);

  const flow = pack(components(main, routed).map(arrange), 520);
  const aside = boxes.filter((box) => isAside(box.item));
  const shelf = pack(aside.map((box) => arrange({ boxes: [box], links: [] })), flow.width);
  const shelfTop = flow.height + 2 * GAP + 12;

  const contentWidth = Math.max(flow.width, shelf.width, aside.length ? 200 : 0);
  const width = Math.max(contentWidth + 2 * PADDING, group.kind === "root" ? 0 : sizeOf(group, true).width);
  const top = group.kind === "root" ? PADDING : HEADER_HEIGHT + PADDING;
  const whole = merge([
    shifted(flow, (width - flow.width) / 2, top),
    shifted(shelf, (width - shelf.width) / 2, top + shelfTop),
  ]);

  // Links without a route are plain curves; where they would clutter, only while an end is chosen.
  const drawn = new Set(shortcuts.length <= MOST_DRAWN_SHORTCUTS ? shortcuts : []);
  const hasRoute = new Set(routed);
  const loose = group.links.filter((link) => !hasRoute.has(link));
  return {
    width,
    height: top + (aside.length ? shelfTop + shelf.height : flow.height) + PADDING,
    corners: whole.corners,
    routes: [...whole.routes, ...loose.map((link) => ({ link, hidden: !drawn.has(link) }))],
    shelf: aside.length ? { x: PADDING, y: top + shelfTop - 24, width: width - 2 * PADDING } : null,
  };
}

function withinBudget(boxes, links) {
  const { levels } = flowOf(boxes.map((box) => box.item), links);
  const span = (link) => Math.max(1, Math.abs(levels.get(link.to) - levels.get(link.from)));
  const routed = new Set();
  let spent = 0;
  for (const link of links.toSorted((a, b) => span(a) - span(b))) {
    spent += span(link);
    if (spent > RANK_BUDGET) break;
    routed.add(link);
  }
  return {
    routed: links.filter((link) => routed.has(link)),
    shortcuts: links.filter((link) => !routed.has(link)),
  };
}

// The connected pieces, the largest first.
function components(boxes, links) {
  const pieceOf = new Map(boxes.map((box) => [box.item, { boxes: [box], links: [] }]));
  for (const link of links) {
    const [kept, joined] = [pieceOf.get(link.from), pieceOf.get(link.to)];
    if (kept === joined) continue;
    kept.boxes.push(...joined.boxes);
    for (const box of joined.boxes) pieceOf.set(box.item, kept);
  }
  for (const link of links) pieceOf.get(link.from).links.push(link);
  return [...new Set(pieceOf.values())].sort((a, b) => b.boxes.length - a.boxes.length);
}

function arrange({ boxes, links }) {
  if (boxes.length === 1) {
    const [{ item, width, height }] = boxes;
    return { width, height, corners: new Map([[item, { x: 0, y: 0 }]]), routes: [] };
  }
  const ids = new Map(boxes.map((box, index) => [box.item, `n${index}`]));
  // The more edges cross, the more height they need to be told apart.
  const extraLinks = links.length - boxes.length + 1;
  const ranksep = 28 + Math.min(48, 4 * extraLinks, (100 * extraLinks) / boxes.length);
  const drawing = new dagre.graphlib.Graph().setGraph({ nodesep: 18, edgesep: 12, ranksep });
  for (const { item, width, height } of boxes) drawing.setNode(ids.get(item), { width, height });
  for (const link of links) {
    const label = linkLabel(link);
    drawing.setEdge(ids.get(link.from), ids.get(link.to), {
      width: label ? textWidth(label, "small") + 6 : 1,
      height: label ? 14 : 1,
      labelpos: "c",
      weight: link.tensors.length ? 2 : 1,
    });
  }
  dagre.layout(drawing);

  const corners = new Map();
  for (const { item, width, height } of boxes) {
    const { x, y } = drawing.node(ids.get(item));
    corners.set(item, { x: x - width / 2, y: y - height / 2 });
  }
  const routes = links.map((link) => {
    const { points, x, y, width } = drawing.edge(ids.get(link.from), ids.get(link.to));
    return { link, bends: points.slice(1, -1), label: { x, y, width } };
  });
  return { width: drawing.graph().width, height: drawing.graph().height, corners, routes };
}

// Blocks in centred rows, about as wide as a screen is for their area.
function pack(blocks, leastWidth) {
  const area = blocks.reduce((sum, block) => sum + (block.width + GAP) * (block.height + GAP), 0);
  const limit = Math.max(leastWidth, 320, Math.sqrt(area * 2), ...blocks.map((block) => block.width));
  const rows = [];
  for (const block of blocks) {
    if (!rows.length || rows.at(-1).width + GAP + block.width > limit) {
      rows.push({ blocks: [], width: -GAP, height: 0 });
    }
    const row = rows.at(-1);
    row.blocks.push({ block, x: row.width + GAP });
    row.width += GAP + block.width;
    row.height = Math.max(row.height, block.height);
  }
  const width = Math.max(0, ...rows.map((row) => row.width));
  const placed = [];
  let y = 0;
  for (const row of rows) {
    for (const { block, x } of row.blocks) placed.push(shifted(block, x + (width - row.width) / 2, y));
    y += row.height + GAP;
  }
  return { width, height: Math.max(0, y - GAP), ...merge(placed) };
}

function shifted({ corners, routes }, dx, dy) {
  const move = (point) => ({ ...point, x: point.x + dx, y: point.y + dy });
  return {
    corners: new Map([...corners].map(([item, corner]) => [item, move(corner)])),
    routes: routes.map(({ link, bends, label }) => ({ link, bends: bends.map(move), label: move(label) })),
  };
}

function merge(blocks) {
  return {
    corners: new Map(blocks.flatMap((block) => [...block.corners])),
    routes: blocks.flatMap((block) => block.routes),
  };
}
