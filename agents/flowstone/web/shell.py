"""Decides, from the page as served, whether it goes to the browser."""

from itertools import accumulate

from turbohtml import Document, Element, Node

from flowstone.content.blank import APP_ROOTS, MIN_CHARACTERS, blankness
from flowstone.content.template import is_run
from flowstone.content.text import runs
from flowstone.events.seed import RenderMode

_CONTENT = "img, video, audio, iframe, frame, object, embed, a[href]"


def needs_browser(mode: RenderMode, document: Document) -> bool:
    return mode == "always" or (mode == "auto" and is_shell(document))


def never_rendered(mode: RenderMode, document: Document) -> str | None:
    """The reason for `Captured.unrendered`, where the user's choice leaves a page blank."""
    is_lost = mode == "never" and is_shell(document) and blankness(document)
    return "it is blank without its scripts, and --render is never" if is_lost else None


def is_shell(document: Document) -> bool:
    """It runs a script, and has an empty app root or next to nothing to read, see or follow."""
    if not any(map(is_run, document.select("script"))):
        return False
    if not _has_text(document) and sum(map(_is_seen, document.select(_CONTENT))) < 2:
        return True
    return any(not _has_text(root) and not root.select_one(_CONTENT) for root in document.select(APP_ROOTS))


def _is_seen(element: Element) -> bool:
    return element.closest("noscript") is None


def _has_text(root: Node) -> bool:
    """Stops at the first few words, so a long page costs no more than a short one."""
    return any(size >= MIN_CHARACTERS for size in accumulate(map(len, runs(root, "noscript", "svg"))))
