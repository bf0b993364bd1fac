"use strict";
// Whatever comes from the model goes in through textContent, so it stays text.
const PAGE = 100, COLUMN = 140, ROW = 58, WIDTH = 128, HEIGHT = 36, MOST_NAMED = 200;
const data = JSON.parse(document.getElementById("data").textContent);
const docs = new Map(data.docs);
const [search, ruleChoice, count, list, more] =
  ["search", "rule", "count", "list", "more"].map((id) => document.getElementById(id));

const side = ([layout, nodes, values]) => ({ layout: data.layouts[layout], nodes, values });
const steps = data.steps.map(([rule, exactness, note, before, after], index) => (
  { number: index + 1, rule, exactness, note, before: side(before), after: side(after) }
));

function add(parent, tag, words, className) {
  const child = parent.appendChild(document.createElement(tag));
  if (words) child.textContent = words;
  if (className) child.className = className;
  return child;
}

function addShape(parent, tag, attributes, words) {
  const child = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, content] of Object.entries(attributes)) child.setAttribute(name, content);
  if (words) child.textContent = words;
  return child;
}

// Exporters put the telling part of a name last.
const tail = (words, most) => (words.length > most ? "\u2026" + words.slice(1 - most) : words);
const centre = ([column, row]) => [(column + 0.5) * COLUMN, (row + 0.5) * ROW];

function drawEdge(svg, route) {
  const points = route.map(centre);
  let [x, y] = points[0];
  let path = `M${x},${y}v${HEIGHT / 2}`;
  points.slice(1).forEach(([nextX, nextY], index) => {
    const middle = (y + nextY) / 2;
    path += `C${x},${middle} ${nextX},${middle - 6} ${nextX},${nextY - HEIGHT / 2}`;
    if (index < points.length - 2) path += `v${HEIGHT}`;
    [x, y] = [nextX, nextY];
  });
  addShape(svg, "path", { d: path });
  addShape(svg, "path", { d: `M${x},${y - HEIGHT / 2}l-3,-5h6z`, class: "tip" });
}

function drawBox(svg, place, op, name) {
  const [x, y] = centre(place);
  const box = addShape(svg, "g", { class: op === null ? "value" : "node" });
  addShape(box, "title", {}, op === null ? name : `${op} ${name}`);
  addShape(box, "rect", {
    x: x - WIDTH / 2, y: y - HEIGHT / 2, width: WIDTH, height: HEIGHT, rx: op === null ? 18 : 4,
  });
  if (op !== null) addShape(box, "text", { x, y: y - 2 }, tail(op, 17));
  addShape(box, "text", { x, y: y + (op === null ? 3 : 12), class: "name" }, tail(name, 20));
}

function drawSide(parent, title, { layout, nodes, values }) {
  const figure = add(parent, "figure", "", title.toLowerCase());
  add(figure, "figcaption", title);
  if (!nodes.length) {
    add(figure, "p", title === "After" ? "No node: a constant or an earlier value serves."
      : "No node is removed.", "dim");
    return;
  }
  const places = [...layout.boxes, ...layout.edges.flat()];
  const extent = (axis) => Math.max(...places.map((place) => place[axis])) + 1;
  const svg = addShape(figure, "svg", { width: extent(0) * COLUMN, height: extent(1) * ROW });
  layout.edges.forEach((route) => drawEdge(svg, route));
  const drawn = layout.boxes.length - values.length;
  layout.boxes.forEach((place, index) => {
    drawBox(svg, place, ...(index < drawn ? nodes[index] : [null, values[index - drawn]]));
  });
  if (nodes.length > drawn) {
    add(figure, "p", `and ${nodes.length - drawn} more: ${opCounts(nodes.slice(drawn))}`, "dim");
  }
}

function opCounts(nodes) {
  const counts = new Map();
  for (const [op] of nodes) counts.set(op, (counts.get(op) || 0) + 1);
  return [...counts].map(([op, n]) => (n > 1 ? `${n} ${op}` : op)).join(", ") || "no node";
}

function addStep(step) {
  const row = add(list, "details", "", "step"), summary = add(row, "summary");
  const { before, after } = step, hasNodes = before.nodes.length + after.nodes.length > 0;
  add(summary, "span", String(step.number), "dim");
  add(summary, "b", step.rule);
  add(summary, "span", step.exactness, step.exactness);
  if (hasNodes) add(summary, "span", `${opCounts(before.nodes)} \u2192 ${opCounts(after.nodes)}`);
  const subject = hasNodes ? (before.nodes[0] || after.nodes[0])[1] : step.note;
  add(summary, "span", subject.slice(0, MOST_NAMED), "dim");
  row.addEventListener("toggle", () => {
    if (docs.get(step.rule)) add(row, "p", docs.get(step.rule), "dim");
    if (step.note) add(row, "p", step.note);
    if (!hasNodes) return;
    const sides = add(row, "div", "", "sides");
    drawSide(sides, "Before", before);
    drawSide(sides, "After", after);
  }, { once: true });
}

function haystack(step) {
  step.words ??= [
    step.rule, step.exactness, step.note,
    ...[step.before, step.after].map((each) => `${each.nodes.join(" ")} ${each.values.join(" ")}`),
  ].join(" ").toLowerCase();
  return step.words;
}

let found = steps;

function showMore() {
  const shown = list.childElementCount;
  found.slice(shown, shown + PAGE).forEach(addStep);
  more.hidden = list.childElementCount >= found.length;
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  found = steps.filter((step) => (!ruleChoice.value || step.rule === ruleChoice.value)
    && words.every((word) => haystack(step).includes(word)));
  count.textContent = `${found.length} of ${steps.length} steps`;
  list.replaceChildren();
  showMore();
}

const uses = new Map();
for (const { rule } of steps) uses.set(rule, (uses.get(rule) || 0) + 1);
for (const [rule, times] of [...uses].sort((a, b) => b[1] - a[1])) {
  add(ruleChoice, "option", `${rule} (${times})`).value = rule;
}
search.addEventListener("input", filter);
ruleChoice.addEventListener("change", filter);
more.addEventListener("click", showMore);
filter();
