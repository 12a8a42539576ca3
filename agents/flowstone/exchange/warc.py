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
from urllib.parse import urlsplit

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from flowstone.content.parse import parse_page
from flowstone.events.facts import Asset, Page, Redirect, Request
from flowstone.exchange.playback import Playback
from flowstone.exchange.stored import StoredCrawl
from flowstone.sanitize import patch
from flowstone.sanitize.page import markup_of
from flowstone.storage.bodies import CHUNK
from flowstone.storage.whole import whole_file
from flowstone.urls.requests import target_of

SEED_FIELD = "flowstone-seed"
RENDERED_FIELD = "Flowstone-Rendered"  # "drawn", or "static" where scripts changed nothing that matters
UNRENDERED_FIELD = "Flowstone-Unrendered"  # why a page that needed a browser was kept as served
IDENTITY_FIELD = "Flowstone-Identity"  # of a POST: its address, with the method and a hash of the body
PLAYBACK_FIELD = "Flowstone-Playback"  # marks a record that was made for players, and that no site sent

# These describe the bytes on the wire, and the stored body is decompressed.
_OF_THE_WIRE = re.compile(r"(?:content|transfer)-encoding|content-(?:length|md5)|(?:content-|repr-)?digest")
_RESPONSE = "application/http; msgtype=response"
_REQUEST = "application/http; msgtype=request"
_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Written(NamedTuple):
    id: str  # of the event
    url: str
    at: float
    status: int
    media_type: str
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
        return sum(
            1 for _ in write_records(crawl, crawl.responses(), out, gzip=target.suffix.lower() == ".gz")
        )


def write_records(
    crawl: StoredCrawl, responses: list[Page | Asset | Redirect], out: IO[bytes], gzip: bool
) -> Iterator[Written]:
    counter = _Counter(out)
    writer = WARCWriter(counter, gzip=gzip, warc_version="1.1")
    info = ["software: Flowstone", "format: WARC File Format 1.1", f"isPartOf: {crawl.reader.crawl_id}"]
    info += [f"{SEED_FIELD}: {seed}" for seed in crawl.seeds]
    fields = _fields("warcinfo", crawl.reader.crawl_id, responses[0].at)
    _write(writer, fields, "application/warc-fields", [f"{line}\r\n".encode() for line in info])
    for response in responses:
        start, address = counter.position, {"WARC-Target-URI": target_of(response.url)}
        address |= {IDENTITY_FIELD: response.url} if target_of(response.url) != response.url else {}
        fields = _fields("response", response.id, response.at) | address
        if isinstance(response, Page) and response.unrendered:
            fields[UNRENDERED_FIELD] = _CONTROL.sub(" ", response.unrendered)
        body = () if isinstance(response, Redirect) else crawl.bodies.chunks(response.sha256)
        digest = _write(writer, fields, _RESPONSE, body, _http(response))
        media_type = "unk" if isinstance(response, Redirect) else response.media_type
        place = start, counter.position - start
        yield Written(response.id, response.url, response.at, response.status, media_type, digest, *place)
        if IDENTITY_FIELD in address:
            more = {"WARC-Concurrent-To": fields["WARC-Record-ID"]}
            sent = getattr(response, "request", None) or Request("POST")  # A page's own call keeps no body.
            about = _fields("request", response.id, response.at) | address | more
            _write(writer, about, _REQUEST, [sent.body.encode()], _request(response.url, sent))
        if isinstance(response, Page) and (dom := _after_scripts(crawl, response)):
            more = {"WARC-Refers-To": fields["WARC-Record-ID"], RENDERED_FIELD: dom[0]}
            fields = _fields("conversion", response.id, response.at) | address | more
            _write(writer, fields, "text/html; charset=utf-8", dom[1])


def _after_scripts(crawl: StoredCrawl, page: Page) -> tuple[str, Iterable[bytes]] | None:
    """Its kind, and the markup. A patch is applied, since WARC has no place for one."""
    if page.patch_sha256 and crawl.has(page.url, page.patch_sha256):
        document = parse_page(crawl.bodies.get(page.sha256), page.charset, page.media_type)
        patch.apply(document, patch.decode(crawl.bodies.get(page.patch_sha256)))
        return "drawn", [markup_of(document)]
    if page.rendered_sha256 and crawl.has(page.url, page.rendered_sha256):
        return "static" if page.static else "drawn", crawl.bodies.chunks(page.rendered_sha256)
    return None


def write_playback(crawl: StoredCrawl, playback: Playback, out: IO[bytes]) -> Iterator[Written]:
    """Players skip `conversion` records, so a page's stand-in is a `resource`."""
    counter = _Counter(out)
    writer = WARCWriter(counter, gzip=True, warc_version="1.1")
    info = _fields(
        "warcinfo", f"{crawl.reader.crawl_id}:playback", min(s.second for s in playback.shown.values())
    )
    _write(writer, info, "application/warc-fields", [b"software: Flowstone\r\n"])
    for shown in playback.shown.values():
        if not shown.is_as_served:
            capture, start = shown.capture, counter.position
            fields = _fields("resource", capture.id, shown.second)
            fields |= {"WARC-Target-URI": shown.url, PLAYBACK_FIELD: "stand-in"}
            media_type, charset = (
                ("text/html", "utf-8") if shown.rendered else (capture.media_type, capture.charset)
            )
            content_type = _CONTROL.sub(" ", f"{media_type}; charset={charset}" if charset else media_type)
            digest = _write(writer, fields, content_type, playback.body(shown))
            place = start, counter.position - start
            yield Written(capture.id, shown.url, shown.second, 200, media_type, digest, *place)
    for url, shown in playback.aliases():
        start, name = counter.position, f"{crawl.reader.crawl_id}:{url}"
        fields = _fields("response", name, shown.second) | {"WARC-Target-URI": url, PLAYBACK_FIELD: "alias"}
        http = StatusAndHeaders("302 Found", [("location", shown.url), ("content-length", "0")], "HTTP/1.1")
        digest = _write(writer, fields, _RESPONSE, (), http)
        yield Written(name, url, shown.second, 302, "unk", digest, start, counter.position - start)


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


def _request(url: str, request: Request) -> StatusAndHeaders:
    parts = urlsplit(target_of(url))
    headers = [("host", parts.netloc), *request.headers, ("content-length", str(len(request.body.encode())))]
    headers += [("content-type", request.content_type)] if request.content_type else []
    line = f"POST {parts._replace(scheme='', netloc='').geturl()} HTTP/1.1"
    return StatusAndHeaders(line, headers, is_http_request=True)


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
