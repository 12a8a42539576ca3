// Keeps the page current, and sends the form.

import { el, show } from "./dom.js";
import { graph } from "./graph.js";
import * as panels from "./panels.js";

const PAUSE = 1500;
const state = { tables: null, live: null };
const errors = {};

async function ask(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The dashboard has stopped. Run flowstone dashboard again.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function say(id, className, text) {
  Object.assign(document.getElementById(id), { className, textContent: text });
}

function draw() {
  const { tables, live } = state;
  const down = live?.down && `${live.down} This is what the tables hold.`;
  const notices = new Set([errors.tables, errors.live, down, ...(tables?.problems ?? [])].filter(Boolean));
  show("notices", (texts) => texts.map((text) => el("p", "", text)), [...notices]);
  if (errors.live) say("broker", "pill bad", "Disconnected");
  else if (live) say("broker", down ? "pill warn" : "pill good", down ? "Broker down" : "Live");
  if (live) show("lag", panels.lag, live.lag);
  if (!tables) return;
  show("crawls", panels.crawls, tables.crawls, live?.progress ?? {});
  show("failures", panels.failures, tables.failures);
  show("tokens", panels.tokens, tables.tokens);
  show("rooms", panels.rooms, tables.lessons, tables.entities);
  show("graph", graph, tables.lessons, tables.entities);
  show("healed-rows", panels.healedRows, tables.records);
  show("repairs", panels.repairs, tables.repairs);
}

// The two are asked for apart, so that a silent broker does not hold up the tables.
async function poll(name) {
  try {
    if (!document.hidden || !state[name]) state[name] = await ask(`api/${name}`);
    errors[name] = null;
  } catch (error) {
    errors[name] = error.message;
  }
  setTimeout(poll, PAUSE, name);
  draw();
}

document.getElementById("seed").addEventListener("submit", async (event) => {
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

Object.keys(state).forEach(poll);
