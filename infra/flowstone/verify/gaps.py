"""Says why a URL is not in an archive, from the archive's own record. In doubt, we missed it."""

import mimetypes
import re
from collections import defaultdict

import msgspec

from flowstone.archive import record
from flowstone.archive.record import Gap, Record
from flowstone.urls.identity import route_of, split, url_key
from flowstone.urls.paths import archive_path
from flowstone.urls.scope import Scope, is_excluded
from flowstone.verify.findings import Kind
from flowstone.zim.layout import METADATA
from flowstone.zim.reader import Reader
from flowstone.zim.source import ZimError

Verdict = tuple[Kind, str]

_MAX_HOPS = 32
_WEB = ("http://", "https://")
_TRAP = "crawler trap"
_SITES_FAULT = re.compile(
    r"^HTTP \d+|disallowed by robots|redirect loop|more than \d+ redirects|redirects to a URL that is"
    rf"|a web page came instead|does not resolve|certificate|{record.EMPTY}"
)
_OUR_RULE = re.compile(
    r"larger than the limit|URL is longer than|nest more than|private address|never fetched"
    rf"|it would end the session|^{record.LEFT_OUT}"
)


def read_record(reader: Reader) -> Record | None:
    """None for an archive that another tool made."""
    entry = reader.find(METADATA, record.NAME)
    if entry is None:
        return None
    blob = reader.blob(entry)
    if blob.size > record.MAX_BYTES:
        raise reader.source.corrupt(f"its crawl record is larger than {record.MAX_BYTES >> 20} MiB")
    try:
        found = msgspec.json.decode(blob.read(), type=Record)
        urls = [*found.seeds, *(gap.url for gap in found.gaps), *(url for _, url in found.pages)]
        for url in [*urls, *(url for url, _ in (*found.dropped, *found.redirects))]:
            split(url)
        if not all(scope.hosts for scope in found.scopes):
            raise ValueError("a scope has no host")
    except (ValueError, RecursionError) as error:
        raise reader.source.corrupt(f"its crawl record cannot be read ({error})") from None
    if found.version != record.VERSION:
        raise ZimError(
            f"{reader.source.path} has a crawl record of version {found.version}. Upgrade Flowstone."
        )
    return found


class Judge:
    def __init__(self, crawl: Record) -> None:
        self._crawl = crawl
        self._gaps = {url_key(gap.url): gap for gap in reversed(crawl.gaps)}
        self._hops = {url_key(a): b for a, b in crawl.redirects if b.startswith(_WEB) and not _variants(a, b)}
        # A trap is recorded once, for all the variants of a URL or all the links of a page.
        traps = [gap for gap in crawl.gaps if gap.reason.startswith(_TRAP)]
        self._trap_places = {url_key(gap.url).partition("?")[0]: gap for gap in traps}
        self._trap_pages = {archive_path(gap.referrer): gap for gap in traps if gap.referrer.startswith(_WEB)}
        self._nofollow_pages = frozenset(crawl.nofollow_pages)
        self._scopes: dict[str, list[Scope]] = defaultdict(list)
        for scope in crawl.scopes:
            for host in scope.hosts:
                self._scopes[host.removeprefix("www.")].append(scope)

    def why(self, url: str, source: str, embedded: bool, nofollow: bool = False) -> Verdict:
        """`source` is the path of an entry that links to the URL, or embeds it. `nofollow` is the link's."""
        crawl, start = self._crawl, url
        for _ in range(_MAX_HOPS):
            key = url_key(url)
            if key in self._gaps or key not in self._hops:
                break
            url = self._hops[key]
        via = "" if url == start else f"redirects to {url}: "
        if gap := self._gaps.get(key):
            return _kind(gap), via + gap.reason
        if not embedded and not (scopes := self._scopes_near(url)):
            return "left_out" if via else "external", via + "on another site"
        if crawl.folder:
            if gap := self._gaps.get(key.partition("?")[0]):
                return _kind(gap), gap.reason
            inside = any(scope.holds(url) for scope in self._scopes_near(url))
            return ("broken", "no such file in the folder") if inside else ("left_out", "outside the folder")
        if is_excluded(url, crawl.exclude):
            return "left_out", via + "--exclude"
        if not embedded and not any(scope.holds(url) for scope in scopes):
            return "left_out", via + "out of scope"
        if crawl.no_assets and (embedded or _may_be_a_file(url)):
            return "left_out", via + "--no-assets"
        if crawl.no_render and route_of(url):
            return "left_out", via + "--render never"
        if crawl.nofollow and not (embedded or via) and (nofollow or source in self._nofollow_pages):
            return "left_out", "nofollow"
        trap = self._trap_places.get(key.partition("?")[0]) or self._trap_pages.get(source)
        if trap and not embedded:
            return "missed", via + trap.reason
        if crawl.unfinished:
            return "missed", via + "the crawl had not finished"
        # The limits on pages and depth never cost a page its files.
        limits = [name for name in crawl.budgets if not (embedded and name == "max_pages")]
        if crawl.max_depth is not None and not embedded:
            limits.append("max_depth")
        if limits:
            return "left_out", via + " or ".join(f"--{name.replace('_', '-')}" for name in limits)
        return "missed", via + "no reason is recorded" + (" (the record is full)" if crawl.omitted else "")

    def _scopes_near(self, url: str) -> list[Scope]:
        labels = split(url).host.split(".")
        near = [scope for n in range(len(labels)) for scope in self._scopes.get(".".join(labels[n:]), ())]
        return [scope for scope in near if scope.subdomains or split(url).host in scope.hosts]


def _kind(gap: Gap) -> Kind:
    # A trap is our guess, and real pages may lie behind the cut.
    if gap.curable or gap.reason.startswith(_TRAP):
        return "missed"
    if _OUR_RULE.search(gap.reason):
        return "left_out"
    return "broken" if _SITES_FAULT.search(gap.reason) else "missed"


def _variants(one: str, other: str) -> bool:
    return url_key(one) == url_key(other)


def _may_be_a_file(url: str) -> bool:
    media_type, encoding = mimetypes.guess_type(split(url).path)
    return bool(encoding) or media_type not in (None, "text/html", "application/xhtml+xml")
