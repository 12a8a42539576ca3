"""Decides, from the page as served, whether it goes to the browser."""

from turbohtml import Document, Element, Node, Text

from flowstone.content.blank import APP_ROOTS, blankness
from flowstone.events.seed import RenderMode

MIN_CHARACTERS = 40  # "Loading…" and "Please enable JavaScript" fit below this

_UNSEEN = frozenset({"head", "script", "style", "noscript", "template", "svg"})
_CONTENT = "img, video, audio, iframe, frame, object, embed, a[href]"


def needs_browser(mode: RenderMode, document: Document) -> bool:
    return mode == "always" or (mode == "auto" and is_shell(document))


def never_rendered(mode: RenderMode, document: Document) -> str | None:
    """The reason for `Captured.unrendered`, where the user's choice leaves a page blank."""
    is_lost = mode == "never" and is_shell(document) and blankness(document)
    return "it is blank without its scripts, and --render is never" if is_lost else None


def is_shell(document: Document) -> bool:
    """It runs a script, and has an empty app root or next to nothing to read, see or follow."""
    if not any(map(_runs, document.select("script"))):
        return False
    if not _has_text(document) and sum(map(_is_seen, document.select(_CONTENT))) < 2:
        return True
    return any(not _has_text(root) and not root.select_one(_CONTENT) for root in document.select(APP_ROOTS))


def _runs(script: Element) -> bool:
    kind = str(script.attrs.get("type") or "").strip().lower()
    return kind in ("", "module") or "javascript" in kind or "ecmascript" in kind


def _is_seen(element: Element) -> bool:
    return element.closest("noscript") is None


def _has_text(root: Node) -> bool:
    """Stops at the first few words, so a long page costs no more than a short one."""
    characters = 0
    levels = [iter(root.children)]
    while levels and characters < MIN_CHARACTERS:
        node = next(levels[-1], None)
        if node is None:
            levels.pop()
        elif isinstance(node, Text):
            characters += len(node.text.strip())
        elif isinstance(node, Element) and node.tag not in _UNSEEN:
            levels.append(iter(node.children))
    return characters >= MIN_CHARACTERS
