// Removes what would cover a page for ever, and shows what only a click would have shown.

let mended = 0;

const AGREES = new RegExp(names.agrees, "i"), CONSENT = new RegExp(names.consent, "i");
const NOT_CONTENT = new RegExp(names.notContent, "i");

function overlayAround(element) {
  let overlay = null;
  for (let box = element; box && !box.matches("body,html"); box = parentOf(box)) {
    if (box.textContent.length > 5000 || box.matches("main,nav") || box.querySelector("main,article,nav")) break;
    // A table of contents may have an entry such as "Cookie management".
    if (box.matches("[role=navigation]") || box.querySelectorAll("li > a[href^='#']").length > 3) break;
    if (/fixed|sticky/.test(styleOf(box).position) || box.matches("dialog,[aria-modal=true]")) overlay = box;
  }
  return overlay;
}

function removeWalls(roots) {
  const [doc] = roots, walls = new Set(within(roots, names.walls));
  for (const root of roots) {
    if (!CONSENT.test((root.body ?? root).textContent ?? "")) continue;
    for (const button of root.querySelectorAll("button,[role=button],[onclick],input,a:not([href*='.'])")) {
      const overlay = AGREES.test(button.textContent.trim() || button.value || "") && overlayAround(button);
      if (overlay && CONSENT.test(overlay.textContent + (root.host ? root.textContent : ""))) walls.add(overlay);
    }
  }
  for (const named of within(roots, names.maybeWalls)) {
    const overlay = overlayAround(named);
    if (overlay === named && CONSENT.test(named.textContent + named.src)) walls.add(overlay);
  }
  const wasCovered = [...walls].some((wall) => wall.checkVisibility());
  for (const wall of walls) wall.remove();
  if (wasCovered) {
    mended++;
    removeBackdrops(doc);
  }
  unlock(roots, wasCovered);
}

function removeBackdrops(doc) {
  const { innerWidth: width, innerHeight: height } = doc.defaultView;
  for (const box of doc.elementsFromPoint(width / 2, height / 2)) {
    const size = box.getBoundingClientRect(), covers = size.width >= width * 0.9 && size.height >= height * 0.9;
    if (!covers || box.textContent.trim() || box.matches("canvas,img,video,iframe,body,html")) break;
    if (styleOf(box).position === "fixed" && !box.querySelector("canvas,img,video,iframe")) box.remove();
  }
  for (const box of doc.querySelectorAll("body, body > *")) {
    box.removeAttribute("inert");
    if (styleOf(box).filter.includes("blur")) force(box, { filter: "none" });
    if (styleOf(box).pointerEvents === "none" && box.textContent.trim()) force(box, { "pointer-events": "auto" });
  }
}

function unlock(roots, wasCovered) {
  const [doc] = roots;
  if (!doc.body || (doc !== document && !wasCovered)) return;
  const locks = [doc.documentElement, doc.body].filter((box) => /hidden|clip/.test(styleOf(box).overflowY));
  const isPinned = styleOf(doc.body).position === "fixed";
  if (!locks.length && !isPinned) return;
  const isCut = Math.max(doc.body.scrollHeight, doc.documentElement.scrollHeight) > innerHeight + 20;
  // An app that scrolls inside a box of its own locks the window by design.
  if (!wasCovered && (!isCut || scrollers(roots).length > 1)) return;
  for (const box of locks) force(box, { overflow: box === doc.body ? "visible" : "auto" });
  if (isPinned) force(doc.body, { position: "static" });
  if (isCut) mended++;
}

function isContent(panel) {
  if (panel.closest(names.chrome) || !(panel.textContent.trim() || panel.querySelector("img"))) return false;
  if (panel.matches("script,style,template,noscript,details,option") || panel.querySelector("nav,[role=menu]")) return false;
  return !NOT_CONTENT.test(`${panel.id} ${panel.getAttribute("class")}`);
}

function isShut(panel) {
  const style = styleOf(panel);
  if (style.display === "none" || style.visibility === "hidden" || style.contentVisibility === "hidden") return true;
  return style.opacity === "0" || (panel.clientHeight < 2 && panel.scrollHeight > 4 && style.overflowY !== "visible");
}

// A question and its answer have no markup of their own: they are known by coming in pairs, twice or more.
function answers(roots) {
  const alike = new Map();
  for (const panel of within(roots, `:is(${names.questions}) + :is(div,p,dd,section,ul,ol)`)) {
    const question = panel.previousElementSibling, kind = `${question.tagName} ${panel.tagName} ${panel.classList[0]}`;
    if (!alike.has(kind)) alike.set(kind, []);
    alike.get(kind).push(panel);
  }
  return [...alike.values()].filter((panels) => panels.length > 1).flat().filter(
    (panel) => isShut(panel) && panel.previousElementSibling.checkVisibility() && !panel.closest("form"),
  );
}

function showPanels(roots) {
  const panels = new Set([...within(roots, `${names.panels},${names.maybePanels}`), ...answers(roots)]);
  for (const control of within(roots, names.controls)) {
    if (control.closest(names.chrome)) continue;
    for (const id of control.getAttribute("aria-controls").split(/\s+/))
      panels.add(control.getRootNode().getElementById(id));
  }
  // Every style is read before any is written, so that layout runs once.
  const shut = [...panels].filter((panel) => panel && isShut(panel) && isContent(panel) && !holdsSeen(parts.get(panel))).map((panel) => {
    const style = styleOf(panel);
    return { panel, display: style.display, position: style.position };
  }).filter(({ panel, position }) => position !== "fixed" && (position !== "absolute" || panel.matches(names.panels)));
  for (const { panel, display, position } of shut) {
    for (const name of ["hidden", "aria-hidden", "inert"]) panel.removeAttribute(name);
    force(panel, names.shown);
    if (display === "none") force(panel, { display: "revert" });
    if (position === "absolute") force(panel, { position: "static", transform: "none" });
  }
  mended += shut.filter(({ panel }) => panel.checkVisibility()).length;
}
