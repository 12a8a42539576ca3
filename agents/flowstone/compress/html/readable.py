"""A copy of a page's part with what a reader can get at, each panel under its label, and nothing else."""

import copy
import itertools
import re
from collections import Counter

from turbohtml import Document, Element, Text

from flowstone.compress.html.formulas import write_formulas
from flowstone.content.text import CODE_CSS, for_layout

MAX_SHEETS = 100_000  # characters

_UNREAD = (
    f"{CODE_CSS}, svg, iframe, object, embed, canvas, video, audio, select, textarea, input,"
    "rp, .headerlink, .linenos, .lineno"
)
_FURNITURE = (
    "noscript, dialog, nav, button, [role=navigation], [role=search], [role=dialog],"
    ".sr-only, .visually-hidden, .screen-reader-text"
)
_HIDING = re.compile(
    r"display\s*:\s*none|visibility\s*:\s*hidden|(?:left|top|text-indent)\s*:\s*-\d{4,}px", re.I
)
_NO_SIZE = re.compile(r"font-size\s*:\s*0(?:px|r?em|pt)?\s*(?:[;!}]|$)", re.IGNORECASE)
_CLASS_RULE = re.compile(r"(?:^|(?<=\}))\s*\.([\w-]+)\s*\{([^{}]*)(?=\})")
_AT_BLOCK = re.compile(r"@[^{};]*\{(?:[^{}]*+\{[^{}]*+\})*+\s*\}")
_OPENS = (
    "button, summary, label, dt, [onclick], [role=button], [aria-expanded], [data-toggle], [data-bs-toggle]"
)
_PANEL = re.compile(
    r"tab(?!le)|pane|accordion|collaps|faq|answer|toggle|slide|more|expand|spoiler|open", re.I
)
_ICONS = (
    ("✓", re.compile(r"check|tick\b|\byes\b")),
    ("✗", re.compile(r"times|xmark|cross|close|\bno\b|-x\b")),
)


def readable(element: Element, document: Document) -> Element:
    region = copy.deepcopy(element)
    write_formulas(region)
    for_layout(region)
    _name_icons(region)
    _label_panels(region)
    region.remove(_UNREAD)
    if hidden := [*region.select(_FURNITURE), *_unreachable(region, document)]:
        # A table of contents may be one <nav>, and a forum may put its whole thread in <noscript>.
        half = length(region) / 2
        for part in hidden:
            if length(part) <= half:
                part.extract()
    return region


def length(element: Element) -> int:
    return len(" ".join(element.text.split()))


def _name_icons(region: Element) -> None:
    """In a table's cell, a picture or a ticked box is the value."""
    for box in region.select(
        ":is(td, li) input[type=checkbox]:not(:is(form, label, nav) li *):not(:has(+ label))"
    ):
        box.replace_with(Text("☑ " if "checked" in box.attrs else "☐ "))
    for spoken in region.select("td :is(.sr-only, .visually-hidden, .screen-reader-text)"):
        spoken.attrs["class"] = ""
    for cell in region.select("td:has(svg, i, [aria-label], [title]), td[aria-label], td[title]"):
        drawn = sum(map(length, cell.select("svg")))
        if length(cell) > drawn or cell.select_one("img[alt]:not([alt=''])"):
            continue
        parts = [*cell.select("*"), cell]
        names = (
            each.text if each.tag == "title" else each.attr("aria-label") or each.attr("title")
            for each in parts
        )
        classes = " ".join(each.attr("class") or "" for each in parts)
        shapes = (sign for sign, pattern in _ICONS if pattern.search(classes))
        cell.append(Text(next(filter(None, names), None) or next(shapes, "")))


