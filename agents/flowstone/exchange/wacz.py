"""Writes WACZ 1.1.1: a ZIP of the WARC, its index, the list of pages and a manifest."""

import hashlib
import json
import re
import zipfile
from pathlib import Path
from typing import IO, cast

from flowstone.events.facts import Page, Redirect
from flowstone.exchange.stored import StoredCrawl
from flowstone.exchange.warc import Written, iso_time, write_records
from flowstone.storage.whole import whole_file
from flowstone.urls.identity import split, without_fragment

WARC_NAME = "data.warc.gz"


class _Member:
    """A file of the ZIP, hashed as it is written. It is stored, so that a player can seek in it."""

    def __init__(self, package: zipfile.ZipFile, path: str) -> None:
        self.path, self.size, self._digest = path, 0, hashlib.sha256()
        info = zipfile.ZipInfo(path)
        info.create_system, info.external_attr = 3, 0o644 << 16
        self.file = package.open(info, "w", force_zip64=True)

    def write(self, data: bytes) -> None:
        self.file.write(data)
        self._digest.update(data)
        self.size += len(data)

    @property
    def hash(self) -> str:
        return f"sha256:{self._digest.hexdigest()}"


def write_wacz(crawl: StoredCrawl, target: Path) -> int:
    with whole_file(target) as out, zipfile.ZipFile(out, "w") as package:
        warc = _Member(package, f"archive/{WARC_NAME}")
        with warc.file:
            written = list(write_records(crawl, cast(IO[bytes], warc), gzip=True))
        pages = [each.response for each in written if isinstance(each.response, Page)]
        listed = [{"format": "json-pages-1.0", "id": "pages", "title": "All Pages"}]
        listed += [{"id": p.id, "url": p.url, "ts": iso_time(p.at), "title": p.title} for p in pages]
        members = [
            warc,
            _add(package, "indexes/index.cdx", sorted(map(_index_line, written))),
            _add(package, "pages/pages.jsonl", [json.dumps(line) for line in listed]),
        ]
        manifest = {
            "profile": "data-package",
            "wacz_version": "1.1.1",
            "software": "Flowstone",
            "title": crawl.seeds[0],
            "mainPageUrl": crawl.seeds[0],
            "created": iso_time(written[-1].response.at),
            "resources": [
                {"name": Path(m.path).name, "path": m.path, "type": "file", "hash": m.hash, "bytes": m.size}
                for m in members
            ],
        }
        described = _add(package, "datapackage.json", [json.dumps(manifest, indent=2)])
        digest = {"path": described.path, "hash": described.hash}
        _add(package, "datapackage-digest.json", [json.dumps(digest)])
    return len(written)


def search_key(url: str) -> str:
    """The SURT form by which players look a URL up."""
    parts = split(without_fragment(url).lower())
    name, port = parts.hostname, parts.host.rpartition(parts.hostname)[2].removeprefix("]")
    host = ",".join(reversed(re.sub(r"^www\d*\.", "", name).split(".")))
    query = "&".join(sorted(parts.query.removeprefix("?").split("&")))
    return f"{host}{port}){parts.path}{'?' if query else ''}{query}"


def _add(package: zipfile.ZipFile, path: str, lines: list[str]) -> _Member:
    member = _Member(package, path)
    with member.file:
        for line in lines:
            member.write(f"{line}\n".encode())
    return member


def _index_line(written: Written) -> str:
    response = written.response
    fields = {
        "url": response.url,
        "mime": "unk" if isinstance(response, Redirect) else response.media_type,
        "status": str(response.status),
        "digest": written.digest,
        "length": str(written.length),
        "offset": str(written.offset),
        "filename": WARC_NAME,
    }
    stamp = re.sub(r"\D", "", iso_time(response.at))
    return f"{search_key(response.url)} {stamp} {json.dumps(fields)}"
