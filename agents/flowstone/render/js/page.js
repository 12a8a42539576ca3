// The files from here on share one scope in our own world, with `key` and `names` (see scripts.py).

const ask = (doc, question, relatedTarget) =>
  !doc.defaultView.performance.dispatchEvent(new MouseEvent(key + question, { cancelable: true, relatedTarget }));
const styleOf = (element) => getComputedStyle(element);
const force = (element, styles) => {
  for (const [name, value] of Object.entries(styles)) element.style.setProperty(name, value, "important");
};
const within = (roots, selector) => roots.flatMap((root) => [...root.querySelectorAll(selector)]);
const parentOf = (element) => element.parentElement ?? element.getRootNode().host;

// A document, then every shadow root in it.
function rootsOf(doc) {
  const closed = new Map(), probe = doc.createElement("template");
  probe.addEventListener(key, () => closed.set(probe.parentNode.host, probe.parentNode));
  ask(doc, "roots", probe);
  const roots = [doc];
  for (const root of roots) {
    const walker = doc.createTreeWalker(root, NodeFilter.SHOW_ELEMENT);
    for (let element; (element = walker.nextNode()); ) {
      const shadow = element.shadowRoot ?? (closed.size && closed.get(element));
      if (shadow) roots.push(shadow);
    }
  }
  return roots;
}

function documents() {
  const found = [document];
  for (const doc of found)
    for (const frame of doc.querySelectorAll("iframe")) if (frame.contentDocument) found.push(frame.contentDocument);
  return found;
}
