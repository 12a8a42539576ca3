"""Reads the responses of WARC files, as their crawler received them, into an import batch."""

import contextlib
import gzip
import io
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

from msgspec.structs import replace
from warcio.archiveiterator import ArchiveIterator
from warcio.bufferedreaders import ChunkedDataReader
from warcio.exceptions import ArchiveLoadFailed
from warcio.statusandheaders import StatusAndHeadersParser

from flowstone.events.work import Captured, Failed, Outcome, Redirected
from flowstone.exchange.batch import OPTIONS, ImportBatch, unix_time, web_url
from flowstone.exchange.warc import (
    IDENTITY_FIELD,
    PLAYBACK_FIELD,
    RENDERED_FIELD,
    SEED_FIELD,
    UNRENDERED_FIELD,
)
from flowstone.storage.bodies import CHUNK
from flowstone.urls.identity import resolve
from flowstone.web.content_encoding import Undecodable, codecs_of, decoded
from flowstone.web.headers import recorded

MAX_REASON = 2000

Pairs = list[tuple[str, str]]


class Damaged(Exception):
    """The records yielded so far were whole."""


class Record(NamedTuple):
    fields: dict[str, str]  # by name in lower case
    block: IO[bytes]  # valid until the next record


class _Stream:
    """Unzips for warcio, which refuses a file that is one gzip member and overlooks one that is cut short."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        is_zipped = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        self._file = gzip.GzipFile(fileobj=file) if is_zipped else file
        self.is_broken = False

    def read(self, size: int) -> bytes:
        try:
            return b"" if self.is_broken else self._file.read1(size)
        except (EOFError, gzip.BadGzipFile, zlib.error, zipfile.BadZipFile):
            self.is_broken = True
            return b""


def records(file: io.BufferedIOBase) -> Iterator[Record]:
    stream, count = _Stream(file), 0
    is_whole = False
    # warcio raises AttributeError for a record that is cut off before its target URI.
    with contextlib.suppress(ArchiveLoadFailed, AttributeError):
        for record in ArchiveIterator(stream, no_record_parse=True):
            fields = {name.lower(): value for name, value in record.rec_headers.headers}
            if record.format != "warc" or not fields.get("content-length", "").isdecimal():
                break
            with tempfile.SpooledTemporaryFile(8 * CHUNK) as block:
                shutil.copyfileobj(record.raw_stream, block, CHUNK)
                if block.tell() != record.length:
                    break
                block.seek(0)
                yield Record(fields, block)
            count += 1
        else:
            is_whole = not stream.is_broken
    if not is_whole:
        raise Damaged(f"is truncated or damaged after {count:,} records" if count else "holds no WARC record")


class _Revisit(NamedTuple):
    """A response whose body another record holds, under one of `keys`."""

    keys: tuple[str, ...]
    headers: Pairs


class _Answer(NamedTuple):
    url: str
    at: float
    outcome: Outcome | _Revisit
    record_id: str
    request_id: str


class WarcImport:
    """`read` each file, then `finish`: a record may refer to a later one, or to another file's."""

    def __init__(self, batch: ImportBatch) -> None:
        self._batch = batch
        self._answers: list[_Answer] = []
        self._originals: dict[str, Captured] = {}  # by payload digest, record id and URL
        self._rendered: dict[str, tuple[str, bool]] = {}  # by the response's record id
        self._not_get: set[str] = set()  # the ids of such requests, and of their responses

    def read(self, file: io.BufferedIOBase, name: str) -> None:
        try:
            for record in records(file):
                self._take(record)
        except Damaged as damage:
            self._batch.notes.append(f"{name} {damage}.")

    def finish(self) -> None:
        for url, at, outcome, record_id, request_id in self._answers:
            if {record_id, request_id} & self._not_get:
                continue
            if isinstance(outcome, _Revisit):
                outcome = self._revisited(outcome)
            if isinstance(outcome, Captured) and (rendered := self._rendered.get(record_id)):
                outcome = replace(outcome, rendered_sha256=rendered[0], static=rendered[1])
            self._batch.add(url, at, outcome)

    def _take(self, record: Record) -> None:
        fields, block = record
        kind = fields.get("warc-type")
        ids = fields.get("warc-record-id", ""), fields.get("warc-concurrent-to", "")
        if kind == "warcinfo":
            seeds = re.findall(rf"(?m)^{SEED_FIELD}: (\S+)", block.read(CHUNK).decode(errors="replace"))
            self._batch.seeds += filter(None, map(web_url, seeds))
        identity = fields.get(IDENTITY_FIELD.lower())
        url = web_url(identity or fields.get("warc-target-uri", "").strip("<>"))
        if url is None or PLAYBACK_FIELD.lower() in fields:
            return
        if kind == "request" and not identity and block.read(4) not in (b"GET ", b""):
            self._not_get.update(filter(None, ids))
        elif kind == "conversion" and (state := fields.get(RENDERED_FIELD.lower())):
            dom = self._batch.bodies.put(block.read())
            self._rendered[fields.get("warc-refers-to", "")] = dom, state == "static"
        elif kind in ("response", "resource", "revisit") and (outcome := self._outcome(url, record)):
            if isinstance(outcome, Captured) and (why := fields.get(UNRENDERED_FIELD.lower())):
                outcome = replace(outcome, unrendered=why[:MAX_REASON])
            self._answers.append(_Answer(url, unix_time(fields.get("warc-date", "")), outcome, *ids))
            if isinstance(outcome, Captured):
                for key in filter(None, (fields.get("warc-payload-digest"), ids[0], url)):
                    self._originals[key] = outcome

    def _outcome(self, url: str, record: Record) -> Outcome | _Revisit | None:
        fields, block = record
        kind = fields["warc-type"]
        status, headers = 200, [("content-type", fields.get("content-type", ""))]
        if kind == "revisit" and not int(fields["content-length"]):
            headers = []
        elif kind != "resource":
            status, headers = _head(block)
        location = dict(headers).get("location")
        if status == 304:
            return None  # It says nothing of the body.
        if 300 <= status < 400 and location and (target := resolve(location, url)):
            address, mark, fragment = target.partition("#")
            return Redirected(status=status, target=address, fragment=mark + fragment)
        if not status:
            return Failed(reason="the record holds no HTTP response", retry=False)
        if not 200 <= status < 300:
            return Failed(reason=f"HTTP {status}", retry=False, status=status)
        if ("warc-truncated" in fields and kind != "revisit") or _is_partial(status, headers):
            return Failed(reason="only a part of the body was recorded", retry=False, status=status)
        if kind == "revisit":
            keys = [fields.get("warc-payload-digest"), fields.get("warc-refers-to")]
            keys.append(web_url(fields.get("warc-refers-to-target-uri", url).strip("<>")))
            return _Revisit(tuple(filter(None, keys)), headers)
        with contextlib.ExitStack() as stack:
            body = _body(block, dict(headers), stack)
            return body if isinstance(body, Failed) else self._batch.store(url, status, headers, body)

    def _revisited(self, revisit: _Revisit) -> Outcome:
        for key in revisit.keys:
            if original := self._originals.get(key):
                return replace(original, headers=recorded(revisit.headers) or original.headers)
        return Failed(reason="a revisit of a body that is in another file", retry=False)


