// Keeps the page current, and carries out what is clicked.

import * as crawl from "./crawl.js";
import { el, show } from "./dom.js";
import { graph } from "./graph.js";
import * as panels from "./panels.js";

const PAUSE = 1500;
const state = { tables: null, live: null, crawl: null };
const errors = {};
let view = null; // on a crawl's page: its id, and what is asked of it
let chart = null;
let isPressed = false;

const byId = (id) => document.getElementById(id);
const pathOf = ({ id }) => `api/crawls/${encodeURIComponent(id)}`;

async function ask(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The dashboard has stopped. Run flowstone dashboard again.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function say(id, className, text) {
  byId(id).className = className;
  show(id, text || null);
}

function draw() {
  if (isPressed) return; // Nothing moves between the press and the click.
  const { tables, live } = state;
  const idle = live?.stalled && (live.down ? `${live.down} This is what the tables hold.` : "No worker is running. Start them with flowstone up.");
  const own = view ? [errors.crawl] : [errors.tables, ...(tables?.problems ?? [])];
  show("notices", [...new Set([errors.live, idle, ...own].filter(Boolean))].map((text) => el("p", "", text)));
  if (errors.live) say("broker", "pill bad", "Disconnected");
  else if (live) say("broker", idle ? "pill warn" : "pill good", live.down ? "Broker down" : idle ? "No workers" : "Live");
  const now = errors.live ? { ...live, stalled: true } : live;
  byId("overview").hidden = !!view;
  byId("crawl").hidden = !view || !state.crawl;
  if (view && state.crawl) {
    show("summary", crawl.summary(panels.current(state.crawl.crawl, now)));
    show("lists", crawl.tabs(state.crawl));
    show("rows", crawl.rows(state.crawl, view.search));
    show("paging", crawl.paging(state.crawl));
    show("chart", chart && crawl.history(chart));
  }
  if (live) show("lag", panels.lag(live.lag));
  if (live) show("schedules", panels.schedules(live.schedules));
  if (!tables) return;
  const read = (name, panel) => (tables.unread.includes(name) ? el("p", "empty", "This cannot be read.") : panel(tables[name]));
  show("crawls", panels.crawls(tables.crawls.map((row) => panels.current(row, now))));
  show("failures", read("failures", panels.failures));
  show("tokens", read("tokens", panels.tokens));
  show("rooms", read("lessons", (lessons) => panels.rooms(lessons, tables.entities)));
  show("graph", graph(tables.lessons, tables.entities));
  show("healed-rows", panels.healedRows(tables.records));
  show("repairs", read("repairs", panels.repairs));
}

async function load(name) {
  const asked = view;
  if (name === "crawl" ? !view : name === "tables" && view) return;
  const { list, search, page } = view ?? {};
  const path = name === "crawl" ? `${pathOf(view)}?${new URLSearchParams({ list, search, page })}` : `api/${name}`;
  const [found, error] = await ask(path).then((answer) => [answer, null], ({ message }) => [state[name], message]);
  if (name === "crawl" && asked !== view) return; // A newer question is on its way.
  [state[name], errors[name]] = [found, error];
  draw();
}

// Each is asked for apart, so that a silent broker does not hold up the tables.
async function poll(name) {
  if (!document.hidden || !state[name]) await load(name);
  setTimeout(poll, PAUSE, name);
}

function turnTo(changes) {
  view = { ...view, page: 0, ...changes };
  load("crawl");
}

function route() {
  const [, id] = location.hash.match(/^#\/crawl\/([\w-]+)$/) ?? [];
  view = id ? { id, list: "failures", search: "", page: 0 } : null;
  state.crawl = chart = errors.crawl = null;
  byId("search").value = "";
  say("outcome", "", "");
  draw();
}

const QUESTIONS = {
  cancel: "Cancel this crawl? It cannot be resumed.",
  delete: "Delete this crawl, with its rows, archive and bodies? That cannot be undone.",
};

const ACTIONS = {
  list: ({ list }) => turnTo({ list }),
  page: ({ by }) => turnTo({ page: view.page + Number(by) }),
  async history({ action, ...which }) {
    chart = { ...which, points: await ask(`${pathOf(view)}/history?${new URLSearchParams({ ...which, key: which.record })}`) };
    isPressed = false;
    draw();
    byId("chart").scrollIntoView({ block: "nearest" });
  },
  async unschedule({ schedule }) {
    await ask(`api/schedules/${schedule}/remove`, { method: "POST" });
    say("answer", "good", "The schedule has ended. Its snapshots stay.");
  },
  async command({ command }) {
    if (command in QUESTIONS && !confirm(QUESTIONS[command])) return;
    say("outcome", "", "Working…");
    await ask(`${pathOf(view)}/${command}`, { method: "POST" });
    if (command === "delete") location.hash = "";
    else say("outcome", "good", command === "replay" ? "The replay has started. Its rows appear when it ends." : "Done.");
    await load("crawl");
  },
};

addEventListener("click", async ({ target }) => {
  const data = target.closest("[data-action]")?.dataset;
  try {
    await ACTIONS[data?.action]?.({ ...data });
  } catch (error) {
    say(view ? "outcome" : "answer", "bad", error.message);
  }
});
addEventListener("pointerdown", () => (isPressed = true));
for (const type of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(type, () => (isPressed = false));
addEventListener("hashchange", () => {
  route();
  load(view ? "crawl" : "tables");
});
byId("search").addEventListener("input", ({ target }) => turnTo({ search: target.value }));
byId("seed").addEventListener("input", () => say("answer", "", ""));
byId("seed").addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const button = form.querySelector("button");
  button.disabled = true;
  try {
    const { crawl_id } = await ask("api/seeds", {
      method: "POST",
      body: JSON.stringify(Object.fromEntries(new FormData(form))),
    });
    say("answer", "good", `Published crawl ${crawl_id}. It is listed once a worker takes it.`);
    form.elements.url.value = "";
  } catch (error) {
    say("answer", "bad", error.message);
  }
  button.disabled = false;
});

route();
Object.keys(state).forEach(poll);
