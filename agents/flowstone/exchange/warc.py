"""Writes a crawl's responses as WARC 1.1. Ids and dates come from its events, so the bytes repeat."""

import io
import re
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from http.client import responses as REASONS
from pathlib import Path
from typing import IO, NamedTuple

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from flowstone.events.facts import Asset, Page, Redirect
from flowstone.exchange.stored import StoredCrawl
from flowstone.storage.bodies import CHUNK
from flowstone.storage.whole import whole_file

SEED_FIELD = "flowstone-seed"
RENDERED_FIELD = "Flowstone-Rendered"  # "drawn", or "static" where scripts changed nothing that matters

# These describe the bytes on the wire, and the stored body is decompressed.
_OF_THE_WIRE = re.compile(r"(?:content|transfer)-encoding|content-(?:length|md5)|(?:content-|repr-)?digest")
_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Written(NamedTuple):
    response: Page | Asset | Redirect
    digest: str
    offset: int
    length: int


class _Counter:
    """A pipe cannot tell its position."""

    def __init__(self, out: IO[bytes]) -> None:
        self.out, self.position = out, 0

    def write(self, data: bytes) -> None:
        self.out.write(data)
        self.position += len(data)

    def flush(self) -> None:
        pass


def write_warc(crawl: StoredCrawl, target: Path) -> int:
    with whole_file(target) as out:
        return sum(1 for _ in write_records(crawl, out, gzip=target.suffix.lower() == ".gz"))


def write_records(crawl: StoredCrawl, out: IO[bytes], gzip: bool) -> Iterator[Written]:
    responses, counter = crawl.responses(), _Counter(out)
    writer = WARCWriter(counter, gzip=gzip, warc_version="1.1")
    info = ["software: Flowstone", "format: WARC File Format 1.1", f"isPartOf: {crawl.reader.crawl_id}"]
    info += [f"{SEED_FIELD}: {seed}" for seed in crawl.seeds]
    fields = _fields("warcinfo", crawl.reader.crawl_id, responses[0].at)
    _write(writer, fields, "application/warc-fields", [f"{line}\r\n".encode() for line in info])
    for response in responses:
        start, address = counter.position, {"WARC-Target-URI": response.url}
        fields = _fields("response", response.id, response.at) | address
        body = () if isinstance(response, Redirect) else crawl.bodies.chunks(response.sha256)
        digest = _write(writer, fields, "application/http; msgtype=response", body, _http(response))
        yield Written(response, digest, start, counter.position - start)
        if (
            isinstance(response, Page)
            and (dom := response.rendered_sha256)
            and crawl.has(response.url, response.rendered_sha256)
        ):
            more = {
                "WARC-Refers-To": fields["WARC-Record-ID"],
                RENDERED_FIELD: "static" if response.static else "drawn",
            }
            fields = _fields("conversion", response.id, response.at) | address | more
            _write(writer, fields, "text/html; charset=utf-8", crawl.bodies.chunks(dom))


def iso_time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _fields(kind: str, name: str, at: float) -> dict[str, str]:
    unique = uuid.uuid5(uuid.NAMESPACE_URL, f"flowstone:{kind}:{name}")
    return {"WARC-Type": kind, "WARC-Record-ID": f"<{unique.urn}>", "WARC-Date": iso_time(at)}


def _http(response: Page | Asset | Redirect) -> StatusAndHeaders:
    if isinstance(response, Redirect):
        headers = [("location", response.target), ("content-length", "0")]
    else:
        headers = [
            (name, value)
            for name, value in response.headers
            if _NAME.fullmatch(name) and not _OF_THE_WIRE.fullmatch(name)
        ]
        if "content-type" not in dict(headers):
            headers.append(("content-type", response.media_type))
        headers.append(("content-length", str(response.bytes)))
    status = f"{response.status} {REASONS.get(response.status, 'Unknown')}"
    return StatusAndHeaders(status, [(n, _CONTROL.sub(" ", v)) for n, v in headers], protocol="HTTP/1.1")


def _write(
    writer: WARCWriter,
    fields: dict[str, str],
    content_type: str,
    body: Iterable[bytes],
    http: StatusAndHeaders | None = None,
) -> str:
    """Returns the payload's digest. The body is spooled because its digests precede it."""
    with tempfile.SpooledTemporaryFile(8 * CHUNK) as payload:
        for chunk in body:
            payload.write(chunk)
        size = payload.seek(0, io.SEEK_END)
        payload.seek(0)
        record = writer.create_warc_record(
            fields.get("WARC-Target-URI", ""),
            fields["WARC-Type"],
            payload=payload,
            length=size,
            warc_content_type=content_type,
            warc_headers=StatusAndHeaders("", list(fields.items()), protocol="WARC/1.1"),
            http_headers=http,
        )
        writer.write_record(record)
        return str(record.rec_headers.get_header("WARC-Payload-Digest"))
