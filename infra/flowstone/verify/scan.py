"""Finds every URL and every script in one HTML, XML or CSS body, as a browser would come upon them."""

import base64
import binascii
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple
from urllib.parse import unquote_to_bytes

import tinycss2
import turbohtml

from flowstone.content.blank import Blank, blankness
from flowstone.content.encoding import decode
from flowstone.content.media import charset_of

MAX_DOCUMENT_DEPTH = 8

Kind = Literal["link", "nofollow", "load", "frame", "base", "blank", "script", "unreadable"]

_BLANKS = "".join(map(chr, range(0x21)))
_BREAKS = dict.fromkeys(b"\t\n\r")
_SOURCES = {
    "src": {
        "img",
        "image",
        "input",
        "source",
        "video",
        "audio",
        "track",
        "script",
        "iframe",
        "frame",
        "embed",
    },
    "data": {"object"},
    "poster": {"video"},
    "background": {"body", "table", "thead", "tbody", "tfoot", "tr", "td", "th"},
    "manifest": {"html"},
}
_FRAMES = ("iframe", "frame", "object", "embed")
_SVG_LOADERS = {
    "image",
    "use",
    "feimage",
    "script",
    "pattern",
    "lineargradient",
    "radialgradient",
    "textpath",
}
_STYLED = {"style", "fill", "stroke", "filter", "mask", "clip-path", "cursor"}
_STYLED |= {"marker", "marker-start", "marker-mid", "marker-end"}
_LOADING_RELATIONS = re.compile(r"stylesheet|icon|pre(?:load|fetch|connect|render)|manifest", re.IGNORECASE)
_RUNNABLE = re.compile(r"^$|script|module|importmap|speculationrules", re.IGNORECASE)
_CANDIDATE = re.compile(r"[ \t\n\r\f,]*+([^ \t\n\r\f]++)(?:(?<=,)|[^,]*+)")
_REFRESH = re.compile(r"""\s*+[\d.]++[\s;,]++(?:url\s*+=\s*+)?(?:"([^"]*)|'([^']*)|(.+))""", re.I | re.S)
_INSTRUCTION_HREF = re.compile(r"""\bhref\s*+=\s*+(?:"([^"]*)|'([^']*))""")
_MAY_HOLD_A_URL = re.compile(r"url|src|image|import|\\", re.IGNORECASE)
_URL_FUNCTIONS = {"url", "src", "image", "image-set", "-webkit-image-set"}
_BLANKS_SHOW: dict[Blank, str] = {
    "empty": "it shows nothing",
    "stuck": "it shows only a notice to wait, or to turn scripts on",
    "bare": "it shows little but navigation, round a place that scripts were to fill",
}


class Found(NamedTuple):
    """A link waits for a click, and a load does not. "nofollow" is a link, and "frame" a load.

    For the last three kinds `text` is a description.
    """

    kind: Kind
    text: str


def is_scanned(media_type: str) -> bool:
    essence = media_type.partition(";")[0].strip().lower()
    return essence in ("text/html", "text/css") or essence.endswith(("/xml", "+xml"))


def scan(body: bytes, media_type: str, depth: int = 0) -> Iterator[Found]:
    if depth > MAX_DOCUMENT_DEPTH:
        yield Found("unreadable", f"documents nest more than {MAX_DOCUMENT_DEPTH} deep")
        return
    text = decode(body, charset_of(media_type) or "utf-8")  # as the viewer labels it
    essence = media_type.partition(";")[0].strip().lower()
    if essence == "text/css":
        yield from _css(text, depth)
        return
    document = _parse(text, is_xml=essence != "text/html")
    if (base := document.select_one("base[href]")) is not None and not depth:
        yield Found("base", base.attr("href") or "")
    if essence == "text/html" and not depth and (blank := blankness(document)):
        yield Found("blank", _BLANKS_SHOW[blank])
    for node in document.descendants if essence != "text/html" else document.iter_elements():
        if isinstance(node, turbohtml.Element):
            yield from _element(node, depth)
        elif isinstance(node, turbohtml.ProcessingInstruction) and node.target == "xml-stylesheet":
            for double, single in _INSTRUCTION_HREF.findall(node.data):
                yield from _url("load", double or single, depth)