def _label_panels(region: Element) -> None:
    tabs, panels = region.select("[role=tab]"), region.select("[role=tabpanel]")
    by_id = {each.attr("id"): each for each in panels if each.attr("id")}
    by_label = {each.attr("aria-labelledby"): each for each in panels if each.attr("aria-labelledby")}
    for number, tab in enumerate(tabs):
        named = by_id.get(tab.attr("aria-controls") or (tab.attr("href") or "").removeprefix("#"))
        panel = (
            named or by_label.get(tab.attr("id")) or (panels[number] if len(tabs) == len(panels) else None)
        )
        if panel is not None and tab.parent is not None and tab not in panel.ancestors:
            panel.insert(0, _label(tab))
            tab.extract()
    for group in region.select(".tabbed-set:has(> .tabbed-labels)"):  # as MkDocs writes them
        labels = group.select(":scope > .tabbed-labels > label")
        for label, panel in zip(labels, group.select(":scope > .tabbed-content > *"), strict=False):
            panel.insert(0, _label(label.extract()))
    for button in region.select("button"):
        if button.closest("h2, h3, h4, h5, h6, dt, summary, th, [role=tablist]"):
            button.tag = "span"
        elif button.matches("[role=tab]") or (
            _is_question(button) and not button.closest("nav, header, footer")
        ):
            button.tag = "p"


def _label(control: Element) -> Element:
    return Element("p", children=[Element("strong", children=[Text(" ".join(control.text.split()))])])


def _is_question(button: Element) -> bool:
    """Or any other heading of a folded part, which a menu's button and "Buy now" are not."""
    if button.text.strip().endswith(("?", "？")) or "?" in button.text[-6:]:
        return True
    if button.matches("[aria-haspopup]") or not button.text.strip():
        return False
    following = next((each for each in button.next_siblings if isinstance(each, Element)), None)
    is_folding = button.matches("[aria-expanded], [aria-controls]") or _PANEL.search(
        button.attr("class") or ""
    )
    is_hidden = following is not None and _is_hidden(following)
    return bool(is_folding or is_hidden) and (following is None or not following.select_one("li > a"))


def _is_hidden(element: Element) -> bool:
    style = element.attr("style") or ""
    is_tiny = _NO_SIZE.search(style) and element.select_one("*") is None
    return element.attr("hidden") not in (None, "until-found") or bool(_HIDING.search(style) or is_tiny)


def _unreachable(region: Element, document: Document) -> list[Element]:
    """What is hidden, and has nothing that would show it."""
    hidden = [
        each
        for each in region.select(
            "[hidden], [style*=none], [style*=hidden], [style*='-9'], [style*='-10'], [style*=font-size]"
        )
        if _is_hidden(each)
    ]
    if classes := _hiding_classes(document):
        hidden += region.select(", ".join(f'[class~="{name}"]' for name in classes))
    hidden = [each for each in hidden if not each.matches("[role=tabpanel]") and each.text.strip()]
    if not hidden:
        return []
    controls = document.select("[aria-controls], [data-target], [data-bs-target], a[href^='#']")
    names = ("aria-controls", "data-target", "data-bs-target", "href")
    targets = {
        word for each in controls for name in names for word in (each.attr(name) or "").lstrip("#").split()
    }
    return [each for each in hidden if each.attr("id") not in targets and not _has_opener(each)]


def _has_opener(element: Element) -> bool:
    if any(name.startswith("data-fs-") for name in element.attrs):  # a state that a render has reached
        return True
    kind = (element.attr("class") or "").split()[:1]
    near = itertools.chain(
        *(itertools.islice(each, 40) for each in (element.previous_siblings, element.next_siblings))
    )
    alike = (
        each for each in near if isinstance(each, Element) and (each.attr("class") or "").split()[:1] == kind
    )
    if kind and _is_hidden(element) and not all(map(_is_hidden, alike)):  # one of a set, shown in turn
        return True
    before = next((each for each in element.previous_siblings if isinstance(each, Element)), None)
    is_after_control = before is not None and (before.matches(_OPENS) or before.text.rstrip().endswith("?"))
    return is_after_control or bool(_PANEL.search(f"{element.attr('class')} {element.attr('id')}"))


def _hiding_classes(document: Document) -> list[str]:
    """Those that the page's own sheets hide, and name in no other rule."""
    sheets = "".join(sheet.text for sheet in document.select("style:not([media], noscript *)"))
    if len(sheets) > MAX_SHEETS or not _HIDING.search(sheets):
        return []
    hiding = [name for name, body in _CLASS_RULE.findall(_AT_BLOCK.sub("", sheets)) if _HIDING.search(body)]
    uses = Counter(re.findall(r"\.([\w-]+)", sheets)) if hiding else Counter()
    return [name for name in hiding if uses[name] == 1][:50]
