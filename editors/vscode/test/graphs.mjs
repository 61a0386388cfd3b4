// Small graphs for the tests, one node a line.
const FLOAT = "value { type: DT_FLOAT }";

export function placeholder(name) {
  const shape = 'attr { key: "shape" value { shape { dim { size: -1 } dim { size: 28 } } } }';
  return `node { name: "${name}" op: "Placeholder" attr { key: "dtype" ${FLOAT} } ${shape} }\n`;
}

export function op(type, name, ...inputs) {
  return `node { name: "${name}" op: "${type}" ${inputs.map((input) => `input: "${input}" `).join("")}attr { key: "T" ${FLOAT} } }\n`;
}

export function identity(name, input) {
  return op("Identity", name, input);
}

export const LAYERS = [
  placeholder("image"),
  identity("first/a", "image"),
  identity("first/b", "first/a"),
  identity("second/a", "first/b"),
  identity("second/b", "second/a"),
].join("");