def _parse(text: str, is_xml: bool) -> turbohtml.Document:
    if is_xml:
        try:
            return turbohtml.parse_xml(text)
        except turbohtml.HTMLParseError:
            pass  # A browser runs what comes before the error, and the HTML parser finds that too.
    return turbohtml.parse(text, positions=False, allow_declarative_shadow_roots=False)


def _element(element: turbohtml.Element, depth: int) -> Iterator[Found]:
    tag = element.tag.rpartition(":")[2].lower()
    if tag == "style":
        yield from _css(element.text, depth)
    elif tag == "script" and _RUNNABLE.search((element.attr("type") or "").strip()):
        yield Found("script", f"<script> {element.attr('src') or element.text.strip()[:60]}".strip())
    for spelled, value in element.attrs.items():
        if not value or not isinstance(value, str):
            continue
        name = spelled.lower()
        if name == "href" or name.endswith(":href"):
            if tag in ("a", "area"):
                is_nofollow = "nofollow" in _relations(element).lower().replace(",", " ").split()
                yield from _url("nofollow" if is_nofollow else "link", value, depth)
            elif tag in _SVG_LOADERS or (tag == "link" and _LOADING_RELATIONS.search(_relations(element))):
                yield from _url("load", value, depth)
        elif name.startswith("on"):
            yield Found("script", f"<{tag} {name}>")
        elif tag in _SOURCES.get(name, ()):
            yield from _url("frame" if tag in _FRAMES else "load", value, depth)
        elif name in _STYLED:
            yield from _css(value, depth)
        elif name in ("srcset", "imagesrcset"):
            for candidate in _CANDIDATE.findall(value.rstrip(_BLANKS + ",")):
                yield from _url("load", candidate.rstrip(","), depth)
        elif name in ("ping", "attributionsrc"):
            yield from (Found("load", url) for url in value.split())
        elif name == "srcdoc":
            yield from scan(value.encode(errors="replace"), "text/html", depth + 1)
        elif name in ("action", "formaction"):
            yield from (found for found in _url("link", value, depth) if found.kind == "script")
        elif name == "content" and (element.attr("http-equiv") or "").lower() == "refresh":
            if match := _REFRESH.match(value):
                yield from _url("load", "".join(match.groups("")), depth)
        elif name in ("to", "from", "values") and (element.attr("attributeName") or "").endswith("href"):
            for url in value.split(";"):
                yield from _url("load", url, depth)


def _relations(element: turbohtml.Element) -> str:
    relations = element.attrs.get("rel") or ""
    return relations if isinstance(relations, str) else " ".join(relations)


def _css(text: str, depth: int) -> Iterator[Found]:
    if not _MAY_HOLD_A_URL.search(text):
        return
    # A stack, since a sheet may nest deeper than Python recurses. The flag: strings here are URLs.
    blocks = [(tinycss2.parse_component_value_list(text, skip_comments=True), False)]
    while blocks:
        tokens, takes_strings = blocks.pop()
        rule = ""
        for token in tokens:
            if token.type == "at-keyword":
                rule = token.lower_value
            elif token.type == "{} block" or token == ";":
                rule = ""
            if rule in ("namespace", "supports", "document", "-moz-document"):
                continue  # Their URLs are names and tests.
            if token.type == "url" or (token.type == "string" and (takes_strings or rule == "import")):
                yield from _url("load", token.value, depth)
            elif token.type == "function":
                blocks.append((token.arguments, token.lower_name in _URL_FUNCTIONS))
            elif token.type.endswith(" block"):
                blocks.append((token.content, False))


def _url(kind: Kind, written: str, depth: int) -> Iterator[Found]:
    url = written.strip(_BLANKS)
    scheme = ""
    if ":" in url:
        url = url.translate(_BREAKS)
        scheme = url.partition(":")[0].lower()
    if scheme in ("javascript", "vbscript"):
        yield Found("script", url[:80])
    elif scheme == "data":
        yield from _data(url, depth)
    elif url and not url.startswith("#") and scheme != "about":
        yield Found(kind, url)


def _data(url: str, depth: int) -> Iterator[Found]:
    media_type, _, payload = url[len("data:") :].partition(",")
    if not is_scanned(media_type):
        return
    body = unquote_to_bytes(payload.partition("#")[0])
    if media_type.rstrip().lower().endswith("base64"):
        try:
            body = base64.b64decode(body + b"==")
        except binascii.Error:
            return  # Nor can a browser read it.
    yield from scan(body, media_type, depth + 1)
