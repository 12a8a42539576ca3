"""Tells whether a page gives its reader nothing, as served or as a browser drew it."""

import re
from typing import Literal

from turbohtml import Document, Element, Node, Text

from flowstone.content.text import is_visible

MIN_CHARACTERS = 40  # a heading fits below this
MAX_NOTICE = 300  # characters of hidden text, such as an error message held ready

# empty: nothing at all. stuck: only a notice such as "Loading…".
# bare: a heading and navigation, round a notice or an empty app root.
Blank = Literal["empty", "stuck", "bare"]

APP_ROOTS = "#root, #app, #__next, #__nuxt, #___gatsby, #svelte, app-root, [data-reactroot], [ng-app]"

_UNDRAWN = frozenset({"title", "defs", "symbol"})  # of an SVG
_CHROME = frozenset({"nav", "header", "footer", "aside"})
_MEDIA = frozenset({"img", "canvas", "video", "audio", "iframe", "frame", "object", "embed", "textarea"})
_SHAPES = frozenset({"path", "rect", "circle", "ellipse", "line", "polyline", "polygon", "use", "image"})
_NOTICE = re.compile(
    r"\W*(loading|please wait)\W*|\W*(loading|please wait)\b.{0,40}(\.\.\.|…)"
    r"|.{0,120}\b(enable|requires?|needs?|without|turn on) javascript\b.{0,120}",
    re.IGNORECASE | re.DOTALL,
)
_SPINNER = re.compile(r"spinner|loader|splash|\bloading\b|progressbar", re.IGNORECASE)
_HIDING = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_BACKGROUND = re.compile(r"\b(?:html|body)\s*\{[^{}]{0,2000}?url\(", re.IGNORECASE)


def blankness(document: Document, rendered: bool = False) -> Blank | None:
    """None for a page with something to read or see. Stops at the first few words."""
    characters, has_chrome, has_notice = 0, False, False
    waiting: list[tuple[Node, bool]] = [(document, False)]
    while waiting:
        node, in_chrome = waiting.pop()
        size = 0
        if isinstance(node, Text):
            text = node.text.strip()
            is_notice = bool(_NOTICE.fullmatch(text))
            has_notice |= is_notice
            size = 0 if is_notice else len(text)
        elif not isinstance(node, Element) or _is_shown(node, rendered):
            if isinstance(node, Element):
                in_chrome |= node.tag in _CHROME
                size = MIN_CHARACTERS * _is_picture(node)
            waiting += [(child, in_chrome) for child in reversed(list(node.children))]
        has_chrome |= bool(size) and in_chrome
        characters += 0 if in_chrome else size
        if characters >= MIN_CHARACTERS:
            return None
    if document.select_one("meta[http-equiv=refresh i][content*=url i]") is not None:
        return None
    if characters or has_chrome:
        return "bare" if has_notice or any(map(_is_vacant, document.select(APP_ROOTS))) else None
    if any(_BACKGROUND.search(style.text) for style in document.select("style")):
        return None
    return "stuck" if has_notice else "empty"


def _is_shown(element: Element, rendered: bool) -> bool:
    if not is_visible(element) or element.tag in _UNDRAWN or (rendered and element.tag == "noscript"):
        return False
    # A page that hides all its text until a script runs still has it, and the sanitizer shows it.
    is_hidden = "hidden" in element.attrs or _HIDING.search(element.attr("style") or "")
    if element.tag == "noscript" or (is_hidden and element.tag not in ("html", "body")):
        return len(element.text.strip()) > MAX_NOTICE
    return True


def _is_picture(element: Element) -> bool:
    is_field = element.tag == "input" and element.attr("type") != "hidden"
    if not (element.tag in _MEDIA or element.tag in _SHAPES or is_field or _has_background(element)):
        return False
    if {element.attr("width"), element.attr("height")} <= {"0", "1"}:  # a tracker's
        return False
    boxes = [each for each in (element, *element.ancestors) if isinstance(each, Element)]
    names = (each.attr(name) or "" for each in boxes[:-2] for name in ("class", "id", "role"))
    return not any(map(_SPINNER.search, names))


def _has_background(element: Element) -> bool:
    return "url(" in (element.attr("style") or "") or "background" in element.attrs


def _is_vacant(root: Element) -> bool:
    return not root.text.strip() and root.select_one(", ".join(sorted(_MEDIA))) is None
