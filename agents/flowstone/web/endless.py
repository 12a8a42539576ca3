"""Tells a stream that never ends from a large download, by its headers and by how fast it comes."""

import re
from collections.abc import Mapping

LIVE_SECONDS = 3.0  # for a stream that says it is one, as a few of those do end
MAX_TIMEOUTS = 60
# Bytes a second. A download comes as fast as the line allows, and a broadcast as fast as it plays.
MIN_RATE = 64 << 10
MIN_MEDIA_RATE = 1 << 20
FALSE_LENGTH = 10**9  # Radio servers state a length like this for players that want one.

_LIVE = ("text/event-stream", "multipart/x-mixed-replace")
_MEDIA = re.compile(r"audio/|video/|application/ogg")


def endless(headers: Mapping[str, str], size: int, seconds: float, timeout: float) -> str | None:
    """The reason to give up on a body of which `size` bytes have come in `seconds`, if there is one."""
    media_type = headers.get("content-type", "").lower()
    is_radio = any(name.startswith(("icy-", "ice-")) for name in headers)
    is_media = is_radio or bool(_MEDIA.match(media_type))
    if length := re.fullmatch(r"[0-9]{1,19}", headers.get("content-length", "")):
        is_false = is_media and int(length[0]) >= FALSE_LENGTH and "last-modified" not in headers
        if not is_false or headers.get("accept-ranges") == "bytes":
            return None
    if is_radio or media_type.startswith(_LIVE):
        return "a live stream, which has no end" if seconds >= min(LIVE_SECONDS, timeout) else None
    if "etag" in headers or headers.get("content-disposition", "").lower().startswith("attachment"):
        return None  # a file, which a server compresses or makes as it goes
    allowed = timeout + size / MIN_MEDIA_RATE if is_media else 2 * timeout + size / MIN_RATE
    if seconds < min(allowed, MAX_TIMEOUTS * timeout):
        return None
    return f"a stream with no end in sight after {seconds:,.0f} s (a higher --timeout waits longer)"
