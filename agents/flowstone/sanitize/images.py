"""Images as scripts would have shown them: srcset candidates, lazy loading and tracking pixels."""

import re
from collections.abc import Iterator

from flowstone.sanitize.references import References
from flowstone.sanitize.slots import Kind
from flowstone.urls.identity import split, without_fragment

_LAZY_SOURCES = ("data-src", "data-lazy-src", "data-original", "data-lazy", "data-echo", "data-cfsrc")
LAZY_SETS = ("data-srcset", "data-lazy-srcset", "data-original-set")
LAZY_BACKGROUNDS = ("data-bg", "data-background-image")

_CANDIDATE_URL = re.compile(r"[\t\n\f\r ,]*([^\t\n\f\r ,][^\t\n\f\r ]*)")
_DESCRIPTORS = re.compile(r"(?:[^,(]+|\([^)]*\)?)*")
_VALID_DESCRIPTORS = re.compile(r"(?:[0-9.eE+-]+[wxh](?: [0-9]+[wh])?)?")
_LOOKS_LIKE_A_URL = re.compile(r"(?![{\[#])[^<>]*[./?]")
_IMAGE_FILE = re.compile(r"[^\s<>{}]+\.(?:avif|gif|jpe?g|png|svg|webp)(?:\?|\Z)", re.IGNORECASE)
_PLACEHOLDER = re.compile(
    r"\Z|data:|about:|.*\b(?:blank|spacer|placeholder|transparent|loading|lazy|pixel|1x1)[\w-]{0,20}\.\w+\Z",
    re.IGNORECASE,
)
_TINY = re.compile(r"\s*[01](?:px)?\s*")
_HIDDEN = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
# Stylesheets hide an image until its loader swaps these classes.
_LOADED = {"lazyload": "lazyloaded", "lazyloading": "lazyloaded", "lazy": "lazy loaded", "lazy-hidden": ""}


def candidates(srcset: str) -> Iterator[tuple[str, str]]:
    """Each URL and its descriptors, split as HTML does: a comma inside a URL is part of it."""
    position = 0
    while match := _CANDIDATE_URL.match(srcset, position):
        url, position, descriptors = match[1], match.end(), ""
        if not url.endswith(",") and (rest := _DESCRIPTORS.match(srcset, position)):
            descriptors, position = " ".join(rest[0].split()), rest.end()
        if _VALID_DESCRIPTORS.fullmatch(descriptors):
            yield url.rstrip(","), descriptors


def clean_srcset(srcset: str, references: References) -> str | None:
    parsed = list(candidates(srcset))
    out = []
    for index, (href, descriptors) in enumerate(parsed, 1):
        after = (descriptors and f" {descriptors}") + (", " if index < len(parsed) else "")
        out.append(references.file(href, "asset", Kind.CANDIDATE, after) or "")
    return "".join(out) or None


def load_eagerly(tag: str, attributes: dict[str, str]) -> None:
    """Moves the real URLs from where a lazy loader keeps them to where a browser looks."""
    moved = False
    if tag in ("img", "source", "iframe", "video", "audio"):
        sources = lazy_sources(attributes) if tag == "img" else _LAZY_SOURCES
        for name, lazy in ("src", sources), ("srcset", LAZY_SETS), ("poster", ("data-poster",)):
            if real := _take(attributes, lazy):
                if name == "src" and "srcset" in attributes and _is_stand_in(attributes["srcset"]):
                    del attributes["srcset"]
                attributes[name] = real
                moved = True
    if real := _take(attributes, LAZY_BACKGROUNDS):
        image = real if real.startswith("url(") else 'url("{}")'.format(real.replace('"', "%22"))
        attributes["style"] = f"{attributes.get('style', '')};background-image:{image}".lstrip(";")
        moved = True
    if moved and "class" in attributes:
        attributes["class"] = " ".join(_LOADED.get(name, name) for name in attributes["class"].split())


def _is_stand_in(srcset: str) -> bool:
    return all(is_placeholder(url) for url, _ in candidates(srcset))


def is_placeholder(source: str) -> bool:
    return bool(_PLACEHOLDER.match(source))


def lazy_sources(attributes: dict[str, str]) -> tuple[str, ...]:
    """Where an image's real URL may be, best first. Each loader has a name of its own for the place."""
    if not is_placeholder(attributes.get("src", "")):
        return _LAZY_SOURCES
    others = (
        name
        for name, value in attributes.items()
        if name not in ("src", *LAZY_SETS, *LAZY_BACKGROUNDS)
        and "-" in name
        and (name.endswith("src") or (name.startswith("data-") and _IMAGE_FILE.match(value)))
    )
    return (*_LAZY_SOURCES, *others)


def _take(attributes: dict[str, str], names: tuple[str, ...]) -> str | None:
    for name in names:
        if _LOOKS_LIKE_A_URL.match(attributes.get(name, "")):
            return attributes.pop(name).strip()
    return None


def is_tracker(attributes: dict[str, str], references: References) -> bool:
    """Too small to see, and reporting to someone. A spacer GIF or a hidden slide of the site's own is not."""
    tiny = all(_TINY.fullmatch(attributes.get(side, "")) for side in ("width", "height"))
    if not (tiny or _HIDDEN.search(attributes.get("style", ""))):
        return False
    url = references.absolute(without_fragment(attributes.get("src", "")))
    if not url or not attributes.get("src"):
        return False
    target = split(url)
    signs = bool(target.query), target.host != split(references.base).host
    return any(signs) if tiny else all(signs) and "." not in target.path.rpartition("/")[2]
