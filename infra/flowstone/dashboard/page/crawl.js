// The parts of a crawl's own page, from their data to their nodes.

import { button, clip, el, empty, number, svg, table, withData } from "./dom.js";
import { archive, pill, repairs, when } from "./panels.js";

const LISTS = { failures: "Failures", damaged: "Damaged pages", records: "Records", changes: "Changes", repairs: "Repairs" };
const COMMANDS = { running: ["pause", "cancel"], stalled: ["pause", "cancel"], paused: ["resume", "cancel", "delete"], packing: [] };
const [WIDTH, HEIGHT, LEFT, EDGE] = [640, 200, 64, 24];

const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value ?? null)).slice(0, 300);
const wrapped = (text, tag = "span") => el(tag, "wrap", text ?? "");

export function summary(row) {
  const counts = { Pages: row.pages, Assets: row.assets, Records: row.records, Failed: row.failures, "To go": row.pending };
  const command = (name) => button(name[0].toUpperCase() + name.slice(1), { action: "command", command: name, key: name });
  const ended = row.finished ? ` · ended ${when(row.finished)}` : "";
  return [
    el("h2", "pair", wrapped(row.url), pill(row, row.verdict ?? row.state)),
    el("small", "wrap", `${row.crawl_id} · started ${when(row.started)}${ended}`),
    el("p", "wrap", row.reason && `${row.reason[0].toUpperCase()}${row.reason.slice(1)}`),
    el("div", "counts", ...Object.entries(counts).filter(([, count]) => count != null)
      .map(([name, count]) => el("div", "", el("b", "", number(count)), el("small", "", name)))),
    el("div", "buttons", ...(COMMANDS[row.state] ?? ["replay", "delete"]).map(command), row.archived ? archive(row, "Open the archive") : null),
  ];
}

export const tabs = ({ counts, list }) => Object.entries(LISTS).map(([name, label]) =>
  Object.assign(button(`${label} ${number(counts[name])}`, { action: "list", list: name }), { ariaPressed: name === list }));

function fields(row) {
  const which = { action: "history", site: row.site, rule: row.rule, record: row.key ?? "", url: row.url, position: row.position };
  return el("div", "fields", ...Object.entries(row.values).map(([field, value]) => el("span", "wrap", el("small", "", `${field} `),
    Object.assign(button(shown(value), { ...which, field }, "value"), { title: `The history of ${field}` }))));
}

function difference({ kind, fields, values: [old, now] }) {
  if (!fields.length) return wrapped(kind === "record" ? shown(old ?? now) : shown((old ?? now)?.title ?? (old ?? now)?.markdown ?? ""));
  const told = fields.filter((name) => kind === "record" || !name.endsWith("sha256"));
  const lines = told.map((name) => el("div", "wrap", el("small", "", `${name} `), el("del", "", shown(old?.[name])), " → ", el("b", "", shown(now?.[name]))));
  return el("div", "", ...(lines.length ? lines : ["Its content"]));
}

const TABLES = {
  failures: [["URL", "Reason"], (row) => [el("div", "", wrapped(row.url ?? row.stage), row.referrer && wrapped(`from ${row.referrer}`, "small")), wrapped(row.reason)]],
  damaged: [["URL", "What is wrong"], (row) => [wrapped(row.url), wrapped(row.damage)]],
  records: [["Values", "From"], (row) => [fields(row), el("div", "", wrapped(row.rule + (row.healed ? " (healed)" : "")), wrapped(row.url, "small"))]],
  changes: [["What", "How"], (row) => [
    el("div", "", el("span", `pill ${row.change}`, `${row.kind} ${row.change}`), wrapped(row.kind === "record" ? `${row.rule} ${row.key ?? ""}` : ""), wrapped(row.url, "small")),
    difference(row),
  ]],
};

export function rows({ list, rows }, search) {
  if (!rows.length) return empty(search ? "No row has that." : "None.");
  return list === "repairs" ? repairs(rows) : withData(table(TABLES[list][0], rows.map(TABLES[list][1])), { key: list });
}

export function paging({ first, rows, total }) {
  const step = (text, by, isOn) => Object.assign(button(text, { action: "page", by }), { disabled: !isOn });
  if (total === rows.length) return [];
  return [step("Previous", -1, first > 0), el("small", "", `${number(first + 1)} to ${number(first + rows.length)} of ${number(total)}`), step("Next", 1, first + rows.length < total)];
}

// Numbers are drawn as steps, since a value holds until the next crawl. Each change is listed too.
export function history({ field, record, points }) {
  const turns = points.filter((point, at) => !at || point.value !== points[at - 1].value);
  const listed = table(["Since", "Value"], turns.map((point) => [when(point.at), wrapped(`${point.value ?? "null"}${point.healed ? " (healed)" : ""}`)]));
  const numbers = points.filter(({ value }) => value?.trim() && Number.isFinite(Number(value)));
  return [el("h2", "wrap", `History of ${field} `, el("small", "", record)), numbers.length > 1 ? line(field, numbers) : null, listed];
}

function line(field, points) {
  const values = points.map(({ value }) => Number(value)), [low, high] = [Math.min(...values), Math.max(...values)];
  const [start, end] = [points[0].at, points.at(-1).at];
  const x = (at) => LEFT + ((at - start) / (end - start || 1)) * (WIDTH - LEFT - EDGE);
  const y = (value) => HEIGHT - 2 * EDGE - (high > low ? (value - low) / (high - low) : 0.5) * (HEIGHT - 3 * EDGE);
  const label = (left, top, text, className) => svg("text", { x: left, y: top, class: `heading ${className}` }, text);
  const steps = points.map(({ at }, n) => (n ? `H${x(at)}V${y(values[n])}` : `M${x(at)} ${y(values[n])}`)).join("");
  return svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, class: "chart good", role: "img", "aria-label": `${field} over time` },
    ...[...new Set([low, high])].map((value) => label(LEFT - 10, y(value), number(value, 2), "end")),
    label(LEFT, HEIGHT - EDGE / 2, when(start), "start"), label(WIDTH - EDGE, HEIGHT - EDGE / 2, when(end), "end"),
    svg("path", { d: steps }),
    ...points.map(({ at, value }, n) => svg("circle", { cx: x(at), cy: y(values[n]), r: 3.5 }, svg("title", {}, `${value}, ${when(at)}`))));
}
