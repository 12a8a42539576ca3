// Reads an archived page as a reader would, with scripts off. It shares a scope with render/js/sight.js.

const PRESSABLE = "label,summary,[popovertarget],input[type=checkbox],input[type=radio],select";
const HOVERED = /:(hover|focus-within|focus-visible|focus|target)(?![\w-])/g;
const MAX_PRESSES = 1000, MAX_LINKS = 400;

function* rulesIn(sheet) {
  for (const rule of sheet.cssRules ?? []) {
    yield rule;
    yield* rulesIn(rule.styleSheet ?? rule);
  }
}

// The units that no press, hover or focus brings into view.
function outOfReach() {
  let left = unitsIn(document.body), presses = 0;
  const tried = new Set(), switches = [...document.querySelectorAll("input[type=checkbox],input[type=radio],details,option")];
  const flagOf = (element) => ({ input: "checked", details: "open", option: "selected" })[element.localName];
  const look = () => {
    finishAnimations();
    const shows = sight();
    left = left.filter((unit) => !shows(unit));
    return shows;
  };
  (function pressAll() {
    const shows = look(), flags = switches.map((each) => each[flagOf(each)]);
    const fresh = [...document.querySelectorAll(PRESSABLE)].filter((each) => !tried.has(each) && shows(each));
    for (const control of fresh) tried.add(control);
    for (const control of fresh) for (const option of control.options ?? [null]) {
      if (!left.length || control.disabled || presses++ > MAX_PRESSES) continue;
      const hit = onTopOf(control).find((each) => control.contains(each) && !each.closest("a[href]"));
      if (!hit) { tried.delete(control); break; }
      option ? (option.selected = true) : hit.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true }));
      pressAll();
      control.popoverTargetElement?.togglePopover(false);
      switches.forEach((each, at) => { each[flagOf(each)] = flags[at]; });
      finishAnimations();
    }
  })();
  const hovered = left.length ? [...document.styleSheets].flatMap((sheet) => [...rulesIn(sheet)]) : [];
  for (const rule of hovered.filter(({ selectorText }) => selectorText?.match(HOVERED))) {
    rule.was = rule.selectorText;
    rule.selectorText = rule.was.replace(HOVERED, ":is(*,.hovered)");
  }
  tried.clear();
  look();
  for (const rule of hovered) if (rule.was) rule.selectorText = rule.was;
  finishAnimations();
  return left;
}

function coveredLinks() {
  const shows = sight(), all = [...document.querySelectorAll("a[href]")], step = Math.ceil(all.length / MAX_LINKS);
  const links = all.filter((link, at) => at % step === 0 && unitsIn(link).some(shows));
  return links.filter((link) => {
    const hits = onTopOf(link).filter(Boolean);
    // A card is often made one large link, on purpose.
    const isCover = (hit) => !link.contains(hit) && !hit.contains(link) && !hit.closest("[data-fs-part]") && hit.closest("a")?.href !== link.href;
    return hits.length && hits.every(isCover);
  });
}

// Text that is hidden on any site, until something goes wrong or is printed.
function isAside(unit) {
  for (let box = unit.parentElement; box && box !== document.body; box = box.parentElement)
    if (box.matches("form,[role=alert],[role=status],[role=tooltip],[aria-live]") || /sr-only|visually|screen-?reader|skip|print|error|success|toast|search|mathml|template|load/i.test(`${box.id} ${box.getAttribute("class")}`))
      return true;
  return false;
}

function survey() {
  if (document.body?.localName !== "body") return null;
  finishAnimations();
  const units = unitsIn(document.body), isBlank = units.length > 0 && !units.some(sight());
  const covered = coveredLinks().map((link) => link.textContent.trim().slice(0, 40)), hidden = new Set(outOfReach());
  const leadsOn = (unit) => /^[^#]/.test(unit.parentElement.closest("a[href]")?.getAttribute("href") ?? "");
  const wordsIn = (some) => [...new Set(some.filter(isText).flatMap((unit) => wordsOf(unit.data)))];
  const shown = units.filter((unit) => !hidden.has(unit));
  return {
    isBlank,
    covered,
    links: shown.filter(leadsOn).length,
    shown: wordsIn(shown),
    hidden: wordsIn([...hidden].filter((unit) => !isAside(unit))),
  };
}
