// A reader of a live page: scrolls through it, presses whatever looks pressable, and notes each word that shows.
// It shares only `sight` with the crawler, and knows nothing of widgets or states.

const LIVE_CONTROLS = "button,summary,label,[role=button],[role=tab],[onclick],[aria-expanded],a:not([href]),a[href='#']";
const wait = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function wordsInView(into) {
  finishAnimations();
  const shows = sight(), size = into.size;
  for (const unit of unitsIn(document.body)) if (isText(unit) && shows(unit)) wordsOf(unit.data).forEach((word) => into.add(word));
  return into.size > size;
}

function readLive() {
  const words = new Set(), pressed = new Set();
  let presses = 0, isRefused = false;
  navigation.addEventListener("navigate", (event) => event.destination.sameDocument || event.preventDefault());
  // What a page says on copying or sending is no content.
  for (const [owner, name] of [[Clipboard.prototype, "writeText"], [Document.prototype, "execCommand"], [window, "open"]])
    owner[name] = async () => { isRefused = true; };
  const pressable = () => {
    const shows = sight(), isPointer = (each) => each && styleOf(each).cursor === "pointer";
    return [...document.querySelectorAll("body *")].filter((each) => !pressed.has(each) && shows(each)
      && (each.matches(LIVE_CONTROLS) || (isPointer(each) && !isPointer(each.parentElement)))
      && !each.closest("a[href]:not([href='#']),form,select,input") && !/search|copy|execute/i.test(each.outerHTML.slice(0, 300)));
  };
  async function press(element) {
    element.scrollIntoView({ block: "center", behavior: "instant" });
    const { x, y, width, height } = element.getBoundingClientRect(), hit = document.elementFromPoint(x + width / 2, y + height / 2);
    if (!element.contains(hit) || hit.closest("a[href]:not([href='#'])") || presses++ > 400) return null;
    isRefused = false;
    for (const type of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"])
      hit.dispatchEvent(new MouseEvent(type, { bubbles: true, cancelable: true, view: window }));
    for (let round = 0; round < 3; round++) (await wait(35), finishAnimations());
    return !isRefused && wordsInView(words);
  }
  // What a press brings into view is tried first, and a control is pressed for as long as it brings words.
  async function pressAll(waiting) {
    for (const element of waiting) pressed.add(element);
    for (const element of waiting) {
      for (let isNew = true; isNew; ) {
        isNew = await press(element);
        if (isNew === null) pressed.delete(element);
        else await pressAll(pressable().filter((each) => !waiting.includes(each)));
      }
    }
  }
  return (async () => {
    for (let top = 0; top < document.documentElement.scrollHeight; top += innerHeight / 2) {
      scrollTo({ top, behavior: "instant" });
      await wait(130);
      wordsInView(words);
    }
    for (let round = 0; round < 2; round++) await pressAll(pressable());
    return [...words];
  })();
}

// Any word of the page's own that a reader of the archived page can bring into view.
function readOffline() {
  const hidden = new Set(outOfReach());
  return unitsIn(document.body).filter((unit) => isText(unit) && !hidden.has(unit)).flatMap((unit) => wordsOf(unit.data));
}
