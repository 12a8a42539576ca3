// Presses a page's controls, and learns its widgets: the states of each, and which control leads where.
//
// A state is known by what a reader sees in it: `diff` holds the units that show or hide, against the first state.

const MAX_STATES = 50, MAX_PRESSES = 2000, MAX_OPTIONS = 300, MAX_NEIGHBOURS = 8, TRIES_OF_A_KIND = 3;
const MAX_LABEL = 6; // words: a control that changes only its own label shows nothing

const widgets = [], controls = new Set(), idle = new Set(), useless = new Map(), limits = new Set();
let deadline = 0, wide = null, phone = null; // the last two say how the page first was at that width

const kindOf = ({ live, parent }) =>
  [live, parent.live].map((each) => `${each.localName}.${each.getAttribute("class")}`.replace(/\d+/g, "")).join();
const isShown = (part) => lineOf(part).every((each) => each.isThere) && sight()(part.live);
const keyOf = (diff) => [...diff].map((unit) => unit.id).sort().join();
const isNative = ({ live }) => live.localName === "summary" || !!inputOf(live);
const commonTo = (members) => lineOf(members[0]).find((outer) => members.every((part) => holds(outer, part)));

function isSpent() {
  if (presses >= MAX_PRESSES) limits.add(`it has more controls than ${MAX_PRESSES} presses could try`);
  else if (performance.now() > deadline) limits.add("the time to try its controls ran out");
  else return false;
  return true;
}

function newWidget(home) {
  const at = { diff: new Set(), key: "", facts: new Map(), shown: new Set() };
  const widget = { states: [at], at, home, units: new Set(), moves: new Map(), isOfPhones: !!phone };
  widgets.push(widget);
  return widget;
}

// The state that a control leads to from wherever it was not tried, if there is one.
function usualTarget(moves) {
  const targets = [...moves.values()];
  return targets.find((to) => targets.filter((each) => each === to).length > 1
    && [...moves].every(([from, each]) => each === to || from === to));
}
const targetOf = (moves, from) => moves.get(from) ?? usualTarget(moves);

// The widget that a new control belongs to, if any. `flipped` loses what another widget did by closing meanwhile.
function ownerOf(control, flipped) {
  const live = widgets.filter((widget) => !widget.isFlat && !widget.hover && !!widget.native === isNative(control));
  const touched = live.filter((widget) => !flipped.isDisjointFrom(widget.units)).reverse();
  const known = touched.find(({ at, states }) => states.some(({ key }) => key === keyOf(at.diff.symmetricDifference(flipped))));
  if (known) return known;
  for (const widget of widgets) {
    if (widget.isFlat || !widget.at.diff.size || widget.at.diff.size === flipped.size || !widget.at.diff.isSubsetOf(flipped)) continue;
    for (const unit of widget.at.diff) flipped.delete(unit);
    widget.at = widget.states[0];
  }
  const { name, type } = inputOf(control.live) ?? {};
  if (isNative(control)) return type === "radio" && live.find((widget) => inputOf(widget.native.live)?.name === name);
  const area = commonTo([control, ...flipped]);
  return touched.find((widget) => {
    const own = [...widget.moves.keys()];
    const replacesMost = widget.at.shown.intersection(flipped).size > widget.at.shown.size / 2;
    return replacesMost || (!flipped.isDisjointFrom(widget.units) && own.some((each) => holds(area, each)) && own.some(isShown));
  }) ?? live.find(({ moves }) => [...moves].some(([other, each]) => // as with the buttons of a filter
    other.parent === control.parent && each.get(usualTarget(each)) === usualTarget(each) && usualTarget(each)));
}

function record(widget, control, { flipped, facts }) {
  const from = widget.at, diff = from.diff.symmetricDifference(flipped), key = keyOf(diff);
  let to = widget.states.find((state) => state.key === key);
  const isNew = !to;
  if (isNew) {
    to = { diff, key, facts: new Map(from.facts), shown: diff.intersection(seen), control };
    to.floats = [...to.shown].slice(0, MAX_NEIGHBOURS).some(floats);
    // What an earlier press made and left hidden is part of this state too.
    const boxes = new Set([...to.shown].flatMap((unit) => [...lineOf(unit.parent)]));
    const left = [...boxes].flatMap(({ kids }) => kids.filter((kid) => kid.isThere !== kid.isBase && holdsAny(kid, to.shown)));
    for (const fact of [...facts, ...left.map((kid) => [kid, THERE, true])]) to.facts.set(`${fact[0].id} ${fact[1]}`, fact);
    widget.states.push(to);
  }
  for (const unit of flipped) widget.units.add(unit);
  widget.at = to;
  if (control) {
    if (!control.widget) widget.moves.set(control, new Map());
    control.widget = widget;
    // The same look may hide two states of a script, and a reader meets the first.
    if (!widget.moves.get(control).has(from)) widget.moves.get(control).set(from, to);
    idle.delete(control);
  }
  return isNew;
}
const holdsAny = (part, units) => units.has(part) || part.kids.some((kid) => holdsAny(kid, units));

