"""The JavaScript that a tab runs, put together from the files in js/."""

import functools
import json
import re
import secrets
from collections.abc import Mapping
from importlib import resources

from flowstone.content.template import SCRIPTED
from flowstone.sanitize import reveal

# Names our events and placeholders. A page cannot guess it, so its own text is never taken for one.
KEY = f"k{secrets.token_hex(8)}"

_FILES = "page sight look reveal freeze parts press explore looks rebuild rescue theme"
_TOOLS = """look sparseMarkup scrollOn freeze placeOf traffic explore exploreNarrow assemble measure rescue
    conclude asksForScheme themeMarks themeChange readSheets applyTheme hasDarkStyles hasHiddenText
    hasControls"""


def _read(name: str) -> str:
    return (resources.files("flowstone.render") / "js" / f"{name}.js").read_text(encoding="utf-8")


@functools.cache
def hooks() -> str:
    """For the page's own world, before its scripts."""
    return f"({_read('hooks')})({json.dumps(KEY)}, {_read('presses')})"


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
        "scripted": f"script, {SCRIPTED}",
        "shown": reveal.SHOWN,
    }
    return _scope(_FILES, _TOOLS, names)


@functools.cache
def sight(*more: str) -> str:
    """For a page whose scripts are off. Each of `more` is a script, and gives the tools that it defines."""
    tools = " ".join(name for script in more for name in re.findall(r"^function (\w+)", script, re.MULTILINE))
    return _scope("page sight", f"hasLandmarks {tools}", {}, *more)


def _scope(files: str, tools: str, names: Mapping[str, object], *more: str) -> str:
    body = "\n".join([*map(_read, files.split()), *more, f"return {{{', '.join(tools.split())}}};"])
    return f"globalThis.{KEY} ??= ((key, names) => {{{body}}})(...{json.dumps([KEY, names])});"
