// Writes the widgets back as markup and CSS. The page's scripts are halted by now, and so are timers.
//
// A state is a checkbox or a radio button. Over each control lies a label for the state that it leads to.

const BASE_RULES = `[data-fs-control=static]{position:relative!important}
[data-fs-part=cover]{all:unset!important;position:absolute!important;inset:0!important;z-index:1!important;cursor:pointer!important}
[data-fs-part=state]{all:revert!important;position:fixed!important;top:0!important;left:0!important;opacity:0!important;pointer-events:none!important}
[data-fs-control]:has(>:focus-visible){outline:auto!important}
:where([data-fs-control] :is(a[href],[data-fs-control],summary)){position:relative;z-index:2}
[data-fs-part=close]{all:initial!important;position:fixed!important;top:.5em!important;right:.5em!important;z-index:2147483647!important;padding:0 .4em!important;border-radius:.3em!important;font:28px/1.3 sans-serif!important;color:#fff!important;background:#000c!important;cursor:pointer!important}
[data-fs-part=close]::before{content:"\\d7"}
[data-fs-part=choices]{display:inline-block;vertical-align:top;padding:.1em .5em;border:1px solid #888;border-radius:.3em}
[data-fs-part=choices] a{display:block;padding:.2em 0}`;
const GONE = important({ display: "none" }), DARK = "(prefers-color-scheme:dark)";
const HOLDS_NOTHING = "input,img,svg,svg *,canvas,video,area";

let narrow = "", baseRules = null, phoneRules = null;

const presenceIn = (state) => [...state.facts.values()].filter(([, key]) => key === THERE);
const nativeFact = ([part, key]) => key === ":checked" || (key === "open" && part.node.localName === "details");

