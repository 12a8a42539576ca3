"""The headers a browser would send for each purpose, and what is read and kept of a response's."""

import email.utils
import functools
import re
import urllib.parse
from datetime import UTC

from flowstone.events.facts import Headers, Request
from flowstone.events.work import Purpose
from flowstone.urls.identity import resolve, site_of, split, without_fragment
from flowstone.urls.requests import JSON, target_of
from flowstone.urls.secrets import is_secret, replace_secrets, words_of

MAX_VALUE = 4096
MAX_RECORDED = 16384
MAX_RETRY_AFTER = 86400.0

_SECRET = re.compile(
    r"cookie|auth(?!ors?\b|ority)|token|session|csrf|xsrf|forgery|nonce|assertion|saml|oidc|keys?\b"
    r"|\b(?:pass|pin|sid|ticket|login|identity|access$)\b"
)
_SECRET_VALUE = re.compile(r"eyJ[\w-]{8,}\.[\w-]{4,}\.|^(?i:bearer|basic|token) +[\w.~+/-]{8,}=*$")
# These speak of credentials and hold none.
_HARMLESS = re.compile(r"access-control-|(?:surrogate|(?:x-)?cache)-keys?$")
_URL = re.compile(r"""[^\s<>"',]+""")
_USERINFO = re.compile(r"(?<=//)[^/\s<>]*@")
_FONT = re.compile(r"\.(?:woff2?|[ot]tf|eot)$", re.IGNORECASE)
# Accept, Sec-Fetch-Dest, Sec-Fetch-Mode
_STYLE = ("text/css,*/*;q=0.1", "style", "no-cors")
_IMAGE = ("image/avif,image/webp,image/apng,image/svg+xml,image/*,*/*;q=0.8", "image", "no-cors")
_TYPEFACE = ("*/*", "font", "cors")


def request_headers(url: str, purpose: Purpose, referrer: str | None, user_agent: str | None) -> list[str]:
    """Changes to the impersonated browser's headers for a typed address. An empty value removes one."""
    lines = []
    target = split(url)
    if purpose == "frame":
        lines += ["Sec-Fetch-Dest: iframe", "Sec-Fetch-User:"]
    elif purpose in ("style", "asset"):
        embedded = _TYPEFACE if _FONT.search(target.path) else _IMAGE
        accept, destination, mode = _STYLE if purpose == "style" else embedded
        lines += [f"Accept: {accept}", f"Sec-Fetch-Dest: {destination}", f"Sec-Fetch-Mode: {mode}"]
        lines += ["Sec-Fetch-User:", "Upgrade-Insecure-Requests:"]
    if referrer and (referrer := resolve(target_of(referrer), url)):
        source = split(referrer)
        if source.origin == target.origin:
            lines += ["Sec-Fetch-Site: same-origin", f"Referer: {without_fragment(referrer)}"]
        else:
            related = source.scheme == target.scheme and site_of(referrer) == site_of(url)
            lines.append(f"Sec-Fetch-Site: {'same-site' if related else 'cross-site'}")
            # A browser tells another origin only the origin, and plain http nothing about https.
            if (source.scheme, target.scheme) != ("https", "http"):
                lines.append(f"Referer: {source.origin}/")
    if user_agent:
        lines += [f"User-Agent: {user_agent}", "sec-ch-ua:", "sec-ch-ua-mobile:", "sec-ch-ua-platform:"]
    return lines


def headers_of(request: Request, url: str) -> dict[str, str]:
    """Those of a rule, over what a page's script or form would send with such a request."""
    usual = (
        {"Origin": split(url).origin, "Content-Type": request.content_type}
        if request.method == "POST"
        else {}
    )
    if request.content_type == JSON:
        usual |= {"Accept": f"{JSON}, */*;q=0.8", "Sec-Fetch-Dest": "empty", "Sec-Fetch-Mode": "cors"}
        usual |= {"Sec-Fetch-Site": "same-origin", "Sec-Fetch-User": "", "Upgrade-Insecure-Requests": ""}
    return usual | dict(request.headers)


def conditions(earlier: Headers) -> list[str]:
    """Asks for the body only if it differs from the one that came with these headers."""
    if any(name == "link" and "next" in value for name, value in earlier):
        return []  # The next page may have changed all the same.
    asks = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}
    return [f"{asks[name]}: {value}" for name, value in earlier if name in asks and value.isprintable()]


def recorded(headers: list[tuple[str, str]]) -> Headers:
    """What goes in the log: no credentials, and a bounded size."""
    kept = []
    room = MAX_RECORDED
    for name, value in headers:
        if len(name) + len(value) + 4 > MAX_VALUE or _is_credential(name):
            continue
        value = _USERINFO.sub("", value) if "@" in value else value
        if "?" in value:
            value = _URL.sub(lambda url: replace_secrets(url[0], lambda *_: "masked"), value)
        if (size := len(name) + len(value) + 4) <= room and not _SECRET_VALUE.search(value):
            kept.append((name, value))
            room -= size
    return tuple(kept)


@functools.lru_cache(maxsize=1024)
def _is_credential(name: str) -> bool:
    words = words_of(name)
    return not _HARMLESS.match(words) and bool(_SECRET.search(words) or is_secret(name, ""))


def redirect_target(location: str, url: str) -> str | None:
    """As in a browser, raw bytes are escaped as they came, whatever their encoding."""
    escaped = re.sub(r"[\x80-\xff]", lambda byte: urllib.parse.quote(byte[0], encoding="latin-1"), location)
    target = resolve(escaped, url)
    return target and without_fragment(target)


def retry_after(value: str, date: str, now: float) -> float | None:
    """Seconds to wait. A date counts from the response's own Date, as the server's clock may be off."""
    if re.fullmatch(r"[0-9]+(?:\.[0-9]*)?", value):
        return min(float(value), MAX_RETRY_AFTER)
    if (until := _time(value)) is None:
        return None
    return min(max(until - (_time(date) or now), 0.0), MAX_RETRY_AFTER)


def _time(text: str) -> float | None:
    try:
        moment = email.utils.parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
