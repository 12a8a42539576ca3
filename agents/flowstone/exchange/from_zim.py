"""Reads a ZIM file into an import batch. Its entries have paths and no URLs, so each is given one.

In Flowstone's archives a path starts with the host. Any other's go under a host that cannot exist.
"""

import re
import tempfile
from pathlib import Path
from urllib.parse import quote

import msgspec

from flowstone.archive import record
from flowstone.archive.front import INDEX_PATH
from flowstone.events.errors import InputError
from flowstone.events.work import Failed, Redirected
from flowstone.exchange.batch import ImportBatch, unix_time, web_url
from flowstone.storage.bodies import CHUNK
from flowstone.urls.identity import split, url_key
from flowstone.urls.paths import archive_path
from flowstone.zim.layout import CONTENT
from flowstone.zim.reader import Entry, Reader

_OLD_CONTENT = "-ABIJH"  # the namespaces that held content before format 6.1


class _Addresses:
    def __init__(self, zim: Reader, own: record.Record | None) -> None:
        self._zim, self._is_own = zim, own is not None
        name = (zim.metadata("Name") or b"").decode(errors="replace").lower()
        self._root = f"https://{re.sub(r'[^a-z0-9]+', '-', name)[:60].strip('-') or 'archive'}.zim.invalid/"
        known = [*own.seeds, *(url for _, url in own.pages)] if own else []
        self._schemes = {split(url).host: split(url).scheme for url in filter(None, map(web_url, known))}

    def of(self, entry: Entry) -> str | None:
        """None for what is not content."""
        path = self._zim.link_path(entry)
        if entry.namespace not in (CONTENT if path == entry.path else _OLD_CONTENT):
            return None
        if not self._is_own:
            return web_url(self._root + quote(path, "/!$&'()*+,;=:@"))
        if path == INDEX_PATH:
            return None
        host, _, rest = path.partition("/")
        rest = "" if rest == "index.html" else quote(rest, "/!$&'()*+,;=:@[]|^")
        return web_url(f"{self._schemes.get(host, 'https')}://{host}/{rest}")


def read_zim(path: Path, batch: ImportBatch) -> None:
    with Reader(path) as zim:
        zim.verify()
        own = _own_record(zim, path)
        addresses = _Addresses(zim, own)
        at = unix_time((zim.metadata("Date") or b"").decode(errors="replace"))
        main = zim.main_page()
        # In the order of the clusters, so that each is decompressed once.
        for entry in sorted(zim, key=lambda each: (each != main, each.cluster, each.blob)):
            if (url := addresses.of(entry)) is None:
                continue
            if entry.target is not None:
                target = addresses.of(zim.entry(entry.target))
                if target and url_key(target) != url_key(url):
                    batch.add(url, at, Redirected(status=301, target=target))
            elif entry.media_type:
                is_bare_text = entry.media_type.startswith("text/") and "charset" not in entry.media_type
                headers = [("content-type", entry.media_type + "; charset=utf-8" * is_bare_text)]
                with tempfile.SpooledTemporaryFile(8 * CHUNK) as body:
                    for chunk in zim.blob(entry).chunks():
                        body.write(chunk)
                    batch.add(url, at, batch.store(url, 200, headers, body))
        if own:
            _restore(own, zim, addresses, batch, at)
        elif main and (url := addresses.of(main)):
            batch.seeds.append(url)


def _own_record(zim: Reader, path: Path) -> record.Record | None:
    data = zim.metadata(record.NAME)
    try:
        return msgspec.json.decode(data, type=record.Record) if data else None
    except msgspec.DecodeError as error:
        raise InputError(f"{path} has a {record.NAME} that cannot be read: {error}.") from None


def _restore(own: record.Record, zim: Reader, addresses: _Addresses, batch: ImportBatch, at: float) -> None:
    """The seeds, the gaps, and the links between hosts."""
    batch.seeds += filter(None, map(web_url, own.seeds))
    keys = set(map(url_key, batch.found))
    for seed in batch.seeds:
        entry = None if url_key(seed) in keys else zim.get(archive_path(seed))
        if entry and (target := addresses.of(entry)):
            batch.add(seed, at, Redirected(status=301, target=target))
    # From https://a/page, the archive's link "../b/logo.png" reads as https://a/b/logo.png.
    by_key = {url_key(url): url for url in batch.found}
    for url in batch.mentions:
        if url_key(url) not in keys:
            meant = web_url(f"https:/{split(url).path}")
            if meant and (target := by_key.get(url_key(meant))):
                batch.add(url, at, Redirected(status=301, target=target))
    for gap in own.gaps:
        if missing := web_url(gap.url):
            batch.add(missing, at, Failed(reason=gap.reason, retry=False))
