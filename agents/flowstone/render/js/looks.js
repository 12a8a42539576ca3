// Measures what a change of classes and attributes does to the page, and writes that as CSS.

const sides = (pattern) => ["top", "right", "bottom", "left"].map((side) => pattern.replace("*", side));
const LAYOUT = [
  ...`display visibility opacity content-visibility position z-index width height min-width min-height max-width
  max-height overflow-x overflow-y transform translate rotate scale clip-path clip grid-template-rows
  grid-template-columns flex-basis flex-grow flex-direction pointer-events -webkit-line-clamp text-wrap-mode
  mask-image font-weight text-decoration-line content`.split(/\s+/),
  ...["*", "margin-*", "padding-*", "border-*-width", "border-*-style"].flatMap(sides),
];
const PAINT = ["color", "background-color", "background-image", "box-shadow", "fill", ...sides("border-*-color")];
const INHERITED = new Set(["visibility", "pointer-events", "font-weight", "text-wrap-mode", "color", "fill"]);
const HIDING = ["display", "visibility", "opacity", "max-height", "height", "transform"];
const OF_MARKERS = ["content", "display", "opacity", "transform", "rotate", ...PAINT];
const MAX_MEASURED = 40; // elements round each one that changed, nearest first

const takenNames = new Set();

function hashed(text) {
  let hash = 0x811c9dc5;
  for (const character of text) hash = Math.imul(hash ^ character.codePointAt(0), 0x01000193);
  const name = (hash >>> 0).toString(36);
  return takenNames.has(name) ? hashed(`${text}+`) : (takenNames.add(name), name);
}

// By its place, so that a template's navigation has the same names on each of its pages.
function nameOf(element) {
  if (!element.dataset.fs) {
    let path = "";
    for (let box = element; box.parentElement; box = box.parentElement) {
      let place = 0;
      for (let other = box; (other = other.previousElementSibling); ) place += other.localName === box.localName;
      path += `${box.localName}${place}`;
    }
    element.dataset.fs = hashed(path);
  }
  return element.dataset.fs;
}
const selectorOf = (element) => `[data-fs="${nameOf(element)}"]`;
const under = (condition, selector) =>
  `:root${condition}${selector.startsWith(`[data-fs="${document.documentElement.dataset.fs}"]`) ? "" : " "}${selector}`;
const important = (styles) => Object.entries(styles).map(([name, value]) => `${name}:${value}!important`).join(";");

// Those whose style a change may reach: what is near it, and the boxes round what it shows or hides.
function reachOf(changed, units) {
  const near = new Set(), boxes = new Set();
  for (const element of changed) {
    const queue = [element, ...(element.nextElementSibling ? [element.nextElementSibling] : [])];
    for (const each of queue) if (queue.length < MAX_MEASURED) queue.push(...[...each.children].slice(0, MAX_MEASURED));
    for (const each of queue.slice(0, changed.size > MAX_MEASURED / 4 ? 4 : MAX_MEASURED)) near.add(each);
  }
  for (const { node } of units)
    for (let box = isText(node) ? node.parentElement : node; box && !boxes.has(box); box = box.parentElement) boxes.add(box);
  // Far from a change, the outermost boxes are those that a rule is likely to move.
  const depthOf = (box) => (box ? 1 + depthOf(box.parentElement) : 0);
  const outer = [...boxes].map((box) => [depthOf(box), box]).sort(([a], [b]) => a - b).slice(0, MAX_MEASURED);
  for (const [, box] of outer) near.add(box);
  const all = [...near.union(boxes)].filter((each) => each.isConnected && !each.closest("head,script,style,[data-fs-part],svg *"));
  return all.map((element) => [element, near.has(element)]);
}

function lookOf(element, names, withMarkers) {
  const map = element.computedStyleMap(), look = { "": Object.fromEntries(names.map((name) => [name, `${map.get(name)}`])) };
  for (const marker of withMarkers ? ["::before", "::after"] : []) {
    const style = getComputedStyle(element, marker), own = OF_MARKERS.filter((name) => names.includes(name));
    look[marker] = style.content === "none" ? { content: "none" } : Object.fromEntries(own.map((name) => [name, style.getPropertyValue(name)]));
  }
  return look;
}

