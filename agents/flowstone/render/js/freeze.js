// Writes into the markup what scripts left only in memory, and serializes it.

const DEEPEST_FRAME = 3;
const MAX_SCREENSHOTS = 20;
const CANVAS_STYLES = `display position top right bottom left z-index float vertical-align box-sizing width height
  max-width margin padding border border-radius background opacity transform`.split(/\s+/);

const sheets = new Map(); // the text of each shared sheet, to its number
const tainted = [];
let lost = 0; // pictures that a reader could see, and we cannot keep

// The prefix goes on serializing. Until then the attribute loads nothing and wakes no script.
function setLater(element, name, value) {
  element.removeAttribute(name);
  element.setAttribute(`${key}-later-${name}`, value);
}

const rulesOf = (sheet) => [...sheet.cssRules].map((rule) => rule.cssText);
const absolute = (css, base) => css.replace(/url\("((?!#|data:)[^"\\]+)"\)/g, (whole, href) =>
  URL.canParse(href, base) ? `url("${new URL(href, base).href}")` : whole);
const safeInStyle = (css) => css.replace(/<\/(?=style)/gi, "<\\/");

function newStyle(doc, css, media) {
  const style = doc.createElement("style");
  if (media) style.media = media;
  style.textContent = safeInStyle(css);
  return style;
}

function sharedSheet(doc, css, media) {
  const link = doc.createElement("link");
  if (!sheets.has(css)) sheets.set(css, sheets.size);
  link.rel = "stylesheet";
  if (media) link.media = media;
  setLater(link, "href", `${key}-sheet-${sheets.get(css)}-`);
  return link;
}

function freezeStyles(roots) {
  const [doc] = roots, edited = new Set(), parsed = new Map(), writes = [];
  const owners = within(roots, "style:not([data-fs-rules],[data-fs-shared]),link").filter((owner) => owner.sheet);
  for (const owner of owners) owner.addEventListener(key, () => edited.add(owner));
  ask(doc, "sheets");
  for (const owner of owners) {
    const { sheet } = owner, isLink = owner.localName === "link", isBlob = sheet.href?.startsWith("blob:");
    if (sheet.disabled) writes.push(() => owner.remove());
    if (sheet.disabled || (isLink && !isBlob && !edited.has(owner))) continue;
    let rules;
    try { rules = rulesOf(sheet); } catch { continue; } // another origin's, which no script could edit
    if (isLink) {
      const css = absolute(rules.join("\n"), isBlob ? doc.baseURI : sheet.href);
      writes.push(() => owner.replaceWith(newStyle(doc, css, sheet.media.mediaText)));
    } else {
      // The author's text is kept where it can be: it holds the rules that only other browsers know.
      const text = owner.textContent;
      if (!parsed.has(text)) {
        const fresh = new doc.defaultView.CSSStyleSheet();
        fresh.replaceSync(text);
        parsed.set(text, rulesOf(fresh).join("\n"));
      }
      if (parsed.get(text) === rules.filter((rule) => !rule.startsWith("@import")).join("\n")) continue;
      writes.push(() => { owner.textContent = safeInStyle(rules.join("\n")); });
    }
    mended++;
  }
  for (const write of writes) write();
  for (const style of doc.querySelectorAll("style[data-fs-shared]")) style.replaceWith(sharedSheet(doc, style.textContent, style.media));

  const users = new Map();
  for (const root of roots) for (const sheet of root.adoptedStyleSheets) users.set(sheet, (users.get(sheet) ?? 0) + 1);
  const texts = new Map([...users.keys()].map((sheet) => [sheet, absolute(rulesOf(sheet).join("\n"), doc.baseURI)]));
  for (const root of roots) for (const sheet of root.adoptedStyleSheets) {
    const css = texts.get(sheet), media = sheet.media.mediaText;
    if (sheet.disabled || !css) continue;
    const element = (users.get(sheet) > 1 ? sharedSheet : newStyle)(doc, css, media);
    (root === doc ? doc.body ?? doc.documentElement : root).append(element); // adopted sheets come last
    mended++;
  }
}

// Markup can only assign slots by name.
function nameSlots(root) {
  const assigned = [...root.querySelectorAll("slot")].map((slot) => [slot, slot.assignedNodes()]);
  assigned.forEach(([slot, nodes], number) => {
    slot.name = `slot-${number}`;
    for (let node of nodes) {
      if (node.nodeType === Node.TEXT_NODE) {
        const text = node;
        text.replaceWith((node = root.ownerDocument.createElement("span")));
        node.append(text);
      }
      setLater(node, "slot", slot.name);
    }
    // The parser would put them in the order of the tree.
    if (nodes.length > 1) {
      const elements = nodes.map((node) => (node.nodeType === Node.TEXT_NODE ? node.parentNode : node));
      for (const element of elements) root.host.moveBefore?.(element, null);
    }
  });
}

function freezeForms(roots) {
  for (const field of within(roots, "input,textarea,select")) {
    let differs = false;
    if (field.type === "password" || /password|one-time-code|cc-/.test(field.autocomplete)) {
      field.removeAttribute("value");
    } else if (field.localName === "select") {
      const chosen = [...field.options].map((option) => option.selected);
      differs = [...field.options].some((option, at) => chosen[at] && at > 0 && !option.defaultSelected);
      chosen.forEach((isChosen, at) => field.options[at].toggleAttribute("selected", isChosen));
    } else if (field.type === "checkbox" || field.type === "radio") {
      differs = field.checked !== field.defaultChecked;
      field.toggleAttribute("checked", field.checked);
    } else if (field.type !== "file" && field.value !== field.defaultValue) {
      differs = !/range|color/.test(field.type);
      field.defaultValue = field.value;
    }
    if (differs && field.checkVisibility()) mended++;
  }
}

