// The graph of links, in columns: an entity joins sites, a site has lessons, a lesson replaces another.

import { empty, svg } from "./dom.js";

const HEADINGS = ["Entity", "Site", "Lesson", "Replaces"];
const [MOST, WIDTH, GAP, HEIGHT, STEP, LETTERS] = [12, 140, 44, 22, 28, 20];

export function graph(lessons, entities) {
  const columns = HEADINGS.map(() => new Map());
  const edges = [];
  const node = (column, key, label, tone = "") => {
    if (!columns[column].has(key) && columns[column].size < MOST) columns[column].set(key, { label: label ?? "", tone });
    return columns[column].get(key);
  };
  for (const row of entities.filter((row) => row.site_count > 1).slice(0, MOST / 2)) {
    const from = node(0, `${row.entity} ${row.value}`, row.value, "relations");
    for (const site of row.sites) edges.push([from, node(1, site, site), "relations"]);
  }
  // A lesson with no site is about an entity, which has its own column.
  const chosen = lessons.filter((row) => row.site).sort((a, b) => !a.replaces - !b.replaces).slice(0, MOST);
  const sites = [...new Set([...columns[1].keys(), ...chosen.map((row) => row.site)])];
  for (const row of chosen.sort((a, b) => sites.indexOf(a.site) - sites.indexOf(b.site))) {
    const to = node(2, row.id, row.subject, row.room);
    edges.push([node(1, row.site, row.site), to, row.room]);
    if (row.replaces) edges.push([to, node(3, row.replaces, row.replaces), "replaces"]);
  }
  return edges.length ? draw(columns, edges) : empty("Links appear once a crawl has taught something.");
}

function draw(columns, edges) {
  const used = columns.map((nodes, n) => [HEADINGS[n], [...nodes.values()]]).filter(([, nodes]) => nodes.length);
  const height = STEP * Math.max(...columns.map((nodes) => nodes.size));
  const shapes = used.flatMap(([heading, nodes], n) => {
    const x = 1 + n * (WIDTH + GAP);
    nodes.forEach((node, row) => Object.assign(node, { x, y: 22 + ((row + 0.5) * height) / nodes.length }));
    return [svg("text", { class: "heading", x: x + WIDTH / 2, y: 8 }, heading), ...nodes.map(box)];
  });
  const lines = edges.filter(([from, to]) => from && to).map(([from, to, tone]) =>
    svg("path", { class: tone, d: `M${from.x + WIDTH} ${from.y}C${to.x - GAP / 2} ${from.y} ${to.x - GAP / 2} ${to.y} ${to.x} ${to.y}` }));
  const [width, whole] = [used.length, Math.max(used.length, 3)].map((count) => count * (WIDTH + GAP) - GAP + 2);
  return svg("svg", { viewBox: `${(width - whole) / 2} 0 ${whole} ${height + 24}`, "aria-label": "Graph of links" }, ...lines, ...shapes);
}

function box({ x, y, label, tone }) {
  const letters = [...label];
  const short = letters.length > LETTERS ? `${letters.slice(0, LETTERS - 1).join("")}…` : label;
  return svg("g", { class: tone },
    svg("title", {}, label),
    svg("rect", { x, y: y - HEIGHT / 2, width: WIDTH, height: HEIGHT, rx: 6 }),
    svg("text", { x: x + WIDTH / 2, y }, short));
}
