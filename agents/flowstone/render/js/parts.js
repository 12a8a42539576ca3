// Remembers every node that the page has had, so that one tree can hold all of its states.
//
// A part stands for a node in one place. A node that scripts make again with the same content is the same part.
// A fact is [part, key, value]. The key is an attribute, ".class", ";style-property", ":flag", or THERE.

const THERE = " ", FLAGGED = "input[type=checkbox],input[type=radio],dialog,[popover]";
const FLAGS = [":checked", ":modal", ":popover-open"];
const LASTING = new Set(["head", "script", "style", "link"]); // what a press adds of these, it adds for good
const parts = new WeakMap(), allParts = [], scratch = document.createElement("div");
const inertDocument = document.implementation.createHTMLDocument();
const records = [], recorder = new MutationObserver((more) => more.forEach((record) => records.push(record)));
let facts = [];

const markOf = (node) => (isText(node) ? node.data : `<${node.localName} ${PICTURES.has(node.localName) ? node.getAttribute("src") : ""}`);
const isBlank = (node) => isText(node) && !node.data.trim();
const kidsOf = (node) => [...node.childNodes].filter((kid) => isText(kid) || (kid.localName && !LASTING.has(kid.localName)));
const signatureOf = (node) => `${markOf(node)}(${kidsOf(node).filter((kid) => !isBlank(kid)).map(signatureOf)})`;
const kidsThere = (part) => part.kids.filter((kid) => kid.isThere && kid.mark.trim());
const lastSignature = (part) => `${part.mark}(${kidsThere(part).map(lastSignature)})`;

function* lineOf(part) {
  for (; part; part = part.parent) yield part;
}
const holds = (outer, part) => lineOf(part).some((each) => each === outer);

function attributesOf(node) {
  const found = {};
  if (isText(node)) return found;
  for (const name of node.getAttributeNames()) found[name] = node.getAttribute(name);
  if (node.localName === "input" || node.localName === "dialog" || "popover" in found)
    for (const flag of FLAGS) if (node.matches(flag)) found[flag] = "";
  return found;
}

// Classes and styles one by one, so that two widgets can change the same element.
function spread({ class: classes = "", style = "", ...others }) {
  for (const name of classes.split(/\s+/)) if (name) others[`.${name}`] = "";
  scratch.style.cssText = style;
  for (const name of scratch.style) others[`;${name}`] = scratch.style.getPropertyValue(name);
  return others;
}

function newPart(live, parent, isBase) {
  // A node that has moved is needed in its old place too.
  const node = parts.has(live) ? inertDocument.importNode(live) : live, base = attributesOf(live);
  const part = { id: allParts.length, parent, live, node, mark: markOf(live), base, now: base, isBase, isThere: true };
  allParts.push(part);
  parts.set(live, part);
  part.kids = kidsOf(live).map((kid) => newPart(kid, part, true));
  return part;
}

function startRecording() {
  newPart(document.documentElement, null, true);
  recorder.observe(document.documentElement, { subtree: true, childList: true, attributes: true, characterData: true });
}

// A row of slides moves by their width, whatever that comes to in another window.
function inPercent(element, transform = null) {
  const [, pixels] = transform?.match(/^translate(?:X|3d)?\((-?[\d.]+)px(?:, 0px)*\)$/) ?? [];
  return +pixels && element.offsetWidth ? `translateX(${+((100 * pixels) / element.offsetWidth).toFixed(3)}%)` : transform;
}

function noteAttributes(part) {
  const now = attributesOf(part.live);
  if (JSON.stringify(now) === JSON.stringify(part.now)) return;
  const before = spread(part.now), after = spread(now);
  for (const key of Object.keys({ ...before, ...after }))
    if (before[key] !== after[key]) facts.push([part, key, key === ";transform" ? inPercent(part.live, after[key]) : after[key] ?? null]);
  part.now = now;
}

function noteThere(part, isThere) {
  if (part.isThere === isThere) return;
  part.isThere = isThere;
  part.signature = isThere ? null : lastSignature(part);
  facts.push([part, THERE, isThere]);
}

// Nothing watched it while it was out of the tree.
function noteAll(part, live) {
  part.live = live;
  parts.set(live, part);
  noteAttributes(part);
  noteKids(part, true);
}

