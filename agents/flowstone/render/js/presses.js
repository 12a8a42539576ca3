// Runs in the page's own world, like hooks.js. It notes what scripts listen to and look for.
// Once controls are being pressed, it stops the page's clock and keeps a press from doing anything lasting.
({ key, wrap, before, answer, later, every }) => {
  const MAX_SELECTORS = 2000, MAX_DELAY = 1500, MAX_HURRIED = 500, MAX_TICK = 100;
  const { apply } = Reflect;
  const listeners = { click: new Set(), hover: new Set() }, selectors = new Set();
  let isPressing = false, pending = 0, frames = 0, asksForScheme = false;
  const tell = (what, detail = "", target = performance) => target.dispatchEvent(new CustomEvent(key + what, { detail }));
  const instead = (owner, name, act) => wrap(owner, name, {
    apply: (target, self, args) => (isPressing ? act(self, args, () => apply(target, self, args)) : apply(target, self, args)),
  });
  const setter = (owner, name, change) => {
    const property = Object.getOwnPropertyDescriptor(owner, name);
    change(property);
    Object.defineProperty(owner, name, property);
  };

  before(EventTarget.prototype, "addEventListener", (self, [type]) => {
    if (!(self instanceof Element)) return;
    if (/^(click|(mouse|pointer)down)$/.test(type)) listeners.click.add(self);
    if (/^(mouse|pointer)(enter|over)$/.test(type)) listeners.hover.add(self);
  });
  for (const [name, kind] of [["onclick", "click"], ["onmouseenter", "hover"], ["onmouseover", "hover"]])
    setter(HTMLElement.prototype, name, (property) => before(property, "set", (self) => listeners[kind].add(self)));
  answer("listeners", () => {
    for (const [kind, elements] of Object.entries(listeners)) for (const each of elements) tell("listens", kind, each);
  });

  const lookups = { querySelector: "", querySelectorAll: "", closest: "", matches: "" };
  Object.assign(lookups, { getElementById: "#", getElementsByClassName: ".", getElementsByTagName: "" });
  for (const owner of [Document.prototype, Element.prototype]) for (const [name, sign] of Object.entries(lookups))
    before(owner, name, (_, [text]) => typeof text === "string" && selectors.size < MAX_SELECTORS && selectors.add(sign + text));
  answer("selectors", () => tell("sought", [...selectors].join(" ")));

  // A dark screen is only ever shown to learn the dark theme, which a stored choice of theme would hide.
  const isDark = matchMedia("(prefers-color-scheme: dark)").matches, THEME = /theme|palette|scheme|dark|light|appearance/i;
  before(window, "matchMedia", (_, [query]) => { asksForScheme ||= /color-scheme/.test(query); });
  answer("scheme", () => asksForScheme);
  if (isDark) wrap(Storage.prototype, "getItem", {
    apply: (target, self, args) => (THEME.test(args[0]) ? null : apply(target, self, args)),
  });

  const unsaved = { apply: (target, self, args) => (isPressing || isDark ? undefined : apply(target, self, args)) };
  for (const name of ["setItem", "removeItem", "clear"]) wrap(Storage.prototype, name, unsaved);
  setter(Document.prototype, "cookie", (property) => wrap(property, "set", unsaved));
  instead(WebSocket.prototype, "send", () => {});
  for (const [owner, name] of [
    [window, "print"], [window, "alert"], [window, "confirm"], [window, "prompt"], [Document.prototype, "execCommand"],
  ]) instead(owner, name, () => void tell("acted"));
  for (const [owner, name] of [
    [window.Clipboard?.prototype, "writeText"], [window.Clipboard?.prototype, "write"], [Navigator.prototype, "share"],
    [Element.prototype, "requestFullscreen"],
  ]) instead(owner, name, async () => void tell("acted"));
  instead(HTMLFormElement.prototype, "submit", (form) => void tell("submits", "", form));
  instead(window, "open", (_, [url]) => (tell("leads", String(url ?? "")), null));
  instead(Element.prototype, "scrollIntoView", (element) => void tell("jumps", "", element));
  for (const name of ["scroll", "scrollTo"]) instead(window, name, (_, [x, y]) => void tell("scrolls", String(x?.top ?? y)));
  for (const name of ["pushState", "replaceState"]) instead(History.prototype, name, (_, [, , url], go) => {
    if (!url || new URL(url, location).pathname === location.pathname) return go();
    tell("leads", String(url));
    throw new DOMException("", "AbortError"); // or its router would go on to draw the other page
  });

  const timers = new Set(), done = () => pending--;
  wrap(window, "setTimeout", {
    apply(target, self, [callback, delay, ...rest]) {
      if (!isPressing) return apply(target, self, [callback, delay, ...rest]);
      if (delay > MAX_DELAY) return later(() => {});
      // Most wait for an animation, and those are finished at once. A long one may be a request's time limit.
      const due = performance.now() + delay, id = every(() => {
        if (delay > MAX_HURRIED && pending > 0 && performance.now() < due) return;
        clearTimeout(id);
        typeof callback === "function" ? callback(...rest) : later(callback);
      }, delay / 10);
      timers.add(id);
      return id;
    },
  });
  before(window, "clearTimeout", (_, [id]) => timers.delete(id));
  instead(window, "setInterval", (_, [, delay], go) => (delay > MAX_TICK ? later(() => {}) : (frames++, go())));
  instead(window, "requestAnimationFrame", (_, __, go) => (frames++, go()));
  instead(window, "fetch", (_, __, go) => (pending++, go().finally(done)));
  instead(XMLHttpRequest.prototype, "send", (request, _, go) => {
    request.addEventListener("loadend", done, { once: true });
    pending++;
    return go();
  });
  // What follows the reader down the page, such as a menu's mark, would be taken for the work of a press.
  addEventListener("scroll", (event) => isPressing && event.target === document && event.stopImmediatePropagation(), true);
  answer("press", () => {
    for (let id = later(() => {}), end = id - 1e4; id > Math.max(end, 0); id--) clearTimeout(id);
    isPressing = true;
  });
  answer("awaits", () => timers.size);
  answer("fetches", () => pending > 0);
  answer("animates", () => {
    const isSo = frames > 0;
    frames = 0;
    return isSo;
  });
}
