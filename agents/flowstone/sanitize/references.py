"""Resolves and records the URLs of one body, and says what to write in the place of each."""

import functools
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from urllib.parse import quote_from_bytes, unquote

import webencodings
from turbohtml import Document

from flowstone.events.errors import FlowstoneError
from flowstone.events.facts import Use
from flowstone.events.work import Nofollow
from flowstone.sanitize.slots import Kind, Target, mark, plain
from flowstone.urls.identity import MAX_URL, page_url, resolve, route_of, url_key, without_fragment

MAX_DOCUMENT_DEPTH = 4
MAX_URLS = 250_000  # in one body, repeats included
MAX_URL_BYTES = 64 << 20  # once absolute: a long base makes every short href long
FREE_GROWTH = 256  # characters that any URL may gain by being made absolute
MAX_GROWTH = 2 << 20  # beyond that, in one body

_SPACE = "".join(map(chr, range(0x21)))
_BREAKS = dict.fromkeys(b"\t\n\r")
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*):")
_SAME_IN_A_FOLDER = re.compile(r"https?://\w|[\w./][^:]*\Z")
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_SAFE_IN_A_QUERY = "@[\\]^`{|}$("  # as a character's second byte, or in an ISO-2022-JP escape
_CSS_SPECIAL = re.compile(r"""["\\<&\x00-\x1f]""")
# These hand an address to another program when clicked, and load nothing before that.
_HANDED_OVER = re.compile(r"mailto|tel|sms|callto|sip|geo|s?ftp|ircs?|xmpp|matrix|news|magnet|gemini|gopher")


class Router:
    """Tells a page's hash routes, each of which is a page of its own, from its ordinary anchors."""

    def __init__(self, document: Document, url: str, *, rendered: bool) -> None:
        self._document = document
        self._url = url
        self._rendered = rendered or bool(route_of(url))

    def is_route(self, fragment: str) -> bool:
        """Takes one that starts with "/" or "!", from a link to this same document."""
        # href="#!" is a common way to write a button that goes nowhere.
        return fragment != "!" and self._is_scripted and unquote(fragment) not in self._anchors

    def section(self, target: str) -> str | None:
        """The anchor meant by "#/this-route?id=heading", which is how Docsify links within a page."""
        route, sign, name = target.partition("?id=")
        is_here = sign and "#" in route and url_key(route) == url_key(self._url.partition("?id=")[0])
        return f"#{name}" if is_here and unquote(name) in self._anchors else None

    @functools.cached_property
    def _is_scripted(self) -> bool:
        return self._rendered or self._document.select_one("script") is not None

    @functools.cached_property
    def _anchors(self) -> set[str | None]:
        named = self._document.select("[id], a[name]")
        return {element.attr(name) for element in named for name in ("id", "name")}


@dataclass
class _Spent:
    urls: int = 0
    bytes: int = 0
    added: int = 0


