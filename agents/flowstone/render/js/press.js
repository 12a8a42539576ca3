// Finds a page's controls, presses one, and says what came of it.

const CONTROLS = `button,summary,label,select,input[type=button],input[type=checkbox],input[type=radio],a,[onclick],
  [onmousedown],[role=button],[role=tab],[role=switch],[role=link],[role^=menuitem],[aria-expanded],[aria-haspopup]`;
const RISKY = new RegExp(
  "^\\W*(delete|remove|destroy|(log|sign) ?(out|off)|(un)?subscribe|buy|purchase|check ?out|pay|submit|send|save"
  + "|publish|confirm|reset|(up|down)?vote|like|(un)?follow|add to|order now|place order|download|execute|run|refresh|reload|search)\\b", "i");
const MAX_LINKS_INSIDE = 3, MAX_CONTROL_TEXT = 300, MAX_FRAMES = 90, MAX_ANSWER = 10000; // the last in milliseconds

const listens = { click: new Set(), hover: new Set() };
const seen = new Set(); // the parts that a reader can see now
let effect = {}, requests = 0, presses = 0;

// The tab reports what is under way, and what it has refused.
function traffic(count, isRefused) {
  requests = count;
  effect.isRefused ||= isRefused;
}

function startPressing() {
  const hear = (what, act, target = performance) => target.addEventListener(key + what, act, true);
  hear("listens", ({ target, detail }) => listens[detail].add(target), window);
  hear("acted", () => { effect.hasActed = true; });
  hear("leads", ({ detail }) => { effect.url = URL.parse(detail, document.baseURI)?.href; });
  hear("jumps", ({ target }) => { effect.anchor = target; }, window);
  hear("scrolls", ({ detail }) => { effect.top = +detail; });
  hear("submits", ({ target }) => { effect.form = target; }, window);
  addEventListener("submit", (event) => {
    if (event.target.getAttribute("method") === "dialog") return;
    event.preventDefault();
    effect.form = event.target;
  }, true);
  addEventListener("click", (event) => event.target.closest?.("a[target],a[download]") && event.preventDefault());
  navigation.addEventListener("navigate", (event) => {
    const { url, sameDocument } = event.destination;
    if (sameDocument && !(event.hashChange && isRoute(url))) return void Object.assign(effect, { address: url, isPushed: event.navigationType === "push" });
    event.preventDefault();
    if (event.navigationType !== "reload") Object.assign(effect, { url, isRoute: sameDocument });
  });
  ask(document, "press");
  startRecording();
}

