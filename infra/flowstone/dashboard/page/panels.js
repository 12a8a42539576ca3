// Each panel, from its data to its nodes.

import { bar, clip, counted, el, empty, number, pair, table } from "./dom.js";

const ROOMS = {
  requests: "Request patterns",
  structures: "Page structures",
  exceptions: "Exceptions",
  relations: "Data relations",
};
const TIME = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" };

export function crawls(rows, progress) {
  if (!rows.length) return empty("No crawls yet. Publish a seed above, or run flowstone crawl URL.");
  const headings = ["Site", "State", "Started", "Pages", "Assets", "Failed", "To go", "Pages/s", "Archive"];
  return table(headings, rows.map((row) => crawl(row.state === "running" ? { ...row, ...progress[row.crawl_id] } : row)));
}

function crawl(row) {
  const rate = row.finished > row.started && row.started ? row.pages / (row.finished - row.started) : row.rate;
  const state = row.verdict === "incomplete" ? row.verdict : row.state;
  const link = { href: `archives/${encodeURIComponent(row.crawl_id)}`, target: "_blank", rel: "noopener" };
  return [
    el("div", "", clip(row.title || row.url, "b"), clip(row.reason || `${row.url} · ${row.crawl_id}`, "small")),
    el("span", `pill ${state}`, state),
    row.started ? new Date(1000 * row.started).toLocaleString([], TIME) : "–",
    ...[row.pages, row.assets, row.failures, row.pending, rate].map((n) => (n == null ? "–" : number(n, 1))),
    row.archived ? Object.assign(el("a", "", "Open"), link) : "–",
  ];
}

function bars(rows) {
  const most = Math.max(1, ...rows.map((row) => row.count));
  return rows.map(({ label, count, note }) =>
    el("div", "", pair(clip(label), el("b", "", number(count))), note && clip(note, "small"), bar(count / most)));
}

export function lag(roles) {
  const rows = Object.entries(roles).map(([label, count]) => ({ label, count }));
  return rows.length ? bars(rows) : empty("Lag is known only while the broker runs.");
}

export function failures(rows) {
  const noted = ({ reason, count, stage, example }) => ({ label: reason, count, note: example ? `${stage} · ${example}` : stage });
  return rows.length ? bars(rows.map(noted)) : empty("Nothing has failed.");
}

export function tokens([sums]) {
  if (!sums?.before) return empty("No page has a digest yet.");
  const saved = sums.before - sums.after;
  return [
    el("p", "figure", number(saved)),
    bar(saved / sums.before),
    el("small", "", `${number((100 * saved) / sums.before)}% of ${number(sums.before)} tokens, in ${counted(sums.pages, "page")}`),
  ];
}

export function rooms(lessons, entities) {
  return Object.entries(ROOMS).map(([room, name]) => {
    const own = lessons.filter((row) => row.room === room);
    const named = room === "relations" ? entities : [];
    // An entity is usually a lesson too, and is listed and counted once.
    const listed = new Set(named.map((row) => `entity:${row.entity}:${row.value}`));
    const items = [...named.map(entity), ...own.filter((row) => !listed.has(row.subject)).map(lesson)];
    const total = Math.max(own[0]?.in_room ?? 0, named[0]?.total ?? 0);
    const list = items.length ? el("div", "scroll", ...items) : empty("Nothing learned yet.");
    return el("div", `room ${room}`, el("h3", "pair", name, el("span", "pill", number(total))), list);
  });
}

function item(heading, mark, note, detail) {
  return el("details", "lesson", el("summary", "", pair(clip(heading), mark), clip(note, "small")), el("code", "", detail));
}

function lesson(row) {
  const mark = row.state === "off" ? el("span", "pill off", "off") : el("small", "", row.score?.toFixed(2));
  const detail = [`${row.id} (${row.state})`, row.replaces && `replaces ${row.replaces}`, row.value];
  return item(row.subject, mark, `${row.site || "any site"} · ${counted(row.uses ?? 0, "use")}`, detail.filter(Boolean).join("\n"));
}

function entity(row) {
  const mark = el("small", "", counted(row.site_count, "site"));
  return item(row.value, mark, `${row.entity} · ${counted(row.pages, "page")}`, row.sites.join("\n"));
}

export const healedRows = ([sums]) => (sums?.total ? `${number(sums.healed)} of ${counted(sums.total, "row")}` : "");

export function repairs(rows) {
  if (!rows.length) return empty("No field has needed healing.");
  return table(["Site", "Field", "Found at", "Pages"], rows.map((row) => [
    clip(row.site, "small"),
    clip(`${row.rule}.${row.field}`),
    row.selector == null ? el("span", "pill bad", "lost") : clip(row.selector, "code"),
    number(row.pages),
  ]));
}