// For a change that was no press's to record, such as a menu that closed a while later.
function follow(flipped) {
  for (const widget of flipped.size ? widgets : []) {
    const moved = flipped.intersection(widget.units), diff = widget.at.diff.symmetricDifference(moved);
    const distance = (state) => state.diff.symmetricDifference(diff).size;
    const nearest = widget.states.reduce((best, state) => (distance(state) < distance(best) ? state : best), widget.at);
    if (distance(nearest) * 3 <= moved.size) widget.at = nearest;
  }
}

// Null if nothing came of it that a widget could show.
async function press(control, home) {
  if (control.live.matches(":disabled,[aria-disabled=true]")) return null;
  const result = await act(control.live, click), { flipped, facts } = result;
  const tips = [...flipped].filter((unit) => unit.parent.live.closest("[role=tooltip]"));
  if (tips.length < flipped.size) for (const tip of tips) flipped.delete(tip); // they come and go with the focus
  const isOwn = (unit) => holds(control, unit), isMade = (unit) => lineOf(unit).some((part) => !part.isBase);
  // Such as "Copied", or the error that a refused request ends in.
  const isAnswer = result.hasActed || (result.isRefused && [...flipped].some((unit) => seen.has(unit) && isMade(unit)));
  const hidden = [...flipped].filter((unit) => !seen.has(unit)).length, isSwap = hidden > 0 && hidden < flipped.size;
  const isOtherPage = result.isPushed && isRoute(result.address) && (isRouteLink(control.live) ? isSwap : hidden > seen.size / 2);
  if (isOtherPage) await act(document.body, () => history.back());
  // A slide deck turns the page, and then notes that in the address.
  if (!result.form && (isOtherPage || (result.url && !(result.isRoute && (flipped.size || control.widget))))) control.url = result.url ?? result.address;
  const isTrivial = [...flipped].every(isOwn) && [...flipped].flatMap((unit) => wordsOf(unit.mark)).length <= MAX_LABEL && control.live.children.length < 2;
  if (control.url || isAnswer || !flipped.size || isTrivial) {
    control.anchor ??= result.anchor ?? anchorIn(result.address ?? "") ?? (result.top === 0 && !facts.length ? document.body : null);
    if (!isOtherPage) follow(flipped);
    if (control.widget && !flipped.size) record(control.widget, control, result);
    else if (facts.length && !control.url && !isAnswer && !isNative(control)) await act(control.live, click); // a theme, say
    return null;
  }
  const widget = control.widget || ownerOf(control, flipped) || newWidget(home);
  // A press in a menu may close the drawer that holds it, too.
  for (let outer = widget.home; outer; outer = outer.widget.home) {
    const { at, states } = outer.widget;
    if (at.shown.size && at.shown.isDisjointFrom(seen) && !at.shown.isDisjointFrom(flipped)) {
      for (const unit of at.diff.difference(widget.units)) flipped.delete(unit);
      outer.widget.at = states[0];
    }
  }
  if (widget.states.length === 1 && isNative(control)) widget.native = control;
  return { widget, isNew: record(widget, control, result), scopes: result.scopes };
}

// The controls to press, in turn, from one state to another. Null if no way is known.
function way({ moves }, from, goal) {
  const paths = new Map([[from, []]]);
  for (const [state, path] of paths) for (const [control, each] of moves) {
    const to = targetOf(each, state);
    if (to && !paths.has(to) && !control.hiddenIn?.has(state)) paths.set(to, [...path, control]);
  }
  return paths.get(goal);
}

async function goTo(widget, state) {
  if (widget.home && widget.home.widget.at !== widget.home.state) await goTo(widget.home.widget, widget.home.state);
  for (let left = 2 * widget.states.length; widget.at !== state && left > 0 && !isSpent(); left--) {
    const [control] = way(widget, widget.at, state) ?? [];
    if (!control) break;
    if (!isShown(control) || !(await press(control))) (control.hiddenIn ??= new Set()).add(widget.at);
  }
  return widget.at === state;
}