// Not a frameset, nor a page that has nothing to run.
const hasControls = () => document.body?.localName === "body" && !!document.head && (changes > 0 || !!document.querySelector(names.scripted));
// "#/" is the home route of a page with other routes, and elsewhere a button that goes nowhere.
const isRoute = (url) => /#[!/]+[^!/]/.test(url)
  || (/#!?\/$/.test(url) && [...document.links].some((link) => /^#[!/]+[^!/]/.test(link.hash)));
// Some only fold a part of the page, and note that in the address.
const isRouteLink = (element) => element.localName === "a" && element.getAttribute("href")?.[0] === "#" && isRoute(element.getAttribute("href"));
const labelOf = (element) => (element.ariaLabel || element.textContent.trim() || element.title || element.value || "").toString();
const anchorIn = (url) => {
  const name = url.slice(url.indexOf("#") + 1 || url.length);
  try { return name && document.getElementById(decodeURIComponent(name)); } catch { return null; }
};
const inputOf = (element) => [element.control ?? element].find((each) => each.matches("[type=checkbox],[type=radio]"));

// One that works with no script, and is left alone.
function isPlainLink(element) {
  const href = element.localName === "a" && element.getAttribute("href")?.trim();
  if (!href || /^javascript:|^#!?$/i.test(href)) return false;
  if (href[0] !== "#" || isRoute(href)) return true;
  const isDressed = element.getAttributeNames().some((name) => /^(role|onclick|aria-(cont|exp|sel))|toggle|slide|tab$/.test(name));
  // A script that takes over one of a row of such links usually takes over all.
  const row = [...(element.parentElement.parentElement?.querySelectorAll(":scope > * > a[href^='#']") ?? [])].slice(0, 12);
  return !isDressed && [element, ...row].every((link) => !link.hash || isRoute(link.hash) || anchorIn(link.href)?.checkVisibility());
}

function isControl(element, isPointer) {
  if (element.matches("[popovertarget],[commandfor],[type=reset],[type=file],[contenteditable]")) return false;
  if (element.type === "submit" && element.form && element.form.getAttribute("method") !== "dialog") {
    if (element.form.querySelector("input:not([type=button]),textarea,select")) return false;
  }
  if (element.localName === "label" && element.control) return !!inputOf(element);
  if (element.localName === "a" && !element.hasAttribute("href")) return element.hasChildNodes() || isPointer;
  if (element.matches("button,summary,select,a,[role=button],[role=tab]")) return true;
  if (!(isPointer || listens.click.has(element) || element.matches(CONTROLS)) || element.matches("input:not([type=button],[type=checkbox],[type=radio]),textarea,video,audio,body"))
    return false;
  // A box that listens for the controls in it is none itself.
  const inside = element.querySelectorAll("a[href],button,summary,input,[role=button],[role=tab]");
  if (!isPointer && inside.length > MAX_LINKS_INSIDE) return false;
  const text = element.textContent.trim();
  return (isPointer || text.length < MAX_CONTROL_TEXT) && ![...inside].some((each) => each.textContent.trim() === text);
}

// In document order, those that a reader can see.
function controlsIn(root) {
  const found = [], shows = sight(), pending = [[root, false]];
  for (let next; (next = pending.pop()); ) {
    const [element, isInPointer] = next;
    if (NO_TEXT.has(element.localName) && element.localName !== "select") continue;
    if (isPlainLink(element) && !isRouteLink(element) && !listens.hover.has(element)) continue;
    const { cursor, display } = styleOf(element), isPointer = /pointer|zoom-in/.test(cursor);
    if (display === "none") continue;
    const isOne = listens.hover.has(element) || isControl(element, isPointer && !isInPointer);
    if (isOne && parts.has(element) && shows(element)) found.push(parts.get(element));
    if (element.matches("button,select,svg")) continue;
    for (let kid = element.lastElementChild; kid; kid = kid.previousElementSibling) pending.push([kid, isPointer]);
  }
  return found;
}

const mayChangeTheSite = (element) => !element.matches("summary,[aria-expanded],[role=tab]") && RISKY.test(labelOf(element));

const nextTask = () => new Promise((resolve) => {
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = resolve;
  port2.postMessage(0);
});

// Until the page has done all that was asked of it. A frame is awaited only where the page asks for one.
async function quiet(frames = 0) {
  const end = performance.now() + MAX_ANSWER;
  for (let calm = 0, count = -1, drawn = 0, idle = 0; calm < 3 && drawn < MAX_FRAMES; count = records.length) {
    await nextTask();
    const isAnimated = finishAnimations() > 0, isChanged = isAnimated || count !== records.length;
    const isAwaited = (requests > 0 || ask(document, "fetches")) && performance.now() < end;
    idle = isChanged ? 0 : idle + 1;
    // A loop of frames that changes nothing is only drawing on a canvas.
    const wantsFrame = ask(document, "animates") && idle < 3;
    if (frames-- > 0 || isAnimated || wantsFrame || isAwaited || ask(document, "awaits")) {
      await nextFrame();
      [calm, drawn] = [0, drawn + !isAwaited];
    } else calm = isChanged ? 0 : calm + 1;
    if (performance.now() > end + MAX_ANSWER) break;
  }
}

// The facts since the last look, the units that have come into or gone out of view, and where to look for controls.
function review(everywhere = false) {
  const changes = takeFacts(), flipped = new Set();
  const roots = new Set(everywhere ? [allParts[0]] : changes.map(([part, key]) => (key === THERE ? part : part.parent ?? part)));
  const scopes = [...roots].filter((part) => !lineOf(part.parent).some((above) => roots.has(above)));
  const shows = sight(), pending = scopes.map((part) => [part, lineOf(part).every((each) => each.isThere)]);
  for (let next; (next = pending.pop()); ) {
    const [part, isThere] = next, { live } = part;
    if (isText(live) ? HAS_WORD.test(part.mark) : PICTURES.has(live.localName)) {
      const isSeen = isThere && shows(live);
      if (isSeen !== seen.has(part)) flipped.add(part);
      isSeen ? seen.add(part) : seen.delete(part);
      if (isSeen) part.wasSeen = true;
    } else if (!NO_TEXT.has(live.localName)) for (const kid of part.kids) pending.push([kid, isThere && kid.isThere]);
  }
  return { facts: changes, flipped, scopes };
}

function send(element, ...types) {
  const { x, y, width, height } = element.getBoundingClientRect();
  const options = { cancelable: true, composed: true, view: window, clientX: x + width / 2, clientY: y + height / 2 };
  for (const type of types) {
    const more = { bubbles: !/enter|leave/.test(type), detail: 1, pointerType: "mouse", isPrimary: true, pointerId: 1 };
    element.dispatchEvent(new (type.startsWith("mouse") ? MouseEvent : PointerEvent)(type, { ...options, ...more }));
  }
}
const click = (element) => send(element, "pointerdown", "mousedown", "pointerup", "mouseup", "click");
const enter = (element) => send(element, "pointerover", "pointerenter", "mouseover", "mouseenter");
const leave = (element) => send(element, "pointerout", "pointerleave", "mouseout", "mouseleave");

async function act(element, gesture) {
  const { top, bottom } = element.getBoundingClientRect();
  if (bottom < 0 || top > innerHeight) { // a pop-up is placed by where its control is on the screen
    element.scrollIntoView({ block: "center", behavior: "instant" });
    if (ask(document, "scrolling")) await quiet(2);
  }
  follow(review().flipped);
  effect = {};
  presses++;
  gesture(element);
  await quiet();
  // A module that is loaded on demand shows only as a request, which the tab takes a moment to report.
  if (!records.length && !effect.url && element.localName !== "select") await quiet(2);
  return { ...effect, ...review() };
}
