"""HTTP on either side of the proxy: where a request goes, which headers cross, encodings and events.

The key decides, and not the route: many services speak these two APIs, and a key is a secret from all
but the one that issued it.
"""

import gzip
import io
import re
import zlib
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Mapping

import zstandard
from multidict import CIMultiDict
from yarl import URL

from flowstone.proxy.splice import Json, dumped, encoded

ANTHROPIC = "https://api.anthropic.com/v1"
OPENAI = "https://api.openai.com/v1"

# Above what either provider takes. A larger body is streamed through as it is.
MAX_BYTES = 64_000_000

_HOP_BY_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "host", "expect"}
_CLIENT_VERSION = re.compile(r"^(?:/v1)+(?=[/?]|$)")
_VERSIONED = re.compile(r"/v\d\w*(?:/openai)?$")
_BLANK_LINE = re.compile(rb"\n\r?\n")

_ANTHROPIC_KEY = re.compile(r"sk-ant-[\w-]+")
# A bare "sk-" is used by DeepSeek, OpenRouter and others. OpenAI's older keys hold its name in base64.
_OPENAI_KEY = re.compile(r"sk-(?:(?:proj|svcacct|admin|None)-[\w-]+|[\w-]{1,99}T3BlbkFJ[\w-]+)")
_SECRET_HEADER = re.compile(
    r"(?:.*[-_])?(?:auth|authorization|(?:api)?key|token|secret|password|credentials?)", re.IGNORECASE
)
_NO_SECRET = ("idempotency-key", "cache-key", "proxy-authorization")  # the last never crosses
_SECRET_PARAMETER = re.compile(r"(?:(?:api|access|auth|subscription)[-_]?)?(?:key|token)", re.IGNORECASE)
_BEARER = re.compile(r"\Abearer(?:\s+|\Z)", re.IGNORECASE)
_CURE = "Start the proxy with --upstream URL to say where requests go."


def target(upstream: str, path: str, route: str) -> URL:
    """`path` is as it was sent, with its query. Either it or `upstream` may hold the API's version.

    `route` is the path's end, such as /responses, if the proxy knows that API.
    """
    base = URL(upstream)
    prefix = base.raw_path.rstrip("/")
    if _VERSIONED.search(prefix):
        path = _CLIENT_VERSION.sub("", path)
    elif route and (path.startswith("/v1/") or (not prefix and path.startswith(route))):
        path = "/v1" + _CLIENT_VERSION.sub("", path)
    return URL(f"{base.origin()}{prefix}{path}", encoded=True)


def crossing(headers: Mapping[str, str], *dropped: str) -> CIMultiDict[str]:
    named = (name.strip() for name in headers.get("Connection", "").lower().split(","))
    left = {*_HOP_BY_HOP, *named, *dropped, "proxy-authorization", "proxy-connection"}
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in left)


def decoded(body: bytes, encoding: str) -> str:
    """Raises if the body is not what it says, or unpacks to more than `MAX_BYTES`."""
    match encoding.lower():
        case "gzip":
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BYTES + 1)
        case "deflate":
            body = zlib.decompressobj().decompress(body, MAX_BYTES + 1)
        case "zstd":
            body = (
                zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read(MAX_BYTES + 1)
            )
    if len(body) > MAX_BYTES:
        raise ValueError("too large")
    return body.decode("utf-8-sig")


async def frames(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Each server-sent event as soon as it is whole, with its blank line."""
    held = bytearray()
    async for chunk in chunks:
        searched = max(len(held) - 2, 0)
        held += chunk
        while found := _BLANK_LINE.search(held, searched):
            yield bytes(held[: found.end()])
            del held[: found.end()]
            searched = 0
    if held:
        yield bytes(held)


def data_of(frame: bytes) -> bytes:
    return b"\n".join(line[5:] for line in frame.splitlines() if line.startswith(b"data:"))


def framed(event: Json) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return encoded(f"{name}data: {dumped(event)}\n\n")


class Unroutable(Exception):
    """Its message quotes no key."""


def provider_for(headers: Mapping[str, str], query: Mapping[str, str], speaks_anthropic: bool) -> str:
    """The base URL of the one provider that issued every key in the request."""
    issuers = set()
    for place, key in _keys(headers, query):
        if not (issuer := _issuer(key)):
            raise Unroutable(f"sent nothing, as the key in {place} is not Anthropic's or OpenAI's. {_CURE}")
        issuers.add(issuer)
    if not issuers:
        raise Unroutable(f"sent nothing, as the request has no API key to tell its provider by. {_CURE}")
    if len(issuers) > 1:
        raise Unroutable("sent nothing, as the request has keys of both Anthropic and OpenAI. Remove one.")
    if speaks_anthropic and issuers == {OPENAI}:
        raise Unroutable("sent nothing, as the request is for Anthropic's API and has a key of OpenAI's.")
    return issuers.pop()


def _issuer(key: str) -> str | None:
    if _ANTHROPIC_KEY.fullmatch(key):
        return ANTHROPIC
    return OPENAI if _OPENAI_KEY.fullmatch(key) else None


def _keys(headers: Mapping[str, str], query: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each with the place where it is. A gateway's key may travel beside the provider's."""
    for name, value in headers.items():
        key = _BEARER.sub("", value.strip())
        is_secret = _SECRET_HEADER.fullmatch(name) and not name.lower().endswith(_NO_SECRET)
        if key and (is_secret or _issuer(key)):
            yield f"the header {name}", key
    for name, value in query.items():
        if value and (_SECRET_PARAMETER.fullmatch(name) or _issuer(value)):
            yield f"the query parameter {name}", value