// Presses one control for as long as it brings something new.
async function operate(control, home) {
  for (let step; !isSpent() && (step = await press(control, home)); ) {
    const { widget, isNew, scopes } = step, state = widget.at;
    if (widget.states.length > MAX_STATES) {
      limits.add(`"${labelOf(control.live).slice(0, 40)}" still brought more after ${MAX_STATES} presses`);
      return void (widget.isFull = true);
    }
    if (isNew) await tryAll(scopes, { widget, state });
    if (widget.moves.get(control).has(widget.at) || !isShown(control)) return;
  }
}

// Learns the way back, and what each control does in the other states.
async function complete(widget) {
  const [first] = widget.states, area = commonTo([...widget.moves.keys()]);
  const around = lineOf(area).take(3).toArray().at(-1), box = commonTo([area, ...widget.units]);
  const near = [...idle].filter((each) => holds(around, each) && holds(box, each) && !widget.tried?.has(each));
  near.sort((a, b) => Math.abs(a.id - area.id) - Math.abs(b.id - area.id));
  for (const control of near.slice(0, MAX_NEIGHBOURS)) { // such as the first tab, or "Previous"
    (widget.tried ??= new Set()).add(control);
    await goTo(widget, widget.states.at(-1));
    if (widget.at !== first && isShown(control)) await operate(control, widget.home);
  }
  const isUntried = (state, [control, moves]) => !targetOf(moves, state) && !control.hiddenIn?.has(state);
  for (const given = new Set(); !widget.isFull && !isSpent(); ) {
    // The state at hand comes first, so that "Previous" is followed all the way back.
    const state = [widget.at, ...widget.states].find((each) => !given.has(each) && widget.moves.entries().some((move) => isUntried(each, move)) && way(widget, widget.at, each));
    if (!state || widget.states.length > MAX_STATES) break;
    if (!(await goTo(widget, state))) { given.add(state); continue; }
    const [control] = widget.moves.entries().find((move) => isUntried(state, move)) ?? [];
    if (control && isShown(control)) await press(control);
    if (control && !widget.moves.get(control).has(state)) (control.hiddenIn ??= new Set()).add(state);
  }
  if (await goTo(widget, first)) return;
  const escape = (target) => ["keydown", "keyup"].forEach((type) =>
    target.dispatchEvent(new KeyboardEvent(type, { key: "Escape", code: "Escape", keyCode: 27, which: 27, bubbles: true })));
  const inside = [...widget.at.shown][0]?.parent.live ?? document.body;
  for (const gesture of [
    () => escape(inside), () => document.querySelector(":modal")?.close(),
    () => click(document.elementFromPoint(2, innerHeight - 2) ?? document.body),
  ]) {
    const result = await act(document.body, gesture);
    follow(result.flipped);
    if (widget.at === first) return;
  }
  // "Load more" has no way back, and needs none.
  const wordsIn = (units) => new Set([...units].flatMap((unit) => wordsOf(unit.mark)));
  const lost = [...widget.units].filter((unit) => !seen.has(unit) && ![...widget.moves.keys()].some((each) => holds(each, unit)));
  const kept = wordsIn(widget.at.shown), gone = [...wordsIn(lost).difference(kept)].filter((word) => isNaN(word));
  widget.isFlat = gone.length <= 3 && lost.length <= widget.states.length && !widget.at.floats
    && lost.length < widget.at.shown.size;
}
const floats = (unit) => lineOf(unit.parent).some(({ live }) => live.isConnected && styleOf(live).position === "fixed");

async function tryHover(control, home) {
  const result = await act(control.live, enter);
  if ([...result.flipped].some((unit) => seen.has(unit))) {
    const widget = Object.assign(newWidget(home), { hover: control });
    record(widget, null, result);
    widget.at = widget.states[0];
    control.widget = widget;
  }
  await act(control.live, leave);
}

