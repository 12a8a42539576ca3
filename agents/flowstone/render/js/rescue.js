// The fallback: what a reader could reach, and no rebuilt control leads to, is shown in order.

const UNHIDDEN = { visibility: "visible", opacity: "1", "content-visibility": "visible" };
const IN_FLOW = {
  position: "static", transform: "none", translate: "none", float: "none", width: "auto", height: "auto",
  "max-width": "100%", "max-height": "none", "min-height": "0", overflow: "visible", "-webkit-line-clamp": "none",
};
const STRONG = ":not(#fs#fs#fs)"; // outranks the rules of any widget
const OUTER_LINKS = 12;
const NO_NEWS = /javascript|loading|please wait|\{\{/i;

const rescued = { narrow: new Map(), wide: new Map(), any: new Map() }; // by element, its styles
let rescueRules = null, unreachable = new Set();

const boxesOf = (node) => [...lineOf(parts.get(node))].map((part) => part.box ?? part.node).filter((box) => !isText(box) && !box.matches("html,body"));
const isAlike = (one, other) => one.localName === other.localName && (one.classList[0] === other.classList[0] || !one.classList[0] || !other.classList[0]);
const fellowsOf = (box) => [...box.parentElement.children].filter((other) => isAlike(box, other));

function restyle(view, element, styles) {
  rescued[view].set(element, { ...rescued[view].get(element), ...styles });
}

function writeRescue() {
  const rules = (view) => rulesUnder(STRONG, [...rescued[view]].map(([element, styles]) => [selectorOf(element), important(styles)]));
  if (Object.values(rescued).some((each) => each.size))
    setRules((rescueRules ??= newRules("needed")), rules("any"), inMedia(isNarrow(), rules("narrow")), inMedia(isWide(), rules("wide")));
  finishAnimations();
}

function putInFlow(view, box) {
  for (const fellow of fellowsOf(box)) restyle(view, fellow, IN_FLOW);
  for (let above = box.parentElement; above; above = above.parentElement) {
    const { position, transform, overflowY } = styleOf(above);
    if (above === box.parentElement || position === "absolute" || transform !== "none" || cuts(overflowY)) restyle(view, above, IN_FLOW);
  }
}

// Gently at first. `isForced` also takes each out of any layout that places it.
function expose(view, nodes, isForced = false) {
  for (const box of new Set(nodes.flatMap(boxesOf))) {
    const style = styleOf(box), isGone = style.display === "none";
    const isHidden = isGone || style.opacity < 0.05 || style.visibility !== "visible" || style.contentVisibility === "hidden";
    const display = isGone && (fellowsOf(box).map((each) => styleOf(each).display).find((each) => each !== "none") ?? (box.hidden ? "block" : "revert"));
    if (isHidden) restyle(view, box, { ...UNHIDDEN, ...(isGone ? { display, float: "none", margin: "revert" } : {}) });
    if (cuts(style.overflowY) && (box.scrollHeight > box.clientHeight + 1 || isGone))
      restyle(view, box, { height: "auto", "max-height": "none", "-webkit-line-clamp": "none" });
    if ((isHidden || isForced) && (/absolute|fixed/.test(style.position) || (isForced && style.transform !== "none"))) putInFlow(view, box);
    else if (isHidden && style.float !== "none") for (const fellow of fellowsOf(box)) restyle(view, fellow, { float: "none", margin: "revert" });
    box.removeAttribute("inert");
  }
  writeRescue();
  const shows = sight(), left = nodes.filter((node) => !shows(node));
  return left.length && !isForced ? expose(view, left, true) : left;
}

// A row of slides that a box cuts off at its sides can be swiped, with no script.
function makeSwipeable(nodes) {
  const rows = new Set();
  for (const slide of new Set(nodes.flatMap(boxesOf))) {
    const track = slide.parentElement, fellows = rows.has(track) ? [] : fellowsOf(slide);
    if (fellows.length < 2 || !slide.checkVisibility({ opacityProperty: true, visibilityProperty: true })) continue;
    const frame = [track, track.parentElement, track.parentElement?.parentElement].find((box) => box && cuts(styleOf(box).overflowX));
    const [one, two] = fellows.map((each) => each.getBoundingClientRect()), own = slide.getBoundingClientRect();
    if (!frame || frame.matches("html,body") || !frame.clientHeight || Math.abs(one.top - two.top) > one.height / 2) continue;
    if (Math.abs(one.left - two.left) < one.width / 2 || overlap(own, frame.getBoundingClientRect())[0] > own.width * 0.9) continue;
    rows.add(track);
    restyle("any", frame, { "overflow-x": "auto", "scroll-snap-type": "x proximity", "touch-action": "auto", "scrollbar-width": "thin" });
    if (track !== frame) restyle("any", track, { transform: "none", animation: "none", left: "0", "touch-action": "auto" });
    for (const fellow of fellows) restyle("any", fellow, { "scroll-snap-align": "start" });
  }
  writeRescue();
}

// Headers and footers are often pulled under the empty margin of another box, where no click reaches their links.
function uncoverLinks() {
  finishAnimations();
  const all = [...document.links], shows = sight();
  const isBare = (box) => styleOf(box).backgroundColor === "rgba(0, 0, 0, 0)" && styleOf(box).backgroundImage === "none";
  // By the box that holds them, so that a template's patch has one rule for all its pages.
  const rules = new Set();
  for (const link of new Set([...all.slice(0, OUTER_LINKS), ...all.slice(-OUTER_LINKS)])) {
    if (styleOf(link).position !== "static" || !unitsIn(link).some(shows)) continue;
    const hits = onTopOf(link).filter(Boolean);
    scrollTo({ top: 0, behavior: "instant" });
    const isCover = (hit) => !link.contains(hit) && !hit.contains(link) && !hit.closest("[data-fs-part]")
      && /static|relative/.test(styleOf(hit).position);
    if (!hits.length || !hits.every(isCover)) continue;
    const box = link.parentElement.closest("[class]:not([class='']),footer,header,body"), [name] = box.classList;
    const selector = `${CSS.escape(box.localName)}${name ? `.${CSS.escape(name)}` : ""}`;
    // To raise its links would cover those of the box above, wherever that is full to its end.
    if (parseFloat(styleOf(box).marginTop) < 0) rules.add(`@media (width ${innerWidth < 600 ? "<" : ">="} 600px){${selector}{margin-top:0!important}}`);
    else if (hits.every((hit) => isBare(hit) && !hit.closest("a,label"))) rules.add(`${selector} a{position:relative;z-index:1}`);
  }
  if (rules.size) setRules(newRules("raised"), [...rules].join("\n"));
}

const hiddenUnits = () => {
  const shows = sight();
  return unitsIn(document.body).filter((node) => parts.has(node) && !parts.get(node).wasSeen && !shows(node));
};

const hasHiddenText = () => allParts.some((part) => !part.wasSeen && isText(part.node) && HAS_WORD.test(part.mark) && !NO_TEXT.has(part.parent.node.localName));

// The outermost boxes that hide what no press showed, and that may be content.
function hiddenBoxes() {
  const isOut = (box) => !box.checkVisibility({ opacityProperty: true, visibilityProperty: true }) || isShut(box);
  const outermost = (node) => boxesOf(node).findLast((box) => styleOf(box).display !== "contents" && isOut(box));
  return [...new Set(hiddenUnits().map(outermost))].filter((box) => box && isContent(box) && !box.closest("details:not([open])")
    && styleOf(box).position !== "fixed" && !NO_NEWS.test(box.textContent.slice(0, 200)) && !holdsSeen(parts.get(box)));
}
const holdsSeen = (part) => part && (part.wasSeen || part.kids.some(holdsSeen));

// Whether it shows again without what scripts did to it and to the boxes round it.
function wasShownAsServed(box, { text, classes }) {
  const words = unitsIn(box).filter(isText).flatMap((unit) => wordsOf(unit.data));
  if (words.length < 2 || !text.includes(words.slice(0, 20).join(""))) return false;
  const added = lineOf(parts.get(box)).flatMap((part) => [...part.node.classList].filter((name) => !classes.includes(name)).map((name) => [part, `.${name}`, null]));
  const undo = applyFacts([...added, [parts.get(box), "hidden", null], ...["display", "height", "max-height"].map((name) => [parts.get(box), `;${name}`, null])]);
  finishAnimations();
  const isSo = box.checkVisibility() && !isShut(box);
  undo();
  return isSo;
}

// One of a set of which one at a time is shown, as by a timer or the arrow keys.
function takesTurns(box) {
  const fellows = fellowsOf(box).filter((each) => unitsIn(each).length), shown = fellows.filter((each) => holdsSeen(parts.get(each)));
  const isMarked = (each) => !each.classList[0] === !box.classList[0] || each.classList.length <= 1;
  const hasItsLook = shown.length === 1 && isMarked(shown[0]) && (box.classList[0] || shown[0].classList[0]);
  return hasItsLook && fellows.length === [...box.parentElement.children].filter((each) => unitsIn(each).length).length;
}

// Call it at each width, once the widgets are measured. `served` has the text and classes of the page as served.
function rescue(view, served) {
  const isPhone = view === "narrow", { atFirst } = isPhone ? phone : wide, inPlace = (unit) => unit.node.isConnected;
  const missing = (units) => ((shows) => [...units].filter((unit) => inPlace(unit) && !shows(unit.node)))(sight());
  const lost = missing(atFirst).filter((unit) => lineOf(unit).every((part) => part.isBase));
  const left = lost.length ? expose(view, lost.map((unit) => unit.node)) : [];
  const tried = widgets.filter(({ hover, isOfPhones }) => !hover && (isPhone || !isOfPhones));
  const failures = new Map(), reached = new Set(), note = (units) => units.forEach((unit) => reached.add(unit.mark.trim()));
  note(atFirst);
  for (const widget of tried) {
    const own = [...widget.moves.keys()], isOwn = (unit) => own.some((control) => holds(control, unit));
    const hasControl = () => own.some(((shows) => (each) => shows(each.node))(sight()));
    // Without one, a phone has other ways to it, or does without.
    if (isPhone && !widget.isOfPhones && !phone.isRebuilt && !inState(widget, widget.states[0], hasControl)) continue;
    const absent = widget.states.slice(1).flatMap((state) => inState(widget, state, () => {
      const shows = sight(), shown = new Set([...state.diff].filter((unit) => shows(unit.node)));
      widget.isNeeded ||= [...shown].some((unit) => !atFirst.has(unit) && !isOwn(unit));
      note(shown);
      return [...state.shown.difference(shown)].filter((unit) => inPlace(unit) && !isOwn(unit));
    }));
    failures.set(widget, { absent, nodes: [...widget.units].filter((unit) => inPlace(unit) && !isOwn(unit)).map((unit) => unit.node) });
  }
  const isInOverlay = (widget) => widget && (widget.states.some((state) => state.floats) || isInOverlay(widget.home?.widget));
  for (const [widget, { absent, nodes }] of failures) {
    const isForced = isPhone && phone.isRebuilt;
    if (!isForced && absent.every((unit) => reached.has(unit.mark.trim()))) continue;
    // A drawer that stood open for good would cover the page.
    if (isInOverlay(widget.home?.widget)) left.push(...absent.map((unit) => unit.node));
    else {
      left.push(...inState(widget, widget.states[0], () => expose(view, nodes, isForced)));
      for (const { node } of widget.moves.keys()) if (!node.textContent.trim()) restyle(view, node, { visibility: "hidden" });
      writeRescue();
    }
  }
  for (const node of left) unreachable.add(node);
  uncoverLinks();
  if (isPhone) return;
  const hidden = hiddenUnits();
  if (!hidden.length) return;
  makeSwipeable(hidden);
  const boxes = hiddenBoxes().filter((box) => takesTurns(box) || (served && wasShownAsServed(box, served)));
  if (boxes.length) expose("any", boxes.flatMap(unitsIn).filter((node) => parts.has(node)));
  for (const node of boxes.flatMap(unitsIn)) if (parts.has(node)) parts.get(node).wasSeen = true;
}

// What the page lacks, for a reader, and where its texts stand.
function conclude(wantsLandmarks) {
  tidy();
  const words = [...unreachable].flatMap((node) => (isText(node) ? wordsOf(node.data) : []));
  if (words.length) limits.add(`${words.length} of its words cannot be reached without scripts, such as "${words[0].slice(0, 40)}"`);
  return { damage: [...limits][0] ?? null, landmarks: wantsLandmarks ? landmarks() : [] };
}
