// What a reader can see, by scrolling if need be. It needs no timer, so it also works with scripts off.

const PICTURES = new Set(["img", "canvas", "video", "iframe", "object", "embed"]);
const NO_TEXT = new Set(["script", "style", "noscript", "template", "select", "textarea", "title", "desc", "annotation"]);
const WORD = /[\p{L}\p{N}]+/gu, HAS_WORD = /[\p{L}\p{N}]/u;
const NOWHERE = { left: 0, right: 0, top: 0, bottom: 0 };

const isText = (node) => node.nodeType === Node.TEXT_NODE;
const wordsOf = (text) => text.toLowerCase().match(WORD) ?? [];
const cuts = (overflow) => overflow === "hidden" || overflow === "clip";

// The units of content: each run of text that has a word, and each picture.
function unitsIn(root) {
  const units = [], pending = [root];
  for (let node; (node = pending.pop()); ) {
    if (isText(node) ? HAS_WORD.test(node.data) : PICTURES.has(node.localName)) units.push(node);
    else if (!NO_TEXT.has(node.localName)) for (let kid = node.lastChild; kid; kid = kid.previousSibling) pending.push(kid);
  }
  return units;
}

function overlap(box, clip) {
  return [
    Math.min(box.right, clip.right) - Math.max(box.left, clip.left),
    Math.min(box.bottom, clip.bottom) - Math.max(box.top, clip.top),
  ];
}

// The area in which an element's content shows, given that in which the element does.
function clipInside(style, box, outer) {
  const { overflowX, overflowY } = style;
  if (overflowX === "visible" && overflowY === "visible") return outer;
  const [width, height] = overlap(box, outer), clip = { ...outer };
  if ((overflowX !== "visible" && width < 2) || (overflowY !== "visible" && height < 2)) return NOWHERE;
  for (const [overflow, from, to] of [[overflowX, "left", "right"], [overflowY, "top", "bottom"]]) {
    if (overflow === "visible") continue;
    clip[from] = cuts(overflow) ? Math.max(box[from], outer[from]) : -Infinity;
    clip[to] = cuts(overflow) ? Math.min(box[to], outer[to]) : Infinity;
  }
  return clip;
}

// Gives a test for texts and elements, which holds until the page changes.
function sight() {
  const root = document.documentElement, body = document.body ?? root, range = new Range();
  const screen = { left: 0, right: innerWidth, top: 0, bottom: innerHeight };
  const isCut = [root, body].some((box) => cuts(styleOf(box).overflowX)), isRtl = styleOf(body).direction === "rtl";
  // The window's own lock is left out, or an open dialog would seem to hide the rest of the page.
  const page = {
    left: isRtl && !isCut ? -Infinity : -scrollX, right: isRtl || isCut ? innerWidth : Infinity,
    top: -scrollY, bottom: Infinity,
  };
  const outermost = { own: page, inner: page, absolute: page, fixed: screen, isWhole: true, isVisible: true };
  const views = new Map([[root, outermost]]);

  function viewOf(element) {
    if (!views.has(element)) views.set(element, look(element));
    return views.get(element);
  }

  function look(element) {
    const parent = element.assignedSlot ?? element.parentElement ?? element.getRootNode().host;
    const above = parent && viewOf(parent);
    if (!above || (above.isShut && element.localName !== "summary")) return null;
    const style = styleOf(element), { display, position } = style;
    if (display === "none" || style.opacity < 0.05) return null;
    const view = { ...above, own: above.inner, isShut: false, isVisible: style.visibility === "visible" };
    if (display === "inline" || display === "contents" || element === body) return view;
    const box = element.getBoundingClientRect(), own = above[position] ?? above.inner;
    const [width, height] = overlap(box, own), inner = clipInside(style, box, own);
    const isMoved = style.transform !== "none";
    const overflows = inner !== own && (element.scrollHeight > element.clientHeight + 1 || inner === NOWHERE);
    return Object.assign(view, {
      own,
      inner: style.contentVisibility === "hidden" ? NOWHERE : inner,
      absolute: isMoved || position !== "static" ? inner : above.absolute,
      fixed: isMoved ? inner : above.fixed,
      isShut: element.localName === "details" && !element.open,
      // Most text lies in a box that shows whole, and is spared a measurement of its own.
      isWhole: !overflows && Math.min(width, height) > 1 && width > box.width - 1 && height > box.height - 1,
    });
  }

  return (node) => {
    const element = isText(node) ? node.parentElement : node, view = element?.isConnected && viewOf(element);
    if (!view?.isVisible || (isText(node) && (view.isShut || view.inner === NOWHERE))) return false;
    if (isText(node) && view.isWhole) return true;
    if (isText(node)) range.selectNode(node);
    const box = (isText(node) ? range : node).getBoundingClientRect();
    const [width, height] = overlap(box, isText(node) ? view.inner : view.own);
    // A picture that has yet to load may have no size.
    if (PICTURES.has(node.localName) && !(box.width && box.height)) return view.own !== NOWHERE && width >= 0 && height >= 0;
    const mayLose = isText(node) ? Math.min(box.height / 2, 12) : box.height / 2;
    return width >= Math.max(1, box.width / 2) && height >= Math.max(1, box.height - mayLose);
  };
}

