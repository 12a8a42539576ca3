"""Reads every entry of an archive once, and follows every URL in it."""

import functools
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote, unquote

import ada_url

from flowstone.archive.record import Record
from flowstone.urls.identity import page_url, url_key, without_fragment
from flowstone.urls.paths import archive_path
from flowstone.verify.findings import Finding, Findings
from flowstone.verify.gaps import Judge, read_record
from flowstone.verify.scan import Found, is_scanned, scan
from flowstone.zim.layout import INDEXES, METADATA, WELL_KNOWN
from flowstone.zim.reader import Entry, Reader

MAX_DOCUMENT = 128 << 20
MAX_SHEET = 32 << 20

# Kiwix serves an archive below a folder, so a link that climbs out of it, or starts with "/", dangles.
_ORIGIN = "http://archive.invalid"
_ROOT = f"{_ORIGIN}/~archive/"
_CACHED = 1 << 16
_REWRITE = "write it again with `flowstone pack CRAWL`, or with `flowstone import OLD.zim -o NEW.zim`"


@dataclass(frozen=True)
class Audit:
    record: Record | None
    findings: Findings
    pages: int
    entries: int
    readable: list[str]  # the paths of the pages that are not only frames


def audit(reader: Reader) -> Audit:
    """Raises ZimError for a file that is damaged."""
    reader.verify()
    crawl = read_record(reader)
    auditor = _Auditor(reader, crawl)
    if not reader.has_ordered_clusters():
        auditor.findings.add("layout", Finding("Its clusters are out of order", "", _REWRITE))
    pages = []
    for entry in _documents(reader):
        if entry.media_type.startswith(("text/html", "application/xhtml")):
            pages.append(reader.link_path(entry))
        auditor.read(entry)
    if crawl:
        auditor.report_pages(crawl)
        for url, source in crawl.dropped:
            auditor.absent(url, source, embedded=True)
        # What only a sitemap or a seed named.
        for gap in crawl.gaps:
            auditor.absent(gap.url, gap.referrer, embedded=False)
    readable = [path for path in pages if path not in auditor.framed]
    return Audit(crawl, auditor.findings, len(pages), reader.header.entries, readable)


def _documents(reader: Reader) -> Iterator[Entry]:
    """Cluster by cluster, so that each is decompressed once."""
    clusters: dict[int, array[int]] = defaultdict(lambda: array("I"))
    for index, entry in enumerate(reader):
        if entry.target is not None:
            reader.resolve(entry)
        elif entry.namespace not in (METADATA, INDEXES, WELL_KNOWN) and is_scanned(entry.media_type):
            clusters[entry.cluster].append(index)
    for cluster in sorted(clusters):
        yield from map(reader.entry, clusters[cluster])


class _Auditor:
    def __init__(self, reader: Reader, crawl: Record | None) -> None:
        self.findings = Findings()
        self._reader = reader
        self._judge = Judge(crawl) if crawl else None
        self._blank: dict[str, str] = {}  # by path: what the page shows
        self.framed: set[str] = set()
        self._holds = functools.lru_cache(_CACHED)(lambda path: reader.get(path) is not None)

    def read(self, entry: Entry) -> None:
        source, blob = self._reader.link_path(entry), self._reader.blob(entry)
        largest = MAX_SHEET if entry.media_type.startswith("text/css") else MAX_DOCUMENT
        if blob.size > largest:
            self.findings.add("unreadable", Finding(source, source, f"larger than {largest >> 20} MiB"))
            return
        base = _ROOT + quote(source)
        seen: set[Found] = set()
        for kind, text in scan(blob.read(), entry.media_type):
            if kind == "base":
                base = _join(base, text) or base
            elif kind == "blank":
                self._blank[source] = text
            elif kind in ("script", "unreadable"):
                self.findings.add(kind, Finding(text, source), (text, source))
            elif (found := Found(kind, page_url(text))) not in seen:
                seen.add(found)
                self._follow(found, base, source)

    def report_pages(self, crawl: Record) -> None:
        """Call it when every entry has been read."""
        for path, reason in crawl.unrendered:
            self.findings.add("unrendered", Finding(path, "", reason))
        for path, reason in crawl.damaged:
            self.findings.add("damaged", Finding(path, "", reason))
        # A frame is often blank by design.
        for path in sorted(self._blank.keys() - self.framed - {path for path, _ in crawl.unrendered}):
            self.findings.add("blank", Finding(path, "", self._blank[path]))

    def absent(self, url: str, source: str, embedded: bool, nofollow: bool = False) -> None:
        kind, reason = self._judge.why(url, source, embedded, nofollow) if self._judge else ("external", "")
        if kind == "missed" and not embedded and self._holds(archive_path(url)):
            reason = "it is in the archive, but the link leads to the live site"
        self.findings.add(kind, Finding(url, source, reason), url_key(url))

    def _follow(self, found: Found, base: str, source: str) -> None:
        url = _join(base, found.text)
        if url is None:
            self.findings.add("dangling", Finding(found.text, source, "not a URL"))
        elif url.startswith(_ROOT):
            whole = without_fragment(url).removeprefix(_ROOT)
            path = unquote(whole.partition("?")[0])
            if found.kind == "frame":
                self.framed.add(path)
            # An empty path opens the main page. Some archives keep a query in an entry's path.
            if path and not self._holds(path) and not self._holds(unquote(whole)):
                self.findings.add("dangling", Finding(path, source, "no such entry"))
        elif url.startswith(f"{_ORIGIN}/"):
            self.findings.add("dangling", Finding(found.text, source, "leads above the archive's root"))
        elif found.kind in ("load", "frame"):
            self.findings.add("outside", Finding(url, source))
        elif url.startswith(("http://", "https://")):
            self.absent(url, source, embedded=False, nofollow=found.kind == "nofollow")


def _join(base: str, href: str) -> str | None:
    try:
        return ada_url.join_url(base, href)
    except ValueError:
        return None
