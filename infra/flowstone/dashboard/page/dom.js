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

export function withData(node, data) {
  Object.assign(node.dataset, data);
  return node;
}

// `data` says what a click on it does.
export const button = (text, data, className = "plain") => withData(el("button", className, text), data);

// A row with a key stays the same node when rows come and go around it.
export function table(headings, rows, keys = []) {
  const line = (tag, cells) => el("tr", "", ...cells.map((cell) => el(tag, "", cell)));
  const keyed = (cells, at) => (keys[at] ? withData(line("td", cells), { key: keys[at] }) : line("td", cells));
  return el("table", "", line("th", headings), ...rows.map(keyed));
}

// Changes only what differs, so that a refresh takes no click, focus or selection.
function patchChildren(parent, wanted) {
  const idOf = (node) => `${node.nodeName} ${node.dataset?.key ?? node.dataset?.action ?? ""}`;
  const spare = Map.groupBy([...parent.childNodes], idOf);
  const pairs = wanted.map((node) => [spare.get(idOf(node))?.shift(), node]);
  for (const left of spare.values()) for (const node of left) node.remove();
  pairs.forEach(([old, node], at) => {
    if (old) patch(old, node);
    if (parent.childNodes[at] !== (old ?? node)) parent.insertBefore(old ?? node, parent.childNodes[at] ?? null);
  });
}

function patch(old, node) {
  if (old.nodeType === Node.TEXT_NODE) return void (old.data !== node.data && (old.data = node.data));
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    const value = node.getAttribute(name);
    if (name === "open" || old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = node.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  patchChildren(old, [...node.childNodes]);
}

export function show(id, ...nodes) {
  const wanted = nodes.flat().filter((node) => node != null);
  patchChildren(document.getElementById(id), wanted.map((node) => (node instanceof Node ? node : new Text(node))));
}
