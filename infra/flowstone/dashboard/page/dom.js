// Every node is made here. A string only ever becomes a text node or a tooltip.

export function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child != null));
  return node;
}

export function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const number = (value, digits = 0) => value.toLocaleString("en", { maximumFractionDigits: digits });
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const empty = (text) => el("p", "empty", text);
export const pair = (left, right) => el("div", "pair", left, right);
export const clip = (text, tag = "span") => Object.assign(el(tag, "clip", text), { title: text ?? "" });

export function bar(share) {
  const filled = el("div");
  filled.style.width = `${100 * share}%`;
  return el("div", "bar", filled);
}

export function table(headings, rows) {
  const line = (tag, cells) => el("tr", "", ...cells.map((cell) => el(tag, "", cell)));
  return el("table", "", line("th", headings), ...rows.map((cells) => line("td", cells)));
}

const drawn = new Map();

// Draws only when the data changed, so that a selection or an open lesson outlasts a refresh.
export function show(id, draw, ...data) {
  const key = JSON.stringify(data);
  if (drawn.get(id) === key) return;
  drawn.set(id, key);
  document.getElementById(id).replaceChildren(...[draw(...data)].flat());
}
