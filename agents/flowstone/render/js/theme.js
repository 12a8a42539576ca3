// Gives a dark theme that scripts choose to the readers who ask for one, by a media query.

const HOSTS = { html: ":root", body: ":root>body" };
const isSheet = "link[rel~=stylesheet i]:not([disabled])";

// The marks by which a script may choose a theme.
function themeMarks() {
  const sheets = [...document.querySelectorAll(isSheet)].filter((link) => !link.sheet?.disabled && !/scheme/.test(link.media) && matchMedia(link.media || "all").matches);
  return { html: attributesOf(document.documentElement), body: attributesOf(document.body), sheets: sheets.map((link) => link.href) };
}

// Facts about the root and the body, and the sheets that come and go: the same for every page of a site.
function themeChange(light, dark) {
  const changes = Object.keys(HOSTS).flatMap((host) => {
    const [before, after] = [light, dark].map((marks) => spread(marks[host]));
    return Object.keys({ ...before, ...after }).filter((name) => before[name] !== after[name]).map((name) => [host, name, after[name] ?? null]);
  });
  const only = (one, other) => one.sheets.filter((href) => !other.sheets.includes(href));
  return { changes, added: only(dark, light), removed: only(light, dark) };
}

// The author's text, since the browser writes a shorthand with a variable in it back as nothing.
const sheetTexts = new Map();

async function readSheets() {
  await Promise.allSettled([...document.querySelectorAll(isSheet)].map(async ({ href }) => {
    const answer = await fetch(href, { cache: "force-cache", signal: AbortSignal.timeout(MAX_ANSWER) });
    const whole = (link) => (/^(#|%23|data:)/.test(link) ? link : URL.parse(link, answer.url)?.href ?? link);
    const text = (await answer.text()).replace(/(url\(\s*["']?|@import\s*["'])([^"')\s]+)/g, (_, start, link) => start + whole(link));
    if (answer.ok) sheetTexts.set(href, text);
  }));
}

// Each sheet that tests those marks gets a twin, in which its tests come out as they would in the dark.
function applyTheme({ changes, added, removed }) {
  const hosts = Object.entries(HOSTS).map(([name, selector]) => {
    const light = document.querySelector(selector), dark = inertDocument.importNode(light);
    for (const [host, key, value] of changes) if (host === name) setFact(dark, key, value);
    return { selector, light, dark };
  });
  const marks = changes.map(([, key]) => key).filter((key) => /^\.?[\w-]+$/.test(key));
  const tests = new RegExp(marks.map((key) => (key[0] === "." ? `\\${key}(?![\\w-])` : `\\[${key}(?![\\w-])[^\\]]*\\]`)).join("|") || "(?!)", "g");
  const inTheDark = (test) => hosts.reduce((written, { selector, light, dark }) => {
    if (light.matches(test) === dark.matches(test)) return written;
    return dark.matches(test) ? `:is(${written},:where(${selector}))` : `${written}:where(:not(${selector}))`;
  }, test);
  const narrowed = (media, scheme) => `${media && media !== "all" ? `${media.split(",")[0]} and ` : ""}(prefers-color-scheme:${scheme})`;
  for (const owner of document.querySelectorAll(`${isSheet},style:not([data-fs-rules])`)) {
    const isLive = owner.sheet && !owner.sheet.disabled;
    const own = owner.localName === "style" && isLive && (owner.textContent.trim() || rulesOf(owner.sheet).join("\n"));
    const css = (isLive && (own || sheetTexts.get(owner.href))) || "";
    const twin = css.replace(/(?<=^|[{};])[^{};]+\{/g, (prelude) => prelude.replace(tests, inTheDark));
    if (twin === css && !removed.includes(owner.href)) continue;
    if (twin !== css) owner.after(newStyle(document, twin, narrowed(owner.media, "dark")));
    if (twin !== css && owner.localName === "link") owner.nextElementSibling.dataset.fsShared = "";
    owner.media = narrowed(owner.media, "light");
    mended++;
  }
  for (const href of added) document.head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href, media: DARK }));
  const inline = changes.filter(([, key]) => key[0] === ";").map(([host, key, value]) => `${HOSTS[host]}{${important({ [key.slice(1)]: value ?? "revert-layer" })}}`);
  if (inline.length) setRules(newRules("needed"), inMedia(DARK, inline.join("\n")));
}

const hasDarkStyles = () => widgets.length > 0 && mediaOf().some((text) => /color-scheme: ?dark/.test(text));
const asksForScheme = () => !!document.body && ask(document, "scheme");
