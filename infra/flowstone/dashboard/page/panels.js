// Each panel, from its data to its nodes.

import { bar, button, clip, counted, el, empty, number, pair, table, withData } from "./dom.js";

const ROOMS = {
  requests: "Request patterns",
  structures: "Page structures",
  exceptions: "Exceptions",
  relations: "Data relations",
};
const UNITS = [[86400, "day"], [3600, "hour"], [60, "minute"], [1, "second"]];
const TIME = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" };

export const when = (seconds) => (seconds ? new Date(1000 * seconds).toLocaleString([], TIME) : "–");
export const pill = (row, state = row.verdict === "incomplete" ? row.verdict : row.state) => el("span", `pill ${state}`, state);
export const archive = (row, text) => Object.assign(el("a", "", text), { href: `archives/${encodeURIComponent(row.crawl_id)}`, target: "_blank", rel: "noopener" });
const pageOf = (id, ...children) => Object.assign(el("a", "quiet", ...children), { href: `#/crawl/${encodeURIComponent(id)}` });

// A crawl runs only while it has workers.
export function current(row, live) {
  if (!["running", "packing"].includes(row.state)) return row;
  return live?.stalled ? { ...row, state: "stalled" } : { ...row, ...live?.progress?.[row.crawl_id] };
}

export function crawls(rows) {
  if (!rows.length) return empty("No crawls yet. Publish a seed above, or run flowstone crawl URL.");
  const headings = ["Site", "State", "Started", "Pages", "Assets", "Failed", "To go", "Pages/s", "Archive"];
  return table(headings, rows.map(crawl), rows.map((row) => row.crawl_id));
}

function crawl(row) {
  const rate = row.finished > row.started && row.started ? row.pages / (row.finished - row.started) : row.rate;
  return [
    pageOf(row.crawl_id, clip(row.title || row.url, "b"), clip(row.reason || `${row.url} · ${row.crawl_id}`, "small")),
    pill(row),
    when(row.started),
    ...[row.pages, row.assets, row.failures, row.pending, rate].map((n) => (n == null ? "–" : number(n, 1))),
    row.archived ? archive(row, "Open") : "–",
  ];
}

export function schedules(rows) {
  const [size, unit] = [0, 1].map((at) => (row) => UNITS.find(([each]) => row.every % each === 0)?.[at] ?? UNITS.at(-1)[at]);
  return rows.map((row) => withData(el("div", "pair", el("div", "wrap", clip(row.url, "b"),
    el("small", "", `Every ${counted(row.every / size(row), unit(row))}, next ${when(row.next_at)}. Keeps ${row.keep ?? "all"}.`)),
  button("End", { action: "unschedule", schedule: row.schedule_id })), { key: row.schedule_id }));
}

function bars(rows) {
  const most = Math.max(1, ...rows.map((row) => row.count));
  return rows.map(({ label, count, note, id }) =>
    el("div", "", pair(id ? pageOf(id, clip(label)) : clip(label), el("b", "", number(count))), note && clip(note, "small"), bar(count / most)));
}

export function lag(roles) {
  const rows = Object.entries(roles).map(([label, count]) => ({ label, count }));
  return rows.length ? bars(rows) : empty("Lag is known only while the broker runs.");
}

export function failures(rows) {
  const noted = ({ crawl_id, reason, count, stage, example }) => ({ id: crawl_id, label: reason, count, note: example ? `${stage} · ${example}` : stage });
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
  const detail = [`${row.id} (${row.state})`, row.replaces && `replaces ${row.replaces}`, row.meaning];
  return item(`${row.meaning[0].toUpperCase()}${row.meaning.slice(1)}.`, mark, `${row.site || "any site"} · ${counted(row.uses ?? 0, "use")}`, detail.filter(Boolean).join("\n"));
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
