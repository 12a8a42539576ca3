"""Decides whether a page's scripts matter: do they add text, links, images or styles?

What they do to controls does not count, since a copy button or a sidebar toggle is dead without them.
"""

import functools
import re
from collections import Counter

from turbohtml import Document, Element

from flowstone.content.text import INVISIBLE_CSS
from flowstone.sanitize.links import FoundLinks
from flowstone.urls.identity import url_key

MIN_RESTYLED = 10  # elements
MAX_RESTYLED_SHARE = 0.1  # of the text

_WORD = re.compile(r"\w+")
_CONTROL_NAMES = (
    "copy",
    "clipboard",
    "toggle",
    "collapser",
    "button",
    "btn",
    "to-top",
    "headerlink",
    "anchor",
)
_CONTROLS = "[data-fs-control], button, select, input, [role=button], [role=search]"
_NAMED_CONTROLS = ", ".join(f"[{key}*={name} i]" for name in _CONTROL_NAMES for key in ("class", "id"))
_MAX_LABEL = 30
_LABELS = frozenset({"copy", "copied", "hide", "show", "collapse", "expand", "toggle", "sidebar", "menu"})
_CHROME = "nav, aside, header, footer, [role=navigation], [class*=sidebar i], [id*=sidebar i]"
_VEILS = ", ".join(
    f"div[{key}*={name} i]" for name in ("loader", "loading", "spinner", "splash") for key in ("class", "id")
)
_MOOD = re.compile(r"js|script|theme|dark|light|touch|sidebar|scroll|nav|menu|^no-", re.IGNORECASE)


def scripts_matter(served: Document, before: FoundLinks, rendered: Document, after: FoundLinks) -> bool:
    """Takes each tree with its links, and uses the trees up."""
    for document in (served, rendered):
        document.remove("[data-fs-rules], [data-fs-part=state], label[data-fs-part]")
    known = {url_key(ref.url) for ref in before.refs}
    styles = {style.text for style in served.select("style")}
    if before.title != after.title or any(style.text not in styles for style in rendered.select("style")):
        return True
    labels = _strip(served), _strip(rendered)
    if any(url_key(ref.url) not in known and not _only_in(labels[1], ref.url) for ref in after.refs):
        return True
    if _words(rendered) - _words(served):
        return True
    return _lifts_a_veil(served, rendered) or _is_restyled(served, rendered)


def _strip(document: Document) -> str:
    """Takes the controls out, and returns their markup."""
    document.remove(f"{INVISIBLE_CSS}, noscript")
    controls = document.select(_CONTROLS)
    # A link dressed as a button is still a link, and a named wrapper may hold real content.
    controls += [
        each
        for each in document.select(f":is({_NAMED_CONTROLS}):not(body, html)")
        if len(each.text.strip()) <= _MAX_LABEL and (each.attr("href") or "#").startswith(("#", "java"))
    ]
    markup = "".join(each.html for each in controls if each.select_one("img") or each.tag == "img")
    for element in controls:
        element.extract()
    return markup


def _only_in(controls: str, url: str) -> bool:
    """Whether the URL is a control's icon."""
    name = url.rpartition("/")[2]
    return bool(name) and name in controls


def _words(document: Document) -> Counter[str]:
    text = " ".join(document.strings).lower()
    return Counter({word: n for word, n in Counter(_WORD.findall(text)).items() if word not in _LABELS})


def _is_restyled(served: Document, rendered: Document) -> bool:
    """As by a syntax highlighter, a drawn chart, or a theme that hides the page until its script runs."""
    before = Counter(map(_look, served.select("*")))
    changed = []
    for element in rendered.select("*"):
        before[look := _look(element)] -= 1
        if before[look] < 0 and not element.closest(_CHROME):
            changed.append(element)
    changed = [each for each in changed if not _is_harmless(each)]
    if len(changed) >= MIN_RESTYLED:
        return True
    return sum(len(each.text) for each in changed) > MAX_RESTYLED_SHARE * len(rendered.text)


def _look(element: Element) -> tuple[object, ...]:
    attributes, dress = element.attrs, _dress(element.attr("class"), element.attr("style"))
    return element.tag, *dress, "hidden" in attributes, "v-cloak" in attributes


@functools.lru_cache(1024)
def _dress(classes: str | None, style: str | None) -> tuple[frozenset[str], str]:
    names = frozenset(name for name in (classes or "").split() if not _MOOD.search(name))
    return names, re.sub(r"\s|;|position: *relative|color-scheme:[\w ]*", "", style or "")


def _is_harmless(element: Element) -> bool:
    """A wrapper that gives a button its place or a table its scroll bar, or what a script folds away."""
    if _look(element) == ("span", frozenset(), "", False, False):  # as Sphinx puts round a traceback
        return True
    if element.tag == "pre" or (element.tag == "div" and element.select_one(":scope > :is(pre, table)")):
        return True
    return "display:none" in (element.attr("style") or "").replace(" ", "")


def _lifts_a_veil(served: Document, rendered: Document) -> bool:
    """As served, a preloader would cover the page for ever."""
    return bool(Counter(map(_look, served.select(_VEILS))) - Counter(map(_look, rendered.select(_VEILS))))
