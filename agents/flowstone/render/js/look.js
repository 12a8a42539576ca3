// Watches a page make itself, and scrolls it.

const MAX_LOOK = 100, MAX_FRAME = 5000; // milliseconds
const MAX_STEPS = 200;
const NOTICE = /^[ \t]*(loading|please wait)\b.{0,40}(\.\.\.|…)[ \t]*$/im;
const MAX_SPARSE_TEXT = 5000, MAX_SPARSE_MARKUP = 1e6; // characters

let changes = 0, steps = 0;
new MutationObserver(() => changes++).observe(document, { subtree: true, childList: true, characterData: true });

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
// However busy the machine is. Only a page that draws nothing yet, for want of its stylesheet, ends the wait.
const nextFrame = (ms = MAX_FRAME) =>
  Promise.race([pause(ms), new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))]);

function showsSomething() {
  if (!document.body) return false;
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); )
    if (!/^\s*(loading\W*)?$/i.test(node.data) && !node.parentElement.closest("script,style,noscript")) return true;
  return !!document.querySelector("img,canvas,iframe,frame") || rootsOf(document).length > 1;
}

async function look() {
  if (document.readyState !== "complete")
    await Promise.race([pause(MAX_LOOK), new Promise((resolve) => addEventListener("load", resolve))]);
  const docs = documents(), before = changes;
  const hasScripts = changes > 0 || docs.some((doc) => doc.querySelector("script,[onload]"));
  if (hasScripts) await nextFrame(document.readyState === "complete" ? MAX_FRAME : MAX_LOOK);
  const any = (question) => docs.some((doc) => doc.defaultView && ask(doc, question));
  const isLoaded = document.readyState === "complete";
  const refresh = parseFloat(document.querySelector("meta[http-equiv=refresh i]")?.content);
  const isUnsure = !isLoaded || changes !== before || refresh < 1 || any("unseen");
  return {
    changes,
    isParsed: document.readyState !== "loading" || performance.timing.domInteractive > 0, // even if opened again
    isReady: document.readyState !== "loading" && (!hasScripts || showsSomething()),
    work: any("timers") ? "timers" : isUnsure ? "unseen" : "none",
    plans: ask(document, "plans"),
    isPromised: ask(document, "appointment") && NOTICE.test(document.body?.innerText ?? ""),
    scrolls: ask(document, "scrolling") || !!document.querySelector("[onscroll]"),
  };
}

// The page as it stands, unless it has too much on it to be blank.
function sparseMarkup() {
  if (!document.documentElement || document.body?.innerText.length > MAX_SPARSE_TEXT) return null;
  const markup = document.documentElement.getHTML({ shadowRoots: rootsOf(document).slice(1) });
  return markup.length > MAX_SPARSE_MARKUP ? null : markup;
}

// The window, and the largest boxes that scroll by themselves.
function scrollers(roots = rootsOf(document)) {
  const area = (element) => element.clientWidth * element.clientHeight;
  const inner = within(roots, "body,div,main,section,article,ul,ol,:not(:defined),[class*=scroll]").concat(
    roots.slice(1).map((root) => root.host),
  ).filter((box) => box.scrollHeight > box.clientHeight + 20 && /auto|scroll/.test(styleOf(box).overflowY));
  return [document.scrollingElement ?? document.documentElement, ...inner.sort((a, b) => area(b) - area(a)).slice(0, 3)];
}

const scrolled = new Set(), restyled = new Set(), revealed = new Map();
const scrollWatcher = new MutationObserver((records) => records.forEach(({ target }) => restyled.add(target)));
const REVEALING = ["opacity", "visibility", "transform", "translate", "scale", "filter", "clip-path"];
const isFaded = (element) => styleOf(element).opacity < 0.99 || styleOf(element).visibility !== "visible";

// Keeps the look that each element has when it is most in view, since many fade out again as they leave.
function noteRevealed() {
  finishAnimations();
  for (const element of restyled) {
    const { top, bottom } = element.getBoundingClientRect(), style = styleOf(element);
    if (bottom < 0 || top > innerHeight) continue;
    if (style.visibility === "visible" && +style.opacity > (revealed.get(element)?.opacity ?? 0))
      revealed.set(element, Object.fromEntries(REVEALING.map((name) => [name, style.getPropertyValue(name)])));
  }
}

function keepRevealed() {
  finishAnimations();
  const floats = (element) => element && (/fixed|sticky|absolute/.test(styleOf(element).position) && !element.querySelector("h1,h2,h3,p,img"));
  const faded = [...revealed].filter(([element, look]) => isFaded(element) && +look.opacity > styleOf(element).opacity - 0.01 && !floats(element) && styleOf(element).position !== "fixed");
  for (const [element, look] of faded) force(element, look);
  mended += faded.length;
  revealed.clear();
}

// Scroll handlers are often throttled, and observers report a frame late.
async function throttled() {
  for (let frames = 0; frames < 8 && (frames < 1 || ask(document, "soon")); frames++) await nextFrame();
}

// Goes down a screen at a time, for at most `ms`. False if there was nowhere left to go.
async function scrollOn(ms) {
  const end = performance.now() + ms, start = steps, roots = rootsOf(document);
  removeWalls(roots);
  scrollWatcher.observe(document, { subtree: true, attributeFilter: ["class", "style", "data-state", "data-visible"] });
  for (const box of scrollers(roots)) {
    while (steps < MAX_STEPS && performance.now() < end) {
      const top = box.scrollTop;
      // A very long page is crossed in longer strides, so that its end is still reached.
      const stride = Math.max(Math.min(box.clientHeight, innerHeight) * 0.8, box.scrollHeight / 60);
      box.scrollTo({ top: top + stride, behavior: "instant" });
      if (box.scrollTop <= top) break;
      scrolled.add(box);
      steps++;
      await nextFrame();
      if (steps < MAX_STEPS) await throttled();
      noteRevealed();
    }
  }
  return steps > start;
}

// Headers that shrink or hide on the way down come back.
async function scrollBack() {
  for (const box of scrolled) box.scrollTo({ top: 0, behavior: "instant" });
  if (scrolled.size) await nextFrame().then(throttled);
  scrolled.clear();
  scrollWatcher.disconnect();
  keepRevealed();
}
