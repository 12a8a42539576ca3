// Runs in the page's own world before its scripts, and notes what the DOM does not show.
// It adds no global. Our own world asks through events on `performance`, which document.open() leaves alone.
(key, more) => {
  const MAX_TIMER = 2500, MAX_PLAN = 60000, MAX_THROTTLE = 120;
  const { apply, construct } = Reflect;
  const timers = new Set(), polls = new Set(), throttles = new Set(), fired = new WeakSet(), closedRoots = [], editedSheets = new Set();
  let hasUnseenWork = false, watchesScrolling = false, hasYielded = false;
  const plans = new Map(); // longer timers, which only an unfinished page waits for: whether each runs once

  const wrap = (owner, name, trap) => {
    if (owner?.[name]) owner[name] = new Proxy(owner[name], trap);
  };
  const before = (owner, name, note) => wrap(owner, name, {
    apply(target, self, args) { note(self, args); return apply(target, self, args); },
    construct(target, args, kind) { note(null, args); return construct(target, args, kind); },
  });

  // A timer is awaited once: a callback that has run before, or the tail of a long chain, is a poll.
  let depth = 0;
  const later = setTimeout, every = setInterval;
  for (const name of ["setTimeout", "setInterval"]) wrap(window, name, {
    apply(target, self, [callback, delay, ...rest]) {
      if (delay > MAX_TIMER) {
        const id = apply(target, self, [callback, delay, ...rest]);
        if (delay <= MAX_PLAN) {
          plans.set(id, name === "setTimeout");
          apply(later, window, [() => plans.delete(id), delay]);
        }
        return id;
      }
      if (typeof callback !== "function") {
        setTimeout(() => {}, delay);
        return apply(target, self, [callback, delay]);
      }
      const level = depth + 1;
      const id = apply(target, self, [function (...args) {
        timers.delete(id);
        throttles.delete(id);
        if (name === "setTimeout") polls.delete(id);
        fired.add(callback);
        depth = level;
        try { return apply(callback, this, args); } finally { depth = 0; }
      }, delay, ...rest]);
      if (name === "setTimeout" && level === 1 && delay <= MAX_THROTTLE) throttles.add(id);
      const isPoll = fired.has(callback) || level > 4;
      if (!isPoll) timers.add(id);
      if (isPoll || name === "setInterval") polls.add(id);
      return id;
    },
  });
  for (const name of ["clearTimeout", "clearInterval"]) before(window, name, (_, [id]) => {
    timers.delete(id);
    throttles.delete(id);
    polls.delete(id);
    plans.delete(id);
  });
  // Schedulers, such as React's, cut long work into slices with these.
  for (const [owner, name] of [
    [window, "requestAnimationFrame"], [MessagePort.prototype, "postMessage"], [window.Scheduler?.prototype, "postTask"],
  ]) before(owner, name, () => { hasYielded = true; });
  for (const [owner, name] of [
    [window, "Worker"], [window, "WebSocket"], [window, "EventSource"], [window, "requestIdleCallback"],
    [IDBFactory.prototype, "open"], [WebAssembly, "instantiate"], [WebAssembly, "instantiateStreaming"],
    [HTMLCanvasElement.prototype, "toBlob"], [window.SubtleCrypto?.prototype, "digest"],
  ]) before(owner, name, () => { hasUnseenWork = true; });

  before(window, "IntersectionObserver", () => { watchesScrolling = true; });
  before(EventTarget.prototype, "addEventListener", (_, [type]) => {
    if (type === "scroll" || type === "scrollend") watchesScrolling = true;
  });
  for (const owner of [window, Document.prototype, HTMLElement.prototype]) {
    const property = Object.getOwnPropertyDescriptor(owner, "onscroll");
    before(property, "set", () => { watchesScrolling = true; });
    Object.defineProperty(owner, "onscroll", property);
  }

  wrap(Element.prototype, "attachShadow", {
    apply(target, self, args) {
      const root = apply(target, self, args);
      if (root.mode === "closed") closedRoots.push(root);
      return root;
    },
  });
  for (const name of ["insertRule", "deleteRule", "addRule", "removeRule"])
    before(CSSStyleSheet.prototype, name, (sheet) => editedSheets.add(sheet));
  // WebGL otherwise clears its picture once it has been shown.
  before(HTMLCanvasElement.prototype, "getContext", (_, args) => {
    if (/webgl/.test(args[0])) args[1] = { ...args[1], preserveDrawingBuffer: true };
  });

  // A frame's script may remove itself along with the rest of the body.
  let hadScript = false;
  if (window !== top) new MutationObserver((_, observer) => {
    if ((hadScript = document.scripts.length > 0)) observer.disconnect();
  }).observe(document, { subtree: true, childList: true });

  const answer = (question, isSo) =>
    performance.addEventListener(key + question, (event) => isSo(event) && event.preventDefault());
  answer("script", () => hadScript);
  answer("timers", () => timers.size);
  answer("soon", () => throttles.size);
  answer("unseen", () => hasUnseenWork || polls.size);
  answer("plans", () => {
    const isSo = plans.size || hasYielded;
    hasYielded = false;
    return isSo;
  });
  answer("appointment", () => [...plans.values()].includes(true));
  answer("scrolling", () => watchesScrolling);
  // Worlds share nodes but no objects, so the asker's probe visits each closed root.
  answer("roots", ({ relatedTarget: probe }) => {
    for (const root of closedRoots) {
      root.appendChild(probe).dispatchEvent(new Event(key));
      probe.remove();
    }
  });
  answer("sheets", () => editedSheets.forEach((sheet) => sheet?.ownerNode?.dispatchEvent(new Event(key))));
  more({ key, wrap, before, answer, later, every });
  watchesScrolling = false; // it was we who listened
}
