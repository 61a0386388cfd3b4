// What is written on items and links, and how much room that takes.
/* exported HEADER_HEIGHT, plural, titleOf, subtitleOf, roleOf, badgesOf, linkLabel, sizeOf, textWidth */
"use strict";

const HEADER_HEIGHT = 30;
const LONGEST_LABEL = 34;
// The same sizes as in the style sheet.
const FONTS = {
  title: "600 12px system-ui, sans-serif",
  small: "10px system-ui, sans-serif",
};
const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, font) {
  ruler.font = FONTS[font];
  return Math.ceil(ruler.measureText(text).width);
}

function plural(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function shortened(text, most = LONGEST_LABEL) {
  return text.length <= most ? text : `${text.slice(0, most / 2 - 1)}…${text.slice(-most / 2)}`;
}

function titleOf(item) {
  if (item.kind === "part") return `${shortened(item.first, 24)} … ${shortened(item.last, 24)}`;
  return shortened(item.label.replace(/^__inference_+/, ""), item.children ? 48 : LONGEST_LABEL);
}

function subtitleOf(item) {
  if (item.kind === "port") return "";
  if (item.kind === "node") return item.node.op === "Const" ? "" : shortened(item.node.op);
  return plural(item.size, "node");
}

function roleOf(item) {
  if (item.kind !== "node") return item.kind === "port" ? "port" : `group ${item.kind}`;
  const op = item.node.op;
  if (op === "Const") return "node constant";
  if (/^(Placeholder|IteratorGetNext|argument$)/.test(op)) return "node input";
  if (/^(Variable|VariableV2|VarHandleOp)$/.test(op)) return "node variable";
  return "node op";
}

// Each is `[class, text]`. They carry a sign, so that colour is never the only cue.
function badgesOf(item) {
  const signs = { errors: "✕", warnings: "!", added: "+", removed: "−", changed: "~" };
  return Object.entries(signs)
    .filter(([total]) => item[total])
    .map(([total, sign]) => [total, item.children ? `${sign} ${item[total]}` : sign]);
}

function linkLabel(link) {
  if (link.tensors.size > 1) return plural(link.tensors.size, "tensor");
  const [type] = link.tensors.values();
  return shortened(type ?? "");
}

function sizeOf(item, isOpen) {
  const [title, subtitle] = [titleOf(item), subtitleOf(item)];
  if (!subtitle) return { width: textWidth(title, "small") + 20, height: 22 };
  const [titleWidth, subtitleWidth] = [textWidth(title, "title"), textWidth(subtitle, "small")];
  if (isOpen) return { width: titleWidth + subtitleWidth + 60, height: HEADER_HEIGHT };
  const margins = item.children ? 52 : 28;
  return { width: Math.max(titleWidth, subtitleWidth, 36) + margins, height: item.children ? 46 : 40 };
}
