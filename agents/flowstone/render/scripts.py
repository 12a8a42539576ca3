"""The JavaScript that a tab runs, put together from the files in js/."""

import functools
import json
import secrets
from importlib import resources

from flowstone.sanitize import reveal

# Names our events and placeholders. A page cannot guess it, so its own text is never taken for one.
KEY = f"k{secrets.token_hex(8)}"


def _read(name: str) -> str:
    return (resources.files("flowstone.render") / "js" / f"{name}.js").read_text(encoding="utf-8")


@functools.cache
def hooks() -> str:
    """For the page's own world, before its scripts."""
    return f"({_read('hooks')})({json.dumps(KEY)})"


@functools.cache
def tools() -> str:
    """For our own world. Running it twice in one document changes nothing."""
    names = {
        "walls": reveal.BANNERS,
        "maybeWalls": reveal.MAYBE_BANNERS,
        "agrees": reveal.AGREES.pattern,
        "consent": reveal.CONSENT.pattern,
        "panels": reveal.PANELS,
        "maybePanels": reveal.MAYBE_PANELS,
        "controls": reveal.CONTROLS,
        "questions": reveal.QUESTIONS,
        "chrome": reveal.CHROME,
        "notContent": reveal.NOT_CONTENT.pattern,
        "shown": reveal.SHOWN,
    }
    body = "\n".join(map(_read, ("page", "look", "reveal", "freeze")))
    exports = "return {look, sparseMarkup, scrollOn, freeze, placeOf};"
    arguments = json.dumps([KEY, names])
    return f"globalThis.{KEY} ??= ((key, names) => {{{body}\n{exports}}})(...{arguments});"
