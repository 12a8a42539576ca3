"""What the viewer answers to a request. No sockets: a request goes in, a reply comes out."""

import contextlib
import re
from collections.abc import Iterable
from html import escape
from html.parser import HTMLParser
from typing import NamedTuple
from urllib.parse import quote, unquote, urljoin, urlsplit

from flowstone.zim.reader import Entry, Reader

POLICY = (
    "default-src 'self' data:; style-src 'self' data: 'unsafe-inline'; script-src 'none'; "
    "connect-src 'none'; form-action 'none'; base-uri 'self'; frame-ancestors 'self'"
)
# Only a sandbox stops a page from refreshing to another site. Links still work when clicked.
SANDBOX = (
    "sandbox allow-same-origin allow-downloads allow-popups allow-popups-to-escape-sandbox "
    "allow-top-navigation-by-user-activation"
)
MAX_STUB = 16 << 10

_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+(?:;[ -~]*)?", re.ASCII)
_RANGE = re.compile(r"bytes=([0-9]{0,20})-([0-9]{0,20})")
_REFRESH = re.compile(r"\s*[\d.]+\s*[;,]\s*(?:url\s*=\s*)?['\"]?([^'\"]+)", re.IGNORECASE)


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    size: int = 0
    chunks: Iterable[bytes] = ()


def answer(reader: Reader, target: str, byte_range: str = "") -> Reply:
    """`target` is the path and query of the request line."""
    path, _, query = target.removeprefix("/").partition("?")
    # Some archives keep a query in an entry's path. In the rest it is a cache buster.
    entry = (reader.get(unquote(f"{path}?{query}")) if query else None) or reader.get(unquote(path))
    if not entry:
        if not path and (main := reader.main_page() or _first_page(reader)):
            return _redirect(address(reader, main))
        if path == "favicon.ico" and (icon := reader.metadata("Illustration_48x48@1")):
            return Reply(200, {"Content-Type": "image/png"}, len(icon), [icon])
        return notice(404, f"/{unquote(path)} is not in this archive.")
    if entry.target is not None:
        # Not served in place: the target's relative links hold only at its own address.
        return _redirect(address(reader, reader.resolve(entry)))
    blob = reader.blob(entry)
    is_small_page = entry.media_type.startswith("text/html") and blob.size <= MAX_STUB
    if is_small_page and (onward := _refresh_target(reader, entry, blob.read())):
        return _redirect(onward)
    headers = {"Content-Type": _content_type(entry.media_type), "Accept-Ranges": "bytes"}
    span = _span(byte_range, blob.size)
    if span is None:
        return Reply(200, headers, blob.size, blob.chunks())
    if not span:
        return Reply(416, {"Content-Range": f"bytes */{blob.size}"})
    headers["Content-Range"] = f"bytes {span.start}-{span.stop - 1}/{blob.size}"
    return Reply(206, headers, len(span), blob.chunks(span.start, span.stop))


def notice(status: int, text: str) -> Reply:
    body = (
        f'<!DOCTYPE html><title>{status}</title><body style="font:1rem system-ui;margin:3rem">'
        f'<p>{escape(text)}</p><p><a href="/">Main page</a></p>'
    ).encode(errors="replace")
    return Reply(status, {"Content-Type": "text/html; charset=utf-8"}, len(body), [body])


def page_policy(form_action: str) -> str:
    """For a page with the search box: a form may go to `form_action`, and nowhere else."""
    policy = POLICY.replace("form-action 'none'", f"form-action {form_action}")
    return f"{policy}; {SANDBOX} allow-forms"


def guard_headers(content_type: str) -> dict[str, str]:
    """Sent with every reply that sets none of its own. Some browsers show no PDF in a sandbox."""
    return {
        "Content-Security-Policy": POLICY if content_type == "application/pdf" else f"{POLICY}; {SANDBOX}",
        "X-Content-Type-Options": "nosniff",
        "X-DNS-Prefetch-Control": "off",
        "Referrer-Policy": "no-referrer",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Cache-Control": "no-cache",  # the same port may serve another archive tomorrow
        "Vary": "Sec-Fetch-Dest",
    }


def address(reader: Reader, entry: Entry) -> str:
    # A path that starts with a slash would make "//host", an address on another site.
    return "/" + re.sub("^/", "%2F", quote(reader.link_path(entry)))


def _redirect(location: str) -> Reply:
    return Reply(302, {"Location": location})


def _first_page(reader: Reader) -> Entry | None:
    return next((entry for entry in reader if entry.media_type.startswith("text/html")), None)


def _content_type(media_type: str) -> str:
    if not _MEDIA_TYPE.fullmatch(media_type):
        return "application/octet-stream"
    is_bare_text = media_type.startswith("text/") and "charset" not in media_type.lower()
    return f"{media_type}; charset=utf-8" if is_bare_text else media_type


def _span(header: str, size: int) -> range | None:
    """None means the whole body: HTTP lets a server ignore several ranges, or a malformed one."""
    match = _RANGE.fullmatch(header.strip())
    if not match or not any(match.groups()):
        return None
    first, last = match.groups()
    if not first:
        return range(max(size - int(last), 0), size)
    if last and int(last) < int(first):
        return None
    return range(int(first), min(int(last) + 1, size) if last else size)


def _refresh_target(reader: Reader, entry: Entry, page: bytes) -> str | None:
    """The sandbox stops every timed refresh, so one that stays in the archive becomes a redirect."""
    finder = _RefreshFinder()
    # html.parser asserts on some malformed declarations; urljoin refuses some malformed URLs.
    with contextlib.suppress(AssertionError, ValueError):
        finder.feed(page.decode(errors="replace"))
        if match := _REFRESH.match(finder.content):
            url = urlsplit(urljoin(address(reader, entry), match[1].strip()))
            onward = None if url.scheme or url.netloc else reader.get(unquote(url.path.removeprefix("/")))
            if onward and reader.resolve(onward) != entry:
                fragment = quote(url.fragment, safe="%/?:@!$&'()*+,;=")
                return address(reader, onward) + (f"#{fragment}" if fragment else "")
    return None


class _RefreshFinder(HTMLParser):
    content = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        if tag == "meta" and (values.get("http-equiv") or "").lower() == "refresh":
            self.content = self.content or values.get("content") or ""