def _head(block: IO[bytes]) -> tuple[int, Pairs]:
    """The status is 0 where there is none. Interim responses, such as 103, are passed over."""
    while True:
        try:
            head = StatusAndHeadersParser([], verify=False).parse(block)
        except EOFError:
            return 0, []
        code = head.get_statuscode()
        status = int(code) if re.fullmatch(r"[1-9][0-9][0-9]", code) else 0
        if not 100 <= status < 200:
            return status, [(name.lower(), value) for name, value in head.headers]


def _is_partial(status: int, headers: Pairs) -> bool:
    """A browser asks for media by range, and often gets all of it."""
    span = re.fullmatch(r"bytes 0-([0-9]{1,19})/([0-9]{1,19})", dict(headers).get("content-range", ""))
    return status == 206 and not (span and int(span[1]) + 1 == int(span[2]))


def _body(block: IO[bytes], headers: dict[str, str], stack: contextlib.ExitStack) -> IO[bytes] | Failed:
    is_chunked = "chunked" in headers.get("transfer-encoding", "").lower()
    source = ChunkedDataReader(block) if is_chunked else block
    sent = stack.enter_context(tempfile.SpooledTemporaryFile(8 * CHUNK))  # noqa: SIM115
    while piece := source.read(CHUNK):
        sent.write(piece)
    size = sent.tell()
    sent.seek(0)
    codecs = codecs_of(headers.get("content-encoding", ""))
    # Some crawlers store the body unzipped and keep the header.
    is_plain = not size or (codecs[:1] == ["gzip"] and sent.read(2) != b"\x1f\x8b")
    sent.seek(0)
    if not codecs or is_plain:
        promised = headers.get("content-length", "")
        if not (codecs or is_chunked) and re.fullmatch(r"[0-9]{1,19}", promised) and size < int(promised):
            return Failed(reason="only a part of the body was recorded", retry=False)
        return sent
    body = stack.enter_context(tempfile.SpooledTemporaryFile(8 * CHUNK))  # noqa: SIM115
    try:
        plain = decoded(sent, codecs, is_text=headers.get("content-type", "").lower().startswith("text/"))
        while piece := plain.read(CHUNK):
            body.write(piece)
            if body.tell() > OPTIONS.max_file_bytes:
                return Failed(reason=f"over {OPTIONS.max_file_bytes:,} bytes", retry=False)
    except Undecodable:
        return Failed(reason=f"its {codecs[0]} encoding is broken", retry=False)
    return body
