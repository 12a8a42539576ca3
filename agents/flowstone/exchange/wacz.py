"""Writes WACZ 1.1.1: a ZIP of the WARC, one for players, an index, the list of pages and a manifest."""

import hashlib
import json
import re
import struct
import zipfile
from pathlib import Path
from typing import IO, cast

from flowstone.events.facts import Page
from flowstone.exchange.playback import Playback, address, search_key
from flowstone.exchange.stored import StoredCrawl
from flowstone.exchange.warc import Written, iso_time, write_playback, write_records
from flowstone.storage.whole import whole_file

WARC_NAME = "data.warc.gz"
PLAYBACK_NAME = "playback.warc.gz"

# Where a file has no extra field in the directory, ReplayWeb.page assumes none in its own header either, and
# takes ZIP64's for the file's first bytes. This one repeats the default time, 1980-01-01.
_TIMESTAMP_FIELD = struct.pack("<HHBI", 0x5455, 5, 1, 315532800)


class _Member:
    """A file of the ZIP, hashed as it is written. It is stored, so that a player can seek in it."""

    def __init__(self, package: zipfile.ZipFile, path: str) -> None:
        self.path, self.size, self._digest = path, 0, hashlib.sha256()
        info = zipfile.ZipInfo(path)
        info.create_system, info.external_attr = 3, 0o644 << 16
        info.extra = _TIMESTAMP_FIELD
        self.file = package.open(info, "w", force_zip64=True)

    def write(self, data: bytes) -> None:
        self.file.write(data)
        self._digest.update(data)
        self.size += len(data)

    @property
    def hash(self) -> str:
        return f"sha256:{self._digest.hexdigest()}"


def write_wacz(crawl: StoredCrawl, target: Path) -> int:
    responses = crawl.responses()
    playback = Playback(crawl, responses)
    with whole_file(target) as out, zipfile.ZipFile(out, "w") as package:
        warc = _Member(package, f"archive/{WARC_NAME}")
        with warc.file:
            written = list(write_records(crawl, responses, cast(IO[bytes], warc), gzip=True))
        made = _Member(package, f"archive/{PLAYBACK_NAME}")
        with made.file:
            added = list(write_playback(crawl, playback, cast(IO[bytes], made)))
        replaced = {each.id for each in added}
        index = [_index_line(each, WARC_NAME) for each in written if each.id not in replaced]
        index += [_index_line(each, PLAYBACK_NAME) for each in added]
        listed = [{"format": "json-pages-1.0", "id": "pages", "title": "All Pages"}]
        listed += [
            {
                "id": page.id,
                "url": url,
                "ts": iso_time(second),
                "title": (rendered and rendered.title) or page.title,
            }
            for page, url, second, rendered in playback.shown.values()
            if isinstance(page, Page)
        ]
        members = [
            warc,
            made,
            _add(package, "indexes/index.cdx", sorted(index)),
            _add(package, "pages/pages.jsonl", [json.dumps(line) for line in listed]),
        ]
        manifest = {
            "profile": "data-package",
            "wacz_version": "1.1.1",
            "software": "Flowstone",
            "title": crawl.seeds[0],
            "mainPageUrl": address(crawl.seeds[0]),
            "created": iso_time(written[-1].at),
            "resources": [
                {"name": Path(m.path).name, "path": m.path, "type": "file", "hash": m.hash, "bytes": m.size}
                for m in members
            ],
        }
        described = _add(package, "datapackage.json", [json.dumps(manifest, indent=2)])
        digest = {"path": described.path, "hash": described.hash}
        _add(package, "datapackage-digest.json", [json.dumps(digest)])
    return len(written)


def _add(package: zipfile.ZipFile, path: str, lines: list[str]) -> _Member:
    member = _Member(package, path)
    with member.file:
        for line in lines:
            member.write(f"{line}\n".encode())
    return member


def _index_line(written: Written, filename: str) -> str:
    fields = {
        "status": str(written.status),  # first, so that a page sorts before a redirect with its key and time
        "url": written.url,
        "mime": written.media_type,
        "digest": written.digest,
        "length": str(written.length),
        "offset": str(written.offset),
        "filename": filename,
    }
    stamp = re.sub(r"\D", "", iso_time(written.at))
    return f"{search_key(written.url)} {stamp} {json.dumps(fields)}"