function newElement(tag, role, attributes = {}) {
  const element = document.createElement(tag);
  element.dataset.fsPart = role;
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function boxOf(part) {
  if (isText(part.node) && !part.box) {
    part.node.replaceWith((part.box = document.createElementNS(part.node.parentNode.namespaceURI, part.node.parentNode.closest("svg") ? "tspan" : "span")));
    part.box.append(part.node);
  }
  return part.box ?? part.node;
}

// The elements that can hold what covers a control.
function hostsOf(control) {
  const element = control.node;
  if (!control.hosts && element.matches(HOLDS_NOTHING)) {
    const outer = element.closest("svg,picture") ?? element, parent = outer.parentElement;
    const isAlone = parent.children.length === 1 && parent !== document.body;
    control.hosts = [isAlone ? parent : parent.insertBefore(document.createElement("span"), outer)];
    if (!isAlone) (control.hosts[0].append(outer), (control.hosts[0].style.display = "inline-block"));
  }
  control.hosts ??= element.localName === "tr" ? [...element.cells] : [element];
  for (const host of control.hosts) host.dataset.fsControl ??= styleOf(host).position;
  return control.hosts;
}

function cover(control, tag, attributes) {
  return hostsOf(control).map((host) => host.appendChild(newElement(tag, "cover", attributes)));
}

// It is pressed through its cover now, and would only catch the click or the focus.
function disarm(element) {
  for (const link of [element, ...element.querySelectorAll("a[href^='#']")].filter((each) => each.matches("a[href]"))) {
    const { color, textDecorationLine } = styleOf(link);
    link.removeAttribute("href");
    if (styleOf(link).color !== color && /^rgb\(0, 0, 238|^rgb\(85, 26/.test(color)) Object.assign(link.style, { color: "LinkText", textDecorationLine });
  }
  element.removeAttribute("disabled");
  element.removeAttribute("aria-disabled");
  if (element.matches("button,[tabindex]")) element.tabIndex = -1;
  if (element.localName === "button") element.type = "button";
}

// Gives each state its condition, and the means to choose it.
function giveSwitches(widget) {
  const { states, native, select, hover } = widget, [first, ...others] = states;
  if (hover) {
    hover.node.dataset.fsControl ??= "hover";
    const near = [hover, commonTo([...others[0].shown].map((unit) => unit.parent))].map(({ node }) => selectorOf(node));
    Object.assign(others[0], { condition: `:has(:is(${near}):is(:hover,:focus-within))`, choose() {} });
    if (hover.node.tabIndex < 0) hover.node.tabIndex = 0;
  } else if (select) {
    const start = select.node.selectedIndex;
    for (const state of others) state.condition = `:has(${state.options.map((at) => `${selectorOf(select.node.options[at])}:checked`)})`;
    for (const state of states) state.choose = () => { select.node.selectedIndex = state === first ? start : state.options[0]; };
  } else if (native) {
    const box = (state) => inputOf(state.control.node) ?? state.control.node.parentElement, start = box(others[0]);
    const flag = start.localName === "details" ? "open" : "checked", wasOn = start[flag];
    const chosen = start.type === "radio" && [...document.getElementsByName(start.name)].find((each) => each.checked);
    for (const state of others) {
      const isOn = flag === "open" ? "[open]" : ":checked", isReversed = wasOn && start.type !== "radio";
      state.condition = `:has(${selectorOf(box(state))}${isReversed ? `:not(${isOn})` : isOn})`;
      state.choose = () => { box(state)[flag] = !isReversed; };
    }
    first.choose = () => { for (const state of others) box(state)[flag] = wasOn; if (chosen) chosen.checked = true; };
  } else {
    const name = `fs-${nameOf(others[0].control.node)}`, isPair = states.length === 2;
    states.forEach((state, at) => {
      state.id = isPair ? name : `${name}-${at}`;
      if (isPair && !at) return;
      const control = [...widget.moves].find(([, moves]) => usualTarget(moves) === state)?.[0] ?? state.control ?? others[0].control;
      const attributes = isPair ? { type: "checkbox" } : { type: "radio", name, ...(at ? {} : { checked: "" }) };
      state.input = newElement("input", "state", { id: state.id, ...attributes, "aria-label": labelOf(control.node).slice(0, 80) });
      hostsOf(control)[0].append(state.input);
      Object.assign(state, { condition: `:has(#${state.id}:checked)`, choose() { state.input.checked = true; } });
    });
    if (isPair) first.choose = () => { others[0].input.checked = false; };
  }
  first.condition ??= `:not(${others.map((state) => state.condition)})`;
  first.choose ??= () => {};
}

const onlyIn = (states, element) => `${under(`:not(${states.map((state) => state.condition)})`, selectorOf(element))}{${GONE}}`;

// The rules that show each label in its states only.
function coverControls(widget) {
  const { states } = widget, rules = [], stranded = states.filter((state) => !way(widget, state, states[0]));
  for (const [control, moves] of widget.moves) {
    disarm(control.node);
    const goal = (state) => {
      const to = targetOf(moves, state);
      return to === state && stranded.includes(state) ? states[0] : to === state ? null : to;
    };
    for (const [id, from] of Map.groupBy(states.filter(goal), (state) => goal(state).id)) {
      const isEverywhere = states.every((state) => from.includes(state) || (states.length > 2 && state.id === id && !goal(state)));
      for (const label of cover(control, "label", { for: id })) if (!isEverywhere) rules.push(onlyIn(from, label));
    }
  }
  // What only Escape or a click beside it would close.
  const floating = stranded.filter((state) => state.floats || widget.moves.keys().every((control) => control.hiddenIn?.has(state) || !targetOf(widget.moves.get(control), state)));
  if (floating.length) {
    const close = document.body.appendChild(newElement("label", "close", { for: states[0].id, title: "Close" }));
    close.dataset.fs = `${states[0].id}-close`;
    rules.push(onlyIn(floating, close));
  }
  return rules;
}

function presenceRules(all) {
  const there = new Map();
  for (const state of all) for (const [part, , isThere] of presenceIn(state)) {
    if (isThere !== part.isBase && part.node.isConnected && part.mark.trim()) (there.get(part) ?? there.set(part, []).get(part)).push(state);
  }
  return there;
}

function makeLinks() {
  const nofollow = new Set([...document.querySelectorAll("a[rel*=nofollow i]")].map((link) => link.href));
  const linkTo = (href) => ({ href, ...(nofollow.has(href) ? { rel: "nofollow" } : {}) });
  for (const control of [...controls].filter(({ node, widget }) => node.isConnected && !widget)) {
    const { node, url, urls } = control, anchor = control.anchor && (parts.get(control.anchor)?.node ?? control.anchor);
    if (urls) {
      const list = newElement("details", "choices");
      list.append(Object.assign(document.createElement("summary"), { textContent: node.selectedOptions[0]?.text ?? "" }));
      for (const [at, href] of urls) list.appendChild(newElement("a", "choice", linkTo(href))).append(node.options[at].text);
      if (node.form?.elements.length <= 2) for (const button of node.form.querySelectorAll("button,input")) button.remove();
      node.replaceWith(list);
    } else if (/^https?:/.test(url) || (anchor?.isConnected && !isNative(control))) {
      const href = url ?? (anchor === document.body ? "#top" : `#${encodeURIComponent((anchor.id ||= `fs-${nameOf(anchor)}`))}`);
      if (node.localName === "a") for (const [name, value] of Object.entries(linkTo(href))) node.setAttribute(name, value);
      else if (![...node.querySelectorAll("a[href]")].some((link) => link.href === href)) {
        disarm(node);
        cover(control, "a", { ...linkTo(href), "aria-label": labelOf(node).slice(0, 80) });
      }
    } else if (!isNative(control) && !isPlainLink(node) && !(node.hash && anchorIn(node.href)) && node.localName !== "select") {
      if (!node.querySelector("[data-fs-control]") && isControl(node, styleOf(node).cursor === "pointer")) node.dataset.fsDead = "";
    }
  }
}

// Call it while the window is narrow.
function assemble() {
  const flat = widgets.filter((widget) => widget.isFlat);
  for (const widget of flat) {
    const last = [...widget.at.facts.values()];
    for (const [part, key, isThere] of last) if (key === THERE) part.isBase = isThere;
    for (const control of widget.moves.keys()) control.widget = null;
    widgets.splice(widgets.indexOf(widget), 1);
  }
  const ofPhone = { facts: new Map(phone.facts.map((fact, at) => [at, fact])) };
  const states = [ofPhone, ...widgets.flatMap((widget) => widget.states)];
  assembleTree(new Set(states.flatMap(presenceIn).filter(([, , isThere]) => isThere).map(([part]) => part)));
  for (const widget of flat) applyFacts([...widget.at.facts.values()]);
  for (const { at, home, isOfPhones } of flat) for (const unit of home ? [] : at.shown) (isOfPhones ? phone : wide).atFirst.add(unit);
  mended += flat.length;
  // No rule can lift these, and whatever is out of view is out of reach anyway.
  for (const { facts } of states) for (const [{ node }, key, value] of facts.values())
    if (/^(inert|aria-hidden)$/.test(key) && value !== "true" && value !== "") node.removeAttribute(key);
  if (document.title !== wide.title) document.title = wide.title;
  for (const widget of [...widgets])
    if (![...widget.moves.keys(), widget.select ?? widget.hover].every((each) => !each || each.node.isConnected) || widget.states.length < 2) {
      for (const control of widget.moves.keys()) if (!control.node.isConnected) widget.moves.delete(control);
      if (widget.states.length < 2 || widget.states.slice(1).some(({ control }) => !(control ?? widget.select ?? widget.hover).node.isConnected))
        widgets.splice(widgets.indexOf(widget), 1);
    }

  narrow = widgets.length || phone.facts.length ? breakpoint() : 768;
  setRules((baseRules = newRules("base")), BASE_RULES);
  for (const widget of widgets) giveSwitches(widget);
  const onPhone = presenceRules([ofPhone]), there = presenceRules(states.slice(1));
  for (const widget of widgets) {
    const isOwn = widget.moves.size && !widget.native;
    widget.fixed = isOwn ? coverControls(widget) : [];
    for (const [part, all] of there) {
      const own = all.filter((state) => widget.states.includes(state));
      if (part.isBase && own.length) widget.fixed.push(`${own.map((state) => under(state.condition, selectorOf(boxOf(part))))}{${GONE}}`);
      else if (own.includes(all[0]) && !onPhone.has(part)) widget.fixed.push(onlyIn(all, boxOf(part)));
    }
    widget.effects = {};
    widget.style = newRules("extra");
    writeRules(widget);
  }
  makeLinks();

  const hidden = (isBase) => [...onPhone.keys()].filter((part) => part.isBase === isBase).map((part) => [selectorOf(boxOf(part)), GONE]);
  phone.onlyWide = hidden(false);
  phone.effect = [...hidden(true), ...effectOf(phone.facts, phone.atFirst.symmetricDifference(wide.atFirst), LAYOUT)];
  phoneRules = newRules(phone.onlyWide.length ? "needed" : "extra");
  writePhoneRules();
}

const isNarrow = () => `(width<${narrow}px)`, isWide = () => `(width>=${narrow}px)`;

function writePhoneRules() {
  setRules(phoneRules, inMedia(isNarrow(), rulesUnder("", phone.effect)), inMedia(isWide(), rulesUnder("", phone.onlyWide)));
}

function writeRules({ states, effects, fixed, style, isOfPhones }, withEffects = true) {
  const rules = (withEffects ? states.slice(1) : []).flatMap((state, at) => {
    const [small = [], large = [], dark = []] = ["narrow", "wide", "dark"].map((name) => effects[name]?.[at]);
    const isShared = ([selector, styles]) => effects.narrow?.[at].get(selector) === styles && (isOfPhones || effects.wide?.[at].get(selector) === styles);
    const own = (effect) => rulesUnder(state.condition, [...effect].filter((each) => !isShared(each)));
    return [
      rulesUnder(state.condition, [...small].filter(isShared)), inMedia(isNarrow(), own(small)), inMedia(isWide(), own(large)),
      inMedia(DARK, rulesUnder(state.condition, dark)),
    ];
  });
  // A browser without :has() cannot switch, so it shows every part.
  const shown = states.slice(1).flatMap((state, at) => (state.floats ? [] : [...(effects.wide?.[at] ?? [])]))
    .filter(([selector, styles]) => /^display:(?!none)/.test(styles) && !selector.includes("::"));
  const all = withEffects && shown.length && `@supports not selector(:has(*)){${rulesUnder("", new Map(shown))}}`;
  setRules(style, ...fixed, ...rules, all);
}

// Runs `task` with the widget in that state, and in view if it lies within another.
function inState(widget, state, task) {
  const run = () => {
    state.choose();
    finishAnimations();
    try { return task(); } finally { widget.states[0].choose(); }
  };
  return widget.home && widgets.includes(widget.home.widget) ? inState(widget.home.widget, widget.home.state, run) : run();
}

// `view` is "narrow", "wide" or "dark", as the window now is.
function measure(view) {
  // Each change of a sheet costs the whole page its styles, so they are written together where they can be.
  const homes = new Set(widgets.map(({ home }) => home?.widget));
  if (view === "dark") for (const widget of widgets) writeRules(widget, false);
  for (const widget of widgets) {
    if (widget.isOfPhones && view === "wide") continue;
    if (widget.native && view === (widget.isOfPhones ? "narrow" : "wide")) {
      const isAsSeen = (state) => [...state.diff].every(((shows) => (unit) => shows(unit.node) === state.shown.has(unit))(sight()));
      widget.worksAlone = !widget.fixed.length && widget.states.slice(1).every((state) => inState(widget, state, () => isAsSeen(state)));
    }
    widget.effects[view] = widget.states.slice(1).map((state) => inState(widget, state, () => {
      const list = [...state.facts.values()].filter((fact) => fact[0].node.isConnected && !(widget.native && nativeFact(fact)));
      return effectOf(list, state.diff, view === "dark" ? PAINT : [...LAYOUT, ...PAINT]);
    }));
    if (homes.has(widget) && view !== "dark") writeRules(widget);
  }
  for (const widget of widgets) writeRules(widget);
  if (view !== "wide") return;
  const resized = phone.facts.filter(([{ node }, key]) => key === ";width" && node.isConnected && node.style.width.endsWith("px"));
  phone.onlyWide.push(...resized.map(([{ node }]) => [selectorOf(node), important({ width: fluid(node, "width", node.style.width) })]));
  writePhoneRules();
}

// Takes away what turned out to do nothing, and says which rules a template's other pages cannot do without.
function tidy() {
  for (const widget of widgets) {
    const reveals = widget.states.some((state) => [...state.shown].some((unit) => !widget.moves.keys().some((each) => holds(each, unit))));
    if (widget.native && widget.worksAlone) widget.style.remove();
    else if (reveals || widget.isNeeded) widget.style.dataset.fsRules = "needed";
  }
  if (!phone.effect.length && !phone.onlyWide.length) phoneRules.remove();
  if (!document.querySelector("[data-fs-part]")) baseRules.textContent = "@layer flowstone;";
  const used = new Set([...document.querySelectorAll("style[data-fs-rules]")].flatMap((style) => style.textContent.match(/(?<=data-fs=")[\w-]+/g) ?? []));
  for (const element of document.querySelectorAll("[data-fs]")) if (!used.has(element.dataset.fs)) delete element.dataset.fs;
}