// A list whose choices lead to other pages, or show other parts of this one.
async function tryChoices(control, home) {
  const select = control.live, start = select.selectedIndex, form = select.form;
  const fields = form ? [...form.elements].filter((each) => !/^(submit|button|fieldset)$/.test(each.type)) : [];
  const isJump = form?.method === "get" && fields.length === 1 && select.name;
  const choose = (index) => act(select, () => {
    select.selectedIndex = index;
    for (const type of ["input", "change"]) select.dispatchEvent(new Event(type, { bubbles: true }));
  });
  const urls = new Map();
  let widget = null;
  for (const { index, value, disabled } of [...select.options].slice(0, MAX_OPTIONS)) {
    if (disabled || select.multiple || isSpent() || (index > TRIES_OF_A_KIND && !urls.size && !widget)) continue;
    if (index === start && !isJump) continue;
    const result = await choose(index), query = new URLSearchParams([[select.name, value]]);
    const url = result.url ?? (isJump && value && !result.flipped.size && new URL(`?${query}`, form.action).href);
    if (url) urls.set(index, url);
    else if (result.flipped.size && !result.isRefused && !urls.size && (widget?.states.length ?? 0) <= MAX_STATES) {
      widget ??= Object.assign(newWidget(home), { select: control });
      record(widget, null, result);
      (widget.at.options ??= []).push(index);
    }
  }
  if (widget) (await choose(start), (widget.at = widget.states[0]), (control.widget = widget));
  select.selectedIndex = start;
  if (urls.size) control.urls = urls;
}

// Whether some text beside it is out of view, so that it is worth a press whatever others of its kind did.
function hasHiddenNeighbour(control) {
  const near = [control, control.parent].flatMap((part) => part.parent?.kids.slice(part.parent.kids.indexOf(part)).slice(1, 4) ?? []);
  return control.live.ariaExpanded === "false"
    || near.some(({ live }) => !isText(live) && unitsIn(live).length && unitsIn(live).every((unit) => !seen.has(parts.get(unit))));
}

async function tryAll(scopes, home) {
  ask(document, "listeners");
  const found = scopes.filter(({ live }) => !isText(live) && live.isConnected).flatMap(({ live }) => controlsIn(live));
  const fresh = found.filter((control) => !controls.has(control)), kinds = Map.groupBy(fresh, kindOf), inputs = new Set();
  for (const control of fresh) controls.add(control);
  for (const control of fresh) {
    const kind = kindOf(control), element = control.live, input = inputOf(element), count = widgets.length;
    if (control.widget || mayChangeTheSite(element) || inputs.has(input) || isSpent()) continue;
    if (input) inputs.add(input);
    if (home && !(await goTo(home.widget, home.state))) { controls.delete(control); continue; }
    if ((useless.get(kind) >= TRIES_OF_A_KIND && !hasHiddenNeighbour(control)) || !isShown(control)) { idle.add(control); continue; }
    if (element.localName === "select") await tryChoices(control, home);
    else if (isRouteLink(element) || (!isPlainLink(element) && isControl(element, true))) await operate(control, home);
    if (!control.widget && !control.url && listens.hover.has(element)) await tryHover(control, home);
    const { widget } = control, isWithin = (each) => each && (each.widget === widget || isWithin(each.widget.home));
    if (widget?.moves.size && !isWithin(home)) await complete(widget);
    // One that only hides, in every code block, is an ornament.
    const isOrnament = widgets.length > count && !element.hasAttribute("aria-expanded") && !widget?.native
      && kinds.get(kind)?.length > TRIES_OF_A_KIND && widget?.moves.size === 1 && widget.states.length === 2
      && !widget.states[1].shown.size;
    if (isOrnament) (widgets.splice(widgets.indexOf(widget), 1), (control.widget = null));
    const isUseful = control.widget || (control.url && !isRouteLink(element)) || control.urls || control.anchor;
    useless.set(kind, isUseful ? 0 : (useless.get(kind) ?? 0) + 1);
    if (!isUseful) idle.add(control);
  }
  if (home) await goTo(home.widget, home.state);
}

async function explore(milliseconds) {
  deadline = performance.now() + milliseconds;
  await scrollBack();
  removeWalls(rootsOf(document));
  startPressing();
  await quiet();
  review(true);
  wide = { hash: location.hash, title: document.title, atFirst: new Set(seen) };
  await tryAll([parts.get(document.body)], null);
}

// Call it once the window is narrow. What scripts then do by themselves is one more state.
async function exploreNarrow() {
  await quiet(2);
  const { facts: changes } = review(true), moved = changes.filter(([part, key, isThere]) => key === THERE && !isThere);
  const gone = new Set(moved.map(([part]) => part)), all = [...wide.atFirst];
  // A page that scripts build anew for a phone would be stored twice, and its controls tried twice.
  const isRebuilt = all.filter((unit) => lineOf(unit).some((part) => gone.has(part))).length > all.length / 2;
  phone = { facts: isRebuilt ? [] : changes, atFirst: isRebuilt ? wide.atFirst : new Set(seen), isRebuilt };
  if (!isRebuilt) await tryAll([parts.get(document.body)], null);
  if (location.hash !== wide.hash) location.hash = wide.hash;
  await quiet();
}