function pictureOf(source, width, height) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  if (source) canvas.getContext("2d").drawImage(source, 0, 0, width, height);
  return canvas.toDataURL();
}

function freezeBlobs(roots) {
  for (const image of within(roots, "img")) {
    if (!image.currentSrc.startsWith("blob:") || !image.naturalWidth) continue;
    try { setLater(image, "src", pictureOf(image, image.naturalWidth, image.naturalHeight)); } catch { lost += image.checkVisibility(); continue; }
    image.removeAttribute("srcset");
    mended++;
  }
}

// With scripts off a canvas is not even a box, so an image takes its place. Returns the pairs.
function freezeCanvases(roots) {
  const pairs = [];
  for (const canvas of within(roots, "canvas")) {
    if (!canvas.width || !canvas.height) continue;
    let picture;
    try {
      picture = canvas.toDataURL();
      if (picture === pictureOf(null, canvas.width, canvas.height)) continue;
    } catch {
      if (!canvas.checkVisibility()) continue;
      if (tainted.length >= MAX_SCREENSHOTS) { lost++; continue; }
      picture = `${key}-shot-${tainted.push(canvas) - 1}-`;
    }
    const image = canvas.ownerDocument.createElement("img"), style = canvas.computedStyleMap();
    for (const { name, value } of canvas.attributes) if (/^(id|class|slot|title|width|height)$/.test(name)) image.setAttribute(name, value);
    for (const name of CANVAS_STYLES) image.style.setProperty(name, style.get(name)); // a percentage stays one
    if (image.style.width === "auto") image.style.maxWidth = "100%";
    // A chart that a script fits to its box is to fit a narrower one too.
    if (canvas.style.width.endsWith("px") && canvas.style.height.endsWith("px"))
      Object.assign(image.style, { maxWidth: "100%", height: "auto", aspectRatio: `${canvas.offsetWidth}/${canvas.offsetHeight}` });
    image.alt = canvas.ariaLabel ?? canvas.textContent.trim();
    setLater(image, "src", picture);
    pairs.push([canvas, image]);
    if (canvas.checkVisibility()) mended++;
  }
  for (const [canvas, image] of pairs) canvas.replaceWith(image);
  return pairs;
}

// A frame that the crawl can fetch as it stands keeps its URL.
function freezeFrames(roots, depth) {
  for (const frame of depth < DEEPEST_FRAME ? within(roots, "iframe") : []) {
    const doc = frame.contentDocument;
    if (!doc?.body || !doc.contentType.includes("html")) continue;
    const isFetched = frame.src.startsWith("http") && !frame.hasAttribute("srcdoc");
    if (isFetched ? !ask(doc, "script") && !doc.querySelector("script,[onload]") : !doc.body.hasChildNodes()) continue;
    if (frame.checkVisibility() && (!frame.hasAttribute("srcdoc") || doc.querySelector("script"))) mended++;
    if (isFetched) setBase(doc);
    const html = serialize(doc, depth + 1);
    setLater(frame, "srcdoc", html);
  }
}

function setBase(doc) {
  const href = doc.baseURI;
  for (const base of doc.querySelectorAll("base[href]")) base.removeAttribute("href");
  const base = doc.createElement("base");
  setLater(base, "href", href);
  doc.head?.prepend(base);
}

function serialize(doc, depth) {
  const roots = rootsOf(doc), shadowRoots = roots.slice(1);
  mended += shadowRoots.filter((root) => root.hasChildNodes()).length;
  removeWalls(roots);
  showPanels(roots);
  freezeForms(roots);
  freezeBlobs(roots);
  freezeFrames(roots, depth);
  const pairs = freezeCanvases(roots);
  freezeStyles(roots);
  for (const root of shadowRoots) if (root.slotAssignment === "manual") nameSlots(root);
  const top = doc.documentElement, doctype = doc.doctype ? new XMLSerializer().serializeToString(doc.doctype) : "";
  const html = doc.contentType === "text/html"
    ? `${top.cloneNode().outerHTML.replace(/<\/[^<]+$/, "")}${top.getHTML({ shadowRoots })}</html>`
    : top.outerHTML;
  for (const [canvas, image] of pairs) image.replaceWith(canvas);
  return doctype + html.replaceAll(`${key}-later-`, "")
    .replace(/(<template shadowrootmode=[^>]*?) shadowrootslotassignment="manual"/g, "$1");
}

async function freeze(url, largest) {
  if (!location.protocol.startsWith("http") || !document.documentElement) return null;
  await scrollBack();
  // After pushState into another folder, the links that scripts made are relative to the new address.
  if (new URL(".", url).href !== new URL(".", location).href && !document.querySelector("base[href]")) setBase(document);
  const html = serialize(document, 0);
  let sought = "";
  performance.addEventListener(`${key}sought`, ({ detail }) => { sought = detail; });
  ask(document, "selectors");
  return html.length > largest ? null : { html, mended, lost, sought, sheets: [...sheets.keys()], shots: tainted.length };
}

// Brings a tainted canvas into view, and gives its place in the top document.
async function placeOf(number) {
  const canvas = tainted[number];
  canvas.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
  await nextFrame();
  let { x, y, width, height } = canvas.getBoundingClientRect();
  for (let frame = canvas; (frame = frame.ownerDocument.defaultView?.frameElement); ) {
    const box = frame.getBoundingClientRect();
    x += box.x + frame.clientLeft;
    y += box.y + frame.clientTop;
  }
  const clip = { x: x + scrollX, y: y + scrollY, width, height, scale: 1 };
  return { clip, captureBeyondViewport: width > innerWidth || height > innerHeight };
}
