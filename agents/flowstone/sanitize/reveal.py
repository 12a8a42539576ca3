"""Leaves a page readable once its scripts are gone: cookie banners go, and tabs and accordions open.

This goes by markup alone. The renderer uses the same names, and has computed styles besides.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from turbohtml import Document, Element, Text

from flowstone.sanitize.patch import RULES

BANNERS = (
    "#onetrust-consent-sdk,#onetrust-banner-sdk,#CybotCookiebotDialog,#CybotCookiebotDialogBodyUnderlay,"
    "#usercentrics-root,#usercentrics-cmp-ui,#didomi-host,#qc-cmp2-container,#truste-consent-track,"
    "#cookie-law-info-bar,#cmplz-cookiebanner-container,#iubenda-cs-banner,#BorlabsCookieBox,#cmpbox,"
    "#cmpbox2,#cc-main,#hs-eu-cookie-confirmation,[id^=sp_message_container],.cc-window,.osano-cm-window,"
    ".cky-consent-container,.cky-overlay,.fc-consent-root"
)
MAYBE_BANNERS = (
    ":is(div,section,aside,dialog,form,iframe):is([id*=cookie i],[class*=cookie i],[id*=consent i],"
    "[class*=consent i],[id*=gdpr i],[class*=gdpr i],[role$=dialog],[aria-modal=true])"
)
CONSENT = re.compile(r"cookie|consent|gdpr|your privacy|einwillig|datenschutz|traceurs|куки", re.IGNORECASE)
AGREES = re.compile(
    r"^(?=.{0,40}$).*(accept|agree|allow|got it|understand|reject|decline|dismiss|\bok(ay)?\b|akzept|zustimm"
    r"|verstanden|acept|accett|aceit|akkoord|zgadzam|godkänn|принять|同意)",
    re.IGNORECASE,
)

PANELS = (
    "[role=tabpanel],.tab-pane,.tab-panel,.tabcontent,.tabs-panel,.ui-tabs-panel,.collapse,.accordion-collapse,"
    ".accordion-content,.accordion-panel,.accordion-body,.accordion__content,.accordion__panel,"
    ".ui-accordion-content,.uk-accordion-content,.elementor-tab-content,.et_pb_toggle_content,.w-tab-pane,"
    ".vc_tta-panel-body,.MuiCollapse-root,.collapsible-body,.faq-answer,.faq__answer"
)
MAYBE_PANELS = ".answer,.tab-content,[class*=accordion i] > *,[class*=faq i] > *,[id*=faq i] > *"
CONTROLS = "[aria-controls]:is([aria-expanded],[role=tab]):not([aria-haspopup],[role=combobox])"
QUESTIONS = "h2,h3,h4,h5,h6,dt,button,[role=button],[onclick],[class*=question i],[class*=toggle i],.q"
CHROME = (
    "nav,body > header,dialog,[role=navigation],[role=banner],[role^=menu],[role$=dialog],[role=listbox],"
    "[role=tooltip],[role=alert],[role=search],[popover],[aria-modal],.modal,.navbar,.dropdown,.offcanvas"
)
NOT_CONTENT = re.compile(
    r"menu|(\b|_)nav|modal|pop-?(up|over)|dropdown|drawer|sidebar|tooltip|overlay|lightbox|search|toast"
    r"|spinner|loader|error|success|template|mobile|print",
    re.IGNORECASE,
)
SHOWN = {
    "visibility": "visible",
    "opacity": "1",
    "height": "auto",
    "max-height": "none",
    "content-visibility": "visible",
}

_HIDDEN = "[hidden],[style*=none i],[aria-hidden=true]"
_INLINE_NONE = re.compile(r"(?:^|;)\s*display\s*:\s*none", re.IGNORECASE)
_INLINE_LOCK = re.compile(
    r"(?:^|(?<=;))\s*(?:overflow(?:-y)?\s*:\s*hidden|position\s*:\s*fixed)[^;]*;?", re.I
)
_OPEN = re.compile(r"(?:^|[\s_-])(?:active|show|in|open|selected|current|entered)(?:\s|$)")
_OVERLAY = re.compile(
    r"banner|bar\b|notice|consent|wall|popup|modal|overlay|dialog|fixed|gdpr", re.IGNORECASE
)
_BACKDROP = re.compile(r"backdrop|overlay|underlay|scrim", re.IGNORECASE)
_LOCK = re.compile(
    r"(?:no|lock|disable|prevent)[-_]?scroll|scroll[-_]?lock|overflow-hidden|(?:modal|popup)-open"
)
_SHOWN = ";".join(f"{name}:{value}!important" for name, value in SHOWN.items())
# Only these can match the selectors above, and a page has far fewer of them than it has elements.
_BOXES = "div,section,aside,dialog,form,iframe,article"
_TABS = (
    "[role=tab],[data-bs-toggle=tab],[data-toggle=tab],[data-bs-toggle=pill],[data-toggle=pill],[data-tab]"
)
_POINTERS = ("aria-controls", "data-bs-target", "data-target", "href", "data-tab")


def reveal(document: Document) -> Counter[str]:
    """Counts the banners that went. Call it before the page is cleaned, while it has its handlers."""
    banners = [
        box for box in document.select(f":is({_BOXES}):is({BANNERS},{MAYBE_BANNERS})") if _is_banner(box)
    ]
    for banner in banners:
        _remove(banner)
    if banners:
        _unlock(document)
    # Where a browser has tried the controls, it has also opened what they do not.
    for panel in () if document.select_one(RULES) else dict.fromkeys(_shut_panels(document)):
        if _is_content(panel):
            _show(panel)
    _label_tabs(document)
    return Counter({"consent_walls": len(banners)} if banners else {})


def _name(element: Element) -> str:
    return f"{element.attr('id') or ''} {element.attr('class') or ''}"


def _is_banner(box: Element) -> bool:
    if box.matches(BANNERS):
        return True
    signs = f"{_name(box)} {box.attr('role') or ''} {box.attr('style') or ''}"
    if not _OVERLAY.search(signs) or box.closest("main,article") or box.select_one("main,article,nav,h1"):
        return False
    text = box.text
    if (
        len(text) > 5000
        or not CONSENT.search(text)
        or box.select_one("textarea,[type=email],[type=password]")
    ):
        return False
    buttons = box.select("button,[role=button],[onclick],input,a")
    return any(AGREES.search(each.text.strip() or each.attr("value") or "") for each in buttons)


def _remove(banner: Element) -> None:
    parent = banner.parent
    banner.extract()
    if isinstance(parent, Element):
        for box in parent, *parent.children:
            is_backdrop = isinstance(box, Element) and box.tag == "div" and _BACKDROP.search(_name(box))
            if (
                is_backdrop
                and isinstance(box, Element)
                and not box.text.strip()
                and not box.select_one("img")
            ):
                box.extract()


def _unlock(document: Document) -> None:
    for box in document.select("html,body"):
        if classes := box.attr("class"):
            box.attrs["class"] = " ".join(name for name in classes.split() if not _LOCK.search(name))
        # A stylesheet may hold the lock too.
        style = _INLINE_LOCK.sub("", box.attr("style") or "")
        box.attrs["style"] = f"{style};overflow-y:visible!important".lstrip(";")
    for box in document.select("body > [inert]"):
        del box.attrs["inert"]


def _is_hidden(element: Element) -> bool:
    return "hidden" in element.attrs or bool(_INLINE_NONE.search(element.attr("style") or ""))


def _shut_panels(document: Document) -> Iterator[Element]:
    for panel in document.select(f":is({_BOXES},p,dd,ul,li):is({PANELS})"):
        if _is_hidden(panel) or not _OPEN.search(panel.attr("class") or ""):
            yield panel
    controls = document.select(CONTROLS)
    by_id = {each.attr("id"): each for each in reversed(document.select("[id]"))} if controls else {}
    for control in controls:
        is_shut = "false" in (control.attr("aria-expanded"), control.attr("aria-selected"))
        if is_shut and not control.closest(CHROME) and not NOT_CONTENT.search(_label(control)):
            yield from (
                by_id[name] for name in (control.attr("aria-controls") or "").split() if name in by_id
            )
    # A question and its answer have no markup of their own: they are known by coming in pairs.
    alike = defaultdict(list)
    for panel in filter(_is_hidden, document.select(_HIDDEN)):
        question = next((node for node in panel.previous_siblings if isinstance(node, Element)), None)
        if panel.matches(MAYBE_PANELS):
            yield panel
        elif (
            question
            and question.matches(QUESTIONS)
            and not _is_hidden(question)
            and not panel.closest("form")
        ):
            alike[question.tag, panel.tag].append(panel)
    yield from (panel for panels in alike.values() if len(panels) > 1 for panel in panels)


def _label_tabs(document: Document) -> None:
    """Panels that stand one below the other each get their tab's words."""
    tabs = document.select(f":is({_TABS}):not([data-fs-control])")
    by_name = {each.attr("id"): each for each in reversed(document.select("[id]"))} if tabs else {}
    labelled = (
        {each.attr("aria-labelledby"): each for each in document.select("[aria-labelledby]")} if tabs else {}
    )
    rows = defaultdict(list)
    for tab in tabs:
        named = (by_name.get((tab.attr(name) or " ").lstrip("#")) for name in _POINTERS)
        panel = next((each for each in named if each not in (None, tab)), labelled.get(tab.attr("id") or " "))
        if panel is not None and not panel.select_one(":scope > [data-fs-part=label]"):
            rows[panel.parent].append((tab, panel))
    for row in rows.values():
        if any("content-visibility" in (panel.attr("style") or "") for _, panel in row):
            for tab, panel in row:
                look = {"data-fs-part": "label", "style": "font-weight:bold;margin:1em 0 .3em"}
                panel.insert(0, Element("div", look, children=[Text(" ".join(tab.text.split()))]))


def _label(control: Element) -> str:
    return f"{_name(control)} {control.attr('aria-label') or ''}"


def _is_content(panel: Element) -> bool:
    if panel.closest(CHROME) or NOT_CONTENT.search(_name(panel)) or panel.select_one("nav,[role=menu]"):
        return False
    return panel.tag not in ("script", "style", "template") and bool(
        panel.text.strip() or panel.select_one("img")
    )


def _show(panel: Element) -> None:
    style = panel.attr("style") or ""
    if "content-visibility" in style:  # the browser has opened it, and knew its layout
        return
    for name in {"hidden", "aria-hidden", "inert"} & set(panel.attrs):
        del panel.attrs[name]
    panel.attrs["style"] = f"{style};display:revert!important;{_SHOWN}".lstrip(";")