@dataclass
class References:
    """The documents nested in a body share its records, each with a base and a depth of its own."""

    url: str
    base: str
    # Nested documents lead back to the cleaners, which import this module.
    clean_srcdoc: Callable[[str, "References"], str]
    clean_data: Callable[[str, Use, "References"], str | None]
    depth: int = 0
    no_slots: bool = False  # no slots can be made here: links stay live and embedded files are dropped
    uses: dict[tuple[str, Use], None] = field(default_factory=dict)
    targets: dict[Target, int] = field(default_factory=dict)
    removed: Counter[str] = field(default_factory=Counter)
    icons: dict[str, int] = field(default_factory=dict)  # by size in pixels
    encoding: str = "utf-8"  # the page's, in which a browser sends the queries of its URLs
    router: Router | None = None
    nofollow: dict[str, Nofollow] = field(default_factory=dict)  # the links that are to be left
    downloads: set[str | None] = field(default_factory=set)  # the links that say that they lead to one
    spent: _Spent = field(default_factory=_Spent)

    def __post_init__(self) -> None:
        self._folder = self.base.partition("#")[0].partition("?")[0].rpartition("/")[0] + "/"
        self._links: dict[str, str] = {}

    def nested(self, *, no_slots: bool = False) -> "References":
        if self.depth >= MAX_DOCUMENT_DEPTH:
            raise FlowstoneError(
                f"{self.url} nests srcdoc or data: documents more than {MAX_DOCUMENT_DEPTH} deep."
            )
        return replace(
            self, depth=self.depth + 1, no_slots=self.no_slots or no_slots, icons={}, router=None, nofollow={}
        )

    def set_base(self, href: str) -> None:
        self.base = resolve(href, self.base) or self.base
        self.__post_init__()

    def absolute(self, href: str) -> str | None:
        """Takes and gives a URL with no fragment."""
        if len(href) > MAX_URL:
            return None
        if not href.isascii() and "?" in href:
            href = _encode_query(href, self.encoding)
        return _resolve(href, self._folder if _SAME_IN_A_FOLDER.match(href) else self.base)

    def link(self, href: str) -> str | None:
        """The href of a hyperlink, or None if it has to go."""
        path, sign, fragment = href.partition("#")
        if fragment.startswith(("/", "!")) and (written := self._route(path, fragment)):
            return self._spend(written, href)
        if written := self._links.get(path):
            return self._spend(written, href) + sign + fragment
        if sign and not path.strip(_SPACE):
            return sign + fragment
        if url := self.absolute(path):
            written = self._links[path] = url if self.no_slots else self._slot(Target(url, Kind.LINK), "page")
            return self._spend(written, href) + sign + fragment
        scheme = _scheme(href)
        return href if _HANDED_OVER.fullmatch(scheme) else self._other(href, scheme, "page")

    def file(self, href: str, use: Use, kind: Kind = Kind.FILE, after: str = "") -> str | None:
        """The URL of something loaded without a click, followed by `after`, or None if it has to go."""
        path, sign, fragment = href.strip(_SPACE).partition("#")
        if not path:
            return None
        if (scheme := _scheme(path)) == "data" or not (url := self.absolute(path)):
            other = None if kind is Kind.REFRESH else self._other(href, scheme, use)
            return other and (css_escape(other) if kind is Kind.CSS else other) + after
        if self.no_slots:
            self.removed["requests"] += 1
            return None
        tail = sign + plain(fragment).replace("\xa0", "%C2%A0") + after
        target = Target(url, kind, len(tail.encode()) if kind is Kind.CANDIDATE else 0)
        return self._spend(self._slot(target, use), href) + tail

    def _route(self, path: str, fragment: str) -> str | None:
        """The href of a link to a hash route, or None if its fragment is an ordinary anchor after all."""
        path = path.strip(_SPACE)
        url = self.absolute(path) if path else without_fragment(self.url)
        whole = url and _resolve(f"#{fragment}", url)
        if self.no_slots or not url or not whole:
            return None
        target = page_url(whole)
        anchor = "".join(fragment.partition("#")[1:])
        if url_key(url) != url_key(without_fragment(self.url)):
            return None if target == url else self._slot(Target(target, Kind.ROUTE), "page", url) + anchor
        if not self.router or not self.router.is_route(fragment):
            return None
        if section := self.router.section(target):
            return section
        return self._slot(Target(target, Kind.LINK), "page") + anchor

    def _spend(self, written: str, href: str) -> str:
        spent = self.spent
        spent.urls += 1
        spent.bytes += len(written)
        spent.added += len(written) - len(href) - FREE_GROWTH
        if spent.urls > MAX_URLS:
            raise FlowstoneError(f"{self.url} holds more than {MAX_URLS:,} URLs.")
        if spent.bytes > MAX_URL_BYTES:
            raise FlowstoneError(f"{self.url} holds more than {MAX_URL_BYTES >> 20} MiB of URLs.")
        if spent.added > MAX_GROWTH:
            raise FlowstoneError(f"{self.url[:200]} repeats a very long address in too many links.")
        return written

    def _slot(self, target: Target, use: Use, fetched: str | None = None) -> str:
        self.uses[fetched or target.url, use] = None
        number = self.targets.setdefault(target, len(self.targets))
        return mark(number, css_escape(target.url) if target.kind is Kind.CSS else target.url)

    def _other(self, href: str, scheme: str, use: Use) -> str | None:
        if scheme == "data":
            return self.clean_data(href.strip(_SPACE).translate(_BREAKS), use, self)
        if scheme in ("javascript", "vbscript"):
            self.removed["script_urls"] += 1
        else:
            self.removed["bad_urls" if scheme in ("", "http", "https") else "other_urls"] += 1
        return None


def css_escape(text: str) -> str:
    """For a double-quoted CSS string, leaving nothing that markup around it could take for its own."""
    return _CSS_SPECIAL.sub(lambda match: f"\\{ord(match[0]):x} ", text)


def _encode_query(href: str, encoding: str) -> str:
    if encoding.lower().startswith(("utf-", "replacement")):
        return href
    codec = webencodings.lookup(encoding).codec_info
    path, _, query = href.partition("?")

    def encode(match: re.Match[str]) -> str:
        return quote_from_bytes(codec.encode(match[0], "xmlcharrefreplace")[0], safe=_SAFE_IN_A_QUERY)

    return f"{path}?{_NOT_ASCII.sub(encode, query)}"


def _scheme(href: str) -> str:
    match = _SCHEME.match(href.lstrip(_SPACE)[:MAX_URL].translate(_BREAKS)) if ":" in href else None
    return match[1].lower() if match else ""


@functools.lru_cache(maxsize=1 << 14)
def _resolve(href: str, base: str) -> str | None:
    url = resolve(href, base)
    return url if url and len(url) <= MAX_URL else None
