// The page's state, and what the user and the editor can do to it.
/* global acquireVsCodeApi, buildGraph, nodeKey, pathTo, layOut, draw, highlight, createCamera, plural */
/* global nodeDetails, searchResults, problemList, changeList, problemsOf, changesOf */
"use strict";

const byId = (id) => document.getElementById(id);
const editor = typeof acquireVsCodeApi === "function" ? acquireVsCodeApi() : null;
const camera = createCamera(byId("viewport"), byId("canvas"), freeArea);

// State is kept by key, so that it outlives the model when the text is edited.
const opened = new Set();
// Groups that are open only to show the selection; they close again when it moves on.
let passing = new Set();
let selectedKey = null;
let panelContent = null;
let graph;
let scene;

function freeArea() {
  const whole = byId("viewport").getBoundingClientRect();
  const panel = byId("panel").getBoundingClientRect();
  if (byId("panel").hidden) return whole;
  const isBelow = panel.width > whole.width / 2;
  return isBelow
    ? { width: whole.width, height: panel.top - whole.top }
    : { width: panel.left - whole.left, height: whole.height };
}

function placeOf(key) {
  return [...(scene?.shown ?? [])].find(([item]) => item.key === key)?.[1];
}

// Draws again, with the item that has `anchorKey` staying where it is on the screen.
function redraw(anchorKey) {
  const before = anchorKey && placeOf(anchorKey);
  scene = draw(byId("canvas"), layOut(graph, graph.root, new Set([...opened, ...passing])));
  const after = before && placeOf(anchorKey);
  if (after) camera.hold(before, after);
  highlight(scene, graph.byKey.get(selectedKey));
}

function toggle(group) {
  for (const key of passing) opened.add(key);
  passing = new Set();
  if (!opened.delete(group.key)) opened.add(group.key);
  redraw(group.key);
  const place = scene.shown.get(group);
  place.element.focus({ preventScroll: true });
  if (opened.has(group.key)) camera.show(place);
  else highlight(scene, group);
}

function reveal(item) {
  selectedKey = item.key;
  if (!scene.shown.has(item) || item.children) {
    const path = [...pathTo(graph, item), ...(item.children ? [item] : [])];
    const anchor = path.findLast((group) => scene.shown.has(group));
    passing = new Set(path.map((group) => group.key));
    redraw(anchor?.key);
  }
  highlight(scene, item);
  if (scene.shown.has(item)) camera.show(scene.shown.get(item));
}

function selectedDetails() {
  const leaf = graph.byKey.get(selectedKey);
  return leaf && nodeDetails(graph, leaf, go);
}

// Shows an item that the user chose, here and in the text. A list stays, to go on from.
function go(item) {
  selectedKey = item.key;
  if (item.node && panelContent !== listedProblems && panelContent !== listedChanges) showPanel(selectedDetails);
  reveal(item);
  if (item.node && item.node.change !== "removed") {
    editor?.postMessage({ type: "open", node: item.node.name, function: item.node.function ?? null });
  }
}

const listedProblems = () => problemList(graph, go);
const listedChanges = () => changeList(graph, go);
const listedMatches = () => searchResults(graph, byId("search").value, go);

function showPanel(content) {
  panelContent = content;
  const children = content?.();
  byId("panel").hidden = !children;
  byId("panel-content").replaceChildren(...(children ?? []).filter(Boolean));
}

function activate(target) {
  const item = scene.items.get(target.closest(".item"));
  if (item?.children) return toggle(item);
  showPanel(null);
  if (item) return go(item.target ?? item);
  selectedKey = null;
  highlight(scene, null);
}

function load(model) {
  graph = buildGraph(model);
  const [only, ...others] = graph.root.children;
  if (!scene && only?.children && !others.length) opened.add(only.key);
  redraw(selectedKey);
  showPanel(panelContent);

  const present = model.nodes.filter((node) => node.change !== "removed" && node.function === undefined);
  document.title = model.title;
  byId("title").textContent = model.title;
  const functions = graph.functions.size ? `, ${plural(graph.functions.size, "function")}` : "";
  byId("size").textContent = plural(present.length, "node") + functions;
  byId("empty").hidden = model.nodes.length > 0;

  const problems = problemsOf(graph);
  const errors = problems.filter((problem) => problem.severity === "error").length;
  const counts = [[errors, "error"], [problems.length - errors, "warning"]].filter(([count]) => count);
  byId("problems").hidden = !problems.length;
  byId("problems").className = errors ? "chip error" : "chip warning";
  byId("problems").textContent = counts.map(([count, noun]) => plural(count, noun)).join(", ");
  byId("changes").hidden = model.against === null;
  byId("changes").textContent = plural(changesOf(graph).length, "change");
}

function closeAll() {
  opened.clear();
  passing = new Set();
  showPanel(null);
  redraw(null);
  camera.start(scene.bounds);
}

function switchTheme() {
  const isDark = getComputedStyle(document.body).colorScheme === "dark";
  document.body.dataset.theme = isDark ? "light" : "dark";
}

const BUTTONS = {
  problems: () => showPanel(panelContent === listedProblems ? null : listedProblems),
  changes: () => showPanel(panelContent === listedChanges ? null : listedChanges),
  "close-panel": () => showPanel(null),
  "close-all": closeAll,
  "zoom-in": () => camera.zoom(1.25),
  "zoom-out": () => camera.zoom(0.8),
  fit: () => camera.fit(scene.bounds),
  theme: switchTheme,
};
const KEYS = new Map([
  ["/", () => byId("search").select()],
  ["+", BUTTONS["zoom-in"]],
  ["=", BUTTONS["zoom-in"]],
  ["-", BUTTONS["zoom-out"]],
  ["f", BUTTONS.fit],
  ["ArrowLeft", () => camera.move(80, 0)],
  ["ArrowRight", () => camera.move(-80, 0)],
  ["ArrowUp", () => camera.move(0, 80)],
  ["ArrowDown", () => camera.move(0, -80)],
]);

for (const [id, action] of Object.entries(BUTTONS)) byId(id).addEventListener("click", action);
byId("viewport").addEventListener("click", (event) => activate(event.target));
byId("viewport").addEventListener("keyup", (event) => {
  const place = scene.shown.get(scene.items.get(event.target));
  if (event.key === "Tab" && place) camera.show(place);
});
byId("search").addEventListener("input", () => showPanel(byId("search").value.trim() ? listedMatches : null));
byId("search").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !byId("search").value.trim()) return;
  showPanel(listedMatches);
  byId("panel-content").querySelector("button")?.click();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    showPanel(null);
    byId("search").blur();
  }
  if (event.target === byId("search") || event.ctrlKey || event.metaKey || event.altKey) return;
  const isPress = (event.key === "Enter" || event.key === " ") && scene.items.has(event.target);
  if (!isPress && !KEYS.has(event.key)) return;
  event.preventDefault();
  if (isPress) activate(event.target);
  else KEYS.get(event.key)();
});

load(JSON.parse(byId("model").textContent));
camera.start(scene.bounds);

if (editor) {
  byId("theme").hidden = true;
  window.addEventListener("message", ({ data }) => {
    if (data.type === "model") load(JSON.parse(data.json));
    const leaf = data.type === "select" && graph.byKey.get(nodeKey(data.node, data.function));
    if (!leaf || leaf.key === selectedKey) return;
    reveal(leaf);
    if (panelContent === selectedDetails) showPanel(selectedDetails);
  });
  editor.postMessage({ type: "ready" });
}