function noteKids(part, isDeep) {
  const lives = kidsOf(part.live);
  const own = lives.map((live) => {
    const kid = parts.get(live);
    return kid?.parent === part && kid.live === live && kid.mark === markOf(live) ? kid : null;
  });
  const kept = new Set(own), free = Map.groupBy(
    part.kids.filter((kid) => !kept.has(kid)), (kid) => kid.signature ?? lastSignature(kid),
  );
  let last = null;
  lives.forEach((live, at) => {
    let kid = own[at] ?? free.get(signatureOf(live))?.shift();
    if (kid && (isDeep || !own[at] || !kid.isThere)) noteAll(kid, live);
    if (!kid) {
      kid = Object.assign(newPart(live, part, false), { isThere: false });
      // After those that it replaces, so that the pages of a list stand in order.
      const next = own.find((each, other) => each && other > at), after = last ? part.kids.indexOf(last) + 1 : 0;
      part.kids.splice(Math.max(after, next ? part.kids.indexOf(next) : part.kids.length), 0, kid);
    }
    kept.add((last = kid));
    noteThere(kid, true);
  });
  for (const kid of part.kids) if (!kept.has(kid)) noteThere(kid, false);
  for (const each of lineOf(part)) each.wasChanged = true;
}

// All that has changed since the last call.
function takeFacts() {
  const restyled = new Set(document.querySelectorAll(FLAGGED)), refilled = new Set();
  for (const { type, target, attributeName } of [...records.splice(0), ...recorder.takeRecords()]) {
    if (type === "attributes" && attributeName !== "src") restyled.add(target);
    else refilled.add(type === "childList" ? target : target.parentNode);
  }
  const current = (node) => node?.isConnected && parts.get(node)?.live === node && parts.get(node);
  const isInTree = (part) => part && lineOf(part).every((each) => each.isThere && each.live.parentNode === (each.parent?.live ?? document));
  for (const node of refilled) if (isInTree(current(node))) noteKids(parts.get(node), false);
  for (const node of restyled) if (current(node) && markOf(node) === parts.get(node).mark) noteAttributes(parts.get(node));
  return facts.splice(0);
}

function setFact(element, key, value) {
  const isOn = value !== null;
  if (key === ":checked") element.checked = isOn;
  else if (key === ":popover-open") element.togglePopover(isOn);
  else if (key === ":modal" && isOn !== element.matches(key)) {
    element.close();
    if (isOn) element.showModal();
  } else if (key[0] === ".") element.classList.toggle(key.slice(1), isOn);
  else if (key[0] === ";") element.style.setProperty(key.slice(1), value ?? "");
  else if (key[0] !== ":" && !key.startsWith("on")) {
    try { isOn ? element.setAttribute(key, value) : element.removeAttribute(key); } catch { /* a name such as "@click" */ }
  }
}

// Gives the function that undoes them.
function applyFacts(list) {
  const ofElements = list.filter(([part, key]) => key !== THERE && !isText(part.node));
  const before = new Map(ofElements.map(([{ node }]) => [node, attributesOf(node)]));
  for (const [{ node }, key, value] of ofElements) setFact(node, key, value);
  return () => before.forEach((attributes, node) => restore(node, attributes));
}

function restore(node, attributes) {
  const now = attributesOf(node);
  for (const key of Object.keys({ ...now, ...attributes }).sort()) {
    if (now[key] === attributes[key]) continue;
    if (key === "style" && attributes.style) node.style.cssText = attributes.style; // a page's policy may refuse the attribute
    setFact(node, key, attributes[key] ?? null);
  }
}

// Makes the page what it first was, with the parts of `added` in it too. No script of its own may run after this.
function assembleTree(added) {
  recorder.disconnect();
  for (const part of allParts) {
    if (!isText(part.node)) restore(part.node, part.base);
    else if (part.node.data !== part.mark) part.node.data = part.mark;
  }
  const fill = (part) => {
    const wanted = part.kids.filter((kid) => kid.isBase || added.has(kid)), nodes = new Set(wanted.map((kid) => kid.node));
    for (const kid of kidsOf(part.node)) if (!nodes.has(kid)) kid.remove();
    let last = null;
    for (const kid of wanted) {
      // What stands in the right place stays, since a frame that is moved loads again.
      const isPlaced = kid.node.parentNode === part.node
        && (!last || last.compareDocumentPosition(kid.node) & Node.DOCUMENT_POSITION_FOLLOWING);
      if (!isPlaced) last ? last.after(kid.node) : part.node.prepend(kid.node);
      parts.set((last = kid.node), kid);
    }
    for (const kid of wanted) if (!isText(kid.node)) fill(kid);
  };
  fill(allParts[0]);
}