// Pixels that a script worked out for this window, in a form that suits any.
function fluid(element, name, value) {
  const inline = element.style?.getPropertyValue(name) ?? "";
  if (!inline.includes("px")) return value;
  if (/^(max-)?height$/.test(name) && parseFloat(value) > 0 && element.scrollHeight <= parseFloat(value) + 2)
    return name === "height" ? "auto" : "none";
  const isInFlow = !/absolute|fixed/.test(styleOf(element).position), room = element.parentElement?.clientWidth;
  return name === "width" && isInFlow && room ? `${+((100 * parseFloat(value)) / room).toFixed(3)}%` : value;
}

// By selector, the declarations that bring about what the facts do.
function effectOf(list, units, names) {
  const changed = new Set(list.filter(([part, key]) => key !== THERE).map(([part]) => part.node));
  const reach = changed.size ? reachOf(changed, units) : [], elements = reach.map(([element]) => element);
  const few = names.filter((name) => HIDING.includes(name));
  const read = () => (finishAnimations(), reach.map(([element, isNear]) => lookOf(element, isNear ? names : few, isNear)));
  const before = read(), undo = applyFacts(list), after = read(), found = new Map();
  const at = new Map(elements.map((element, index) => [element, index]));
  elements.forEach((element, index) => {
    for (const [marker, look] of Object.entries(after[index])) {
      const styles = {}, above = marker ? index : at.get(element.parentElement), was = before[index][marker];
      for (const [name, value] of Object.entries(look)) {
        if (value === was[name]) continue;
        const follows = INHERITED.has(name) && after[above]?.[""][name] === value;
        if (follows && before[above][""][name] === was[name]) continue;
        if (/^border.*color$/.test(name) && value === look.color && was[name] === was.color) continue;
        styles[name] = follows ? "inherit" : marker ? value : fluid(element, name, value);
      }
      // Only a script can lift a box above all others.
      if (!marker && names.includes("z-index") && element.matches(":modal,:popover-open")) styles["z-index"] = 2147483646;
      if (!marker && names.includes("box-shadow") && element.matches(":modal")) styles["box-shadow"] = "0 0 0 100vmax #0006";
      if (Object.keys(styles).length) found.set([element, marker], important(styles));
    }
  });
  undo();
  finishAnimations();
  return new Map([...found].map(([[element, marker], styles]) => [selectorOf(element) + marker, styles]));
}

function rulesUnder(condition, effect) {
  const alike = Map.groupBy(effect, ([, styles]) => styles);
  return [...alike].map(([styles, each]) => `${each.map(([selector]) => under(condition, selector))}{${styles}}`).join("\n");
}

function* mediaOf(sheets = document.styleSheets) {
  for (const sheet of sheets) {
    let rules = [];
    try { rules = [...sheet.cssRules]; } catch { /* another origin's */ }
    if (sheet.media) yield sheet.media.mediaText;
    yield* mediaOf(rules.map((rule) => rule.styleSheet ?? rule).filter((rule) => rule.cssRules?.length));
  }
}

// The width at which the page's own sheets most often turn from narrow to wide.
function breakpoint() {
  const widths = [...mediaOf()].flatMap((text) => [...text.matchAll(/(max-|min-)?width(?::| [<>]=?) ([\d.]+)(px|r?em)/g)])
    .map(([, bound, number, unit]) => Math.floor(number * (unit === "px" ? 1 : 16)) + (bound === "max-"))
    .filter((width) => width > 480 && width < 1280);
  return [...Map.groupBy(widths, (width) => width).values()].sort((a, b) => b.length - a.length)[0]?.[0] ?? 768;
}

// Ours is the first layer, since its !important then outranks all of the page's.
function newRules(role) {
  const style = document.createElement("style");
  style.dataset.fsRules = role;
  role === "base" ? document.head.prepend(style) : document.head.append(style);
  return style;
}
const setRules = (style, ...rules) => {
  style.textContent = safeInStyle(`@layer flowstone{\n${rules.filter(Boolean).join("\n")}\n}`);
};
const inMedia = (query, rules) => rules && `@media ${query}{\n${rules}\n}`;
