"""What one element may keep. The rules go by name alone, whatever the namespace or the parent.

So an element that lands elsewhere when the output is parsed again has already met every rule for its name.
"""

import re

from flowstone.events.facts import Use
from flowstone.sanitize import images
from flowstone.sanitize.css import clean_css
from flowstone.sanitize.references import References
from flowstone.sanitize.slots import Kind
from flowstone.urls.identity import url_key, without_fragment

_ANIMATIONS = frozenset({"set", "animate", "animatecolor", "animatetransform", "animatemotion"})
_DROPPED_TAGS = {
    "script": "scripts",
    "handler": "scripts",
    "param": "plugins",
    "noembed": "fallbacks",
    "noframes": "fallbacks",
}
_DROPPED_ATTRIBUTES = {
    **dict.fromkeys(("ping", "attributionsrc", "manifest", "imagesrcset", "lowsrc", "dynsrc"), "requests"),
    **dict.fromkeys(("action", "formaction"), "form_actions"),
    **dict.fromkeys(("codebase", "classid", "archive", "code"), "plugins"),
    # A rewritten file fails its hash, and a file opened from disk fails CORS and a sandbox's origin.
    **dict.fromkeys(("integrity", "crossorigin", "nonce", "sandbox", "csp", "xml:base"), "restrictions"),
}
_CSS_ATTRIBUTES = frozenset(
    {"style", "fill", "stroke", "filter", "mask", "clip-path", "cursor"}
    | {"marker", "marker-start", "marker-mid", "marker-end"}
)
_FRAMES = frozenset({"iframe", "frame", "embed", "object"})
_HAS_SOURCE = _FRAMES | {"img", "image", "input", "source", "video", "audio", "track"}
_HREF_IS_A_FILE = frozenset(
    {"image", "use", "feimage", "pattern", "lineargradient", "radialgradient", "textpath"}
)
_HARMLESS_HEADERS = frozenset({"content-language", "default-style", "x-ua-compatible"})
_ICONS = ("icon", "apple-touch-icon", "apple-touch-icon-precomposed")
_REFRESH = re.compile(
    r"\s*+([0-9]++|(?=\.))[0-9.]*+(?=[;,\s])\s*+[;,]?+\s*+(?:url\s*=\s*)?(.+)", re.IGNORECASE | re.DOTALL
)
_ANIMATED_URL = re.compile(r"\\|image-set|(?:url|src)\((?!\s*['\"]?#)", re.IGNORECASE)

# Any other element can hold nothing worse than an event handler.
TAGS = frozenset({*_DROPPED_TAGS, *_ANIMATIONS, *_HAS_SOURCE, "link", "meta", "base", "style"})
ATTRIBUTES = frozenset(
    {*_DROPPED_ATTRIBUTES, *_CSS_ATTRIBUTES, *images.LAZY_BACKGROUNDS}
    | {"href", "xlink:href", "src", "srcset", "srcdoc", "poster", "background"}
)


def clean_element(tag: str, attributes: dict[str, str], references: References) -> dict[str, str] | None:
    """The element's new attributes, or None if it goes with all it holds. Names are in lower case."""
    attributes = dict(attributes)
    images.load_eagerly(tag, attributes)
    if reason := _reason_to_drop(tag, attributes, references):
        references.removed[reason] += 1
        return None
    if tag == "meta" and "http-equiv" in attributes:
        return _header(attributes, references)
    if tag == "iframe" and "srcdoc" in attributes:
        attributes.pop("src", None)
    kept = {}
    for name, value in attributes.items():
        if reason := "handlers" if name.startswith("on") else _DROPPED_ATTRIBUTES.get(name):
            references.removed[reason] += 1
        elif (written := _value(tag, name, value, attributes, references)) is not None:
            kept[name] = written
    return kept


def _reason_to_drop(tag: str, attributes: dict[str, str], references: References) -> str | None:
    if tag == "link":
        return None if _keep_link(attributes, references) else "hints"
    if tag in ("img", "iframe") and images.is_tracker(attributes, references):
        return "trackers"
    if tag in _ANIMATIONS:
        name = attributes.get("attributename", "").strip().lower().rpartition(":")[2]
        values = " ".join(attributes.get(key, "") for key in ("from", "to", "by", "values"))
        if name in ("href", "src") or name.startswith("on") or _ANIMATED_URL.search(values):
            return "animations"
    return _DROPPED_TAGS.get(tag)


def _keep_link(attributes: dict[str, str], references: References) -> bool:
    """Keeps stylesheets and icons, with no other relation left on them."""
    relations = attributes.get("rel", "").lower().split()
    # Two ways to load a sheet without blocking, both finished by a handler that is about to go.
    onload = attributes.get("onload", "")
    if "preload" in relations and "stylesheet" in onload:
        relations = ["stylesheet"]
    if "media" in onload:
        attributes.pop("media", None)
    if "stylesheet" in relations:
        attributes["rel"] = "alternate stylesheet" if "alternate" in relations else "stylesheet"
        return "href" in attributes
    icon = next((relation for relation in relations if relation in _ICONS), None)
    href = without_fragment(attributes.get("href", "")).strip()
    if not icon or not href:
        return False
    attributes["rel"] = icon
    if url := references.absolute(href):
        sizes = [int(size) for size in re.findall(r"\b([0-9]{1,4})[xX]", attributes.get("sizes", ""))]
        vector = "svg" in attributes.get("type", "") or url.partition("?")[0].endswith(".svg")
        # An archive's icon is a bitmap, so a drawing comes last.
        references.icons.setdefault(url, 0 if vector else max(sizes, default=32 if icon == "icon" else 180))
    return True


def _header(attributes: dict[str, str], references: References) -> dict[str, str] | None:
    name, content = attributes["http-equiv"].strip().lower(), attributes.get("content", "")
    if name in _HARMLESS_HEADERS:
        return {"http-equiv": name, "content": content}
    if name == "refresh" and (match := _REFRESH.match(content)):
        href = match[2].strip()
        if href.startswith(("'", '"')):
            href = href[1:].partition(href[0])[0]
        url = references.absolute(without_fragment(href))
        # A page that refreshes to itself, or to a variant that shares its entry, would reload for ever.
        leaves = url and url_key(url) != url_key(without_fragment(references.url))
        if leaves and (written := references.file(href, "page", Kind.REFRESH)):
            return {"http-equiv": name, "content": f"{match[1] or 0};url={written}"}
    if name != "content-type":
        references.removed["headers"] += 1
    return None


def _value(tag: str, name: str, value: str, attributes: dict[str, str], references: References) -> str | None:
    if name in _CSS_ATTRIBUTES:
        return clean_css(value, references)
    if name == "href" or name.endswith(":href"):
        return _href(tag, value, attributes, references)
    if name == "src" or (name == "data" and tag == "object"):
        use: Use = "frame" if tag in _FRAMES else "asset"
        return references.file(value, use) if tag in _HAS_SOURCE else None
    if name in ("poster", "background"):
        return references.file(value, "asset")
    if name == "srcset":
        return images.clean_srcset(value, references)
    if name == "srcdoc":
        return references.clean_srcdoc(value, references) if tag == "iframe" else None
    return value


def _href(tag: str, href: str, attributes: dict[str, str], references: References) -> str | None:
    if tag == "base":
        return None
    if tag == "link":
        return references.file(href, "style" if "stylesheet" in attributes["rel"] else "asset")
    if tag in ("a", "area"):
        return references.link(href)
    if href.lstrip().startswith("#"):
        return href
    if tag in _HREF_IS_A_FILE:
        return references.file(href, "asset")
    return None