// What lies on top at each of three points of it.
function onTopOf(element) {
  element.scrollIntoView({ block: "center", inline: "nearest", behavior: "instant" });
  const [box] = [...element.getClientRects()].sort((a, b) => b.width * b.height - a.width * a.height);
  return box ? [0.5, 0.1, 0.9].map((share) => document.elementFromPoint(box.x + box.width * share, box.y + box.height / 2)) : [];
}

function finishAnimations() {
  const finite = document.getAnimations().filter(
    (each) => each.playState === "running" && Number.isFinite(each.effect?.getComputedTiming().endTime),
  );
  for (const animation of finite) animation.finish();
  return finite.length;
}

const MAX_LANDMARKS = 400, MIN_LANDMARK = 100; // the second in pixels across

function edgesOf(unit) {
  let block = unit.parentElement;
  while (block.parentElement && /^(inline|contents)/.test(styleOf(block).display)) block = block.parentElement;
  const { left, right, top } = block.getBoundingClientRect();
  return block.closest("td,th") || right - left < MIN_LANDMARK ? null : [left + scrollX, right + scrollX, top + scrollY];
}

// Texts that stand once on the page, since only those can be found again in another tree.
function uniqueTexts() {
  const byText = new Map();
  for (const unit of unitsIn(document.body ?? document.documentElement).filter(isText)) {
    const text = unit.data.trim().slice(0, 80);
    byText.set(text, byText.has(text) ? null : unit);
  }
  return [...byText].filter(([, unit]) => unit);
}

// Where some of the page's texts stand, as [text, left, right, top]: its first and last, and others at even steps.
function landmarks() {
  const shows = sight(), texts = uniqueTexts(), step = Math.ceil(texts.length / MAX_LANDMARKS), ends = MAX_LANDMARKS / 8;
  return texts
    .filter(([, unit], at) => (at % step === 0 || at < ends || at >= texts.length - ends) && shows(unit))
    .map(([text, unit]) => [text, ...(edgesOf(unit) ?? [])]);
}

function hasLandmarks(expected) {
  finishAnimations();
  const shows = sight(), found = new Map(uniqueTexts());
  return expected.every(([text, left, right, top]) => {
    const unit = found.get(text);
    if (!unit || left === undefined) return !unit || shows(unit);
    const [a, b, c] = edgesOf(unit) ?? [left, right, top];
    return shows(unit) && Math.abs(a - left) <= 24 && Math.abs(b - right) <= 24 && Math.abs(c - top) <= 100 + top / 10;
  });
}
