"""Which spellings name the same thing. A URL is requested as a browser would; only its key is folded."""

import functools
import ipaddress
import re
from typing import TYPE_CHECKING, NamedTuple

import ada_url

from flowstone.events.errors import InputError

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

MAX_URL = 8000
ENDINGS = ("", "/", "/index.html", "/index.htm")

_PARTS = re.compile(r"(https?)://(?:[^/@]*@)?([^/]*)([^?#]*)(?:\?([^#]*))?")
_ESCAPE = re.compile(r"%(?:[0-9A-Fa-f]{2})?")
_INDEX = re.compile(r"/index\.html?$")
_SESSION_PARAMETER = re.compile(r";jsessionid=[^/]*", re.IGNORECASE)
_TRACKING = re.compile(
    r"(?:utm_\w+|[gd]clid|gclsrc|[gw]braid|fbclid|msclkid|yclid|twclid|ttclid|igshid|mc_[ce]id|_ga|_gl"
    r"|_hsenc|_hsmi|mkt_tok|srsltid)(?:=|$)",
    re.IGNORECASE,
)
_LEAVE = r"(?:(?:log|sign)(?:[-_+]|%20)?(?:out|off)|abmelden|ausloggen|deconnexion|cerrar[-_]?sesion)"
# A whole segment or value, so that "/blog/how-to-log-out-of-gmail" and "/catalog-outlet" stay pages.
_LOGOUT = re.compile(
    rf"[/?&=;:](?:(?:do|user|account|auth|customer|member|session|sso|wp)[-_.]?)?{_LEAVE}"
    r"(?:[-_]?(?:user|all|now))?(?:\.(?:php|aspx?|ashx|jsp|cgi|cfm|do|action|pl|s?html?))?(?:[/?&=;#]|$)"
    r"|/(?:sessions?/(?:destroy|delete|end)|(?:destroy|end)[-_]?session)(?:[/?#]|$)",
    re.IGNORECASE,
)
# Servers read these the same whether escaped or not. "+", "&", "=", "/" and the like they do not.
_PLAIN = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~!'()*[]|^")


class Parts(NamedTuple):
    scheme: str
    host: str  # with its port, unless that is the default
    path: str
    query: str

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.host}"

    @property
    def hostname(self) -> str:
        """No port, and no brackets round an IPv6 address."""
        return self.host[1:].partition("]")[0] if self.host.startswith("[") else self.host.partition(":")[0]


def split(url: str) -> Parts:
    """Takes a URL that `resolve` or `seed_url` returned."""
    match = _PARTS.match(url)
    if not match:
        raise ValueError(f"not an absolute http(s) URL: {url[:200]!r}")
    return Parts(match[1], match[2], match[3] or "/", match[4] or "")


def resolve(href: str, base: str) -> str | None:
    """The absolute http(s) URL with its fragment and no credentials, or None for any other."""
    try:
        url = ada_url.join_url(base, href)
    except ValueError:
        return None
    if not url.startswith(("http://", "https://")):
        return None
    if "@" in url:
        url = re.sub(r"^(https?://)[^/@]*@", r"\1", url)
    return url


def without_fragment(url: str) -> str:
    return url.partition("#")[0]


def site_name(url: str) -> str:
    """The name under which a site's rows and lessons are kept: its host and port, without "www."."""
    return split(url).host.removeprefix("www.")


def route_of(url: str) -> str:
    """The fragment, with its "#", if it is of the kind by which a script chooses the page to show."""
    fragment = url.partition("#")[2].partition("#")[0]
    return f"#{fragment}" if fragment.startswith(("/", "!")) and fragment.strip("!/") else ""


def page_url(url: str) -> str:
    """Without its fragment, unless that is a route."""
    return without_fragment(url) + route_of(url)


def seed_url(text: str) -> str:
    """Reads a URL as a person types it."""
    text = text.strip()
    shown = re.sub(r"(?s)^(\w+://)?.*@", r"\1", text)[:200]
    scheme = re.match(r"([A-Za-z][A-Za-z0-9+.-]*):(?!\d+(?:[/?#]|$))", text)
    if scheme and scheme[1].lower() not in ("http", "https"):
        raise InputError(f"{shown!r} cannot be crawled: only http and https URLs can.")
    if re.search(r"\s(?:https?://|www\.)", text):
        raise InputError(f"{shown!r} is more than one URL. Give each by itself.")
    try:
        if not scheme and re.match(r"[/.\\]|(?i:https?)[;/]/", text):
            raise ValueError
        url = ada_url.URL(text if scheme else f"http://{text}")
    except ValueError:
        raise InputError(f"{shown!r} is not a URL. Give one such as https://example.org/.") from None
    if url.username or url.password:
        raise InputError(f"{shown!r} was given with a password, which would be written to the log.")
    if len(url.href) > MAX_URL:
        raise InputError(f"{shown!r} is longer than {MAX_URL} characters.")
    # As in a browser, a bare name means https, except for a machine that seldom has a certificate.
    is_name = "." in url.hostname and not is_address(url.hostname)
    if not scheme and (url.port == "443" or (is_name and not re.match(r"[^/?#]*:\d", text))):
        url.protocol = "https:"
    return page_url(url.href)


@functools.lru_cache(maxsize=1 << 16)
def url_key(url: str) -> str:
    """One key for variants: http and https, "/" and "/index.html", a trailing slash, tracking parameters."""
    _, host, path, query = split(url)
    path = _INDEX.sub("", _SESSION_PARAMETER.sub("", plain_escapes(path))).rstrip("/")
    kept = [pair for pair in plain_escapes(query).split("&") if pair and not _TRACKING.match(pair)]
    route = plain_escapes(route_of(url)).rstrip("/") if "#" in url else ""
    return f"{host}{path or '/'}{'?' if kept else ''}{'&'.join(kept)}{route}"


@functools.lru_cache(maxsize=1 << 14)
def ending(url: str) -> str:
    """The end of the path that `url_key` drops, one of ENDINGS. A site may serve another page at each."""
    path = _SESSION_PARAMETER.sub("", plain_escapes(split(url).path))
    return max((each for each in ENDINGS if path.endswith(each)), key=len)


def plain_escapes(text: str) -> str:
    """Spells each percent-escape one way."""
    return _ESCAPE.sub(_plain_escape, text) if "%" in text else text


def _plain_escape(match: re.Match[str]) -> str:
    if match[0] == "%":
        return "%25"  # Left bare, it could join what follows into a new escape.
    character = chr(int(match[0][1:], 16))
    return character if character in _PLAIN else match[0].upper()


def is_logout(url: str) -> bool:
    """Whether asking for this URL is likely to end a login."""
    return _LOGOUT.search(url, url.find("/", len("https://"))) is not None


def is_address(hostname: str) -> bool:
    try:
        ipaddress.ip_address(hostname.strip("[]"))
    except ValueError:
        return False
    return True


def site_of(url: str) -> str:
    """The registrable domain, or the host itself where there is none."""
    hostname = split(url).hostname
    return hostname if is_address(hostname) else _suffixes().privatesuffix(hostname) or hostname


@functools.cache
def _suffixes() -> "PublicSuffixList":
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()
