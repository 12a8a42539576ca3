"""Stores a whole 2xx body, and says what it is and what it refers to."""

import io
import re
from collections import deque
from itertools import accumulate
from typing import IO, NamedTuple

from msgspec.structs import replace
from turbohtml import Document, Element, Node

from flowstone.content.blank import APP_ROOTS, MIN_CHARACTERS, blankness
from flowstone.content.media import SNIFFED_BYTES, charset_of, media_type_of
from flowstone.content.parse import parse_page
from flowstone.content.template import features_of, is_run, tags_of, template_of
from flowstone.content.text import runs
from flowstone.events.seed import RenderMode
from flowstone.events.work import NOT_A_FILE, Captured, Failed, Fetch, Outcome, Redirected
from flowstone.sanitize import fingerprints
from flowstone.sanitize.links import extract_links, is_page, may_have_links, page_links
from flowstone.storage.bodies import CHUNK, BodyStore
from flowstone.urls.identity import without_fragment
from flowstone.web.headers import recorded, redirect_target

_CONTENT = "img, video, audio, iframe, frame, object, embed, a[href]"

MAX_REREAD = 32 << 20  # No larger body can refer to anything.


def needs_browser(mode: RenderMode, document: Document) -> bool:
    return mode == "always" or (mode == "auto" and is_shell(document))


def never_rendered(mode: RenderMode, document: Document) -> str | None:
    """The reason for `Captured.unrendered`, where the user's choice leaves a page blank."""
    is_lost = mode == "never" and is_shell(document) and blankness(document)
    return "it is blank without its scripts, and --render is never" if is_lost else None


def is_shell(document: Document) -> bool:
    """It runs a script, and has an empty app root or next to nothing to read, see or follow."""
    if not any(map(is_run, document.select("script"))):
        return False
    if not _has_text(document) and sum(map(_is_seen, document.select(_CONTENT))) < 2:
        return True
    return any(not _has_text(root) and not root.select_one(_CONTENT) for root in document.select(APP_ROOTS))


def _is_seen(element: Element) -> bool:
    return element.closest("noscript") is None


def _has_text(root: Node) -> bool:
    """Stops at the first few words, so a long page costs no more than a short one."""
    return any(size >= MIN_CHARACTERS for size in accumulate(map(len, runs(root, "noscript", "svg"))))


class Fetched(NamedTuple):
    outcome: Outcome
    needs_browser: bool = False


def capture(
    bodies: BodyStore,
    fetch: Fetch,
    url: str,
    status: int,
    headers: list[tuple[str, str]],
    body: bytes | IO[bytes],
) -> Fetched:
    """The body is decompressed. Raises FlowstoneError for one that the parser refuses."""
    file = io.BytesIO(body) if isinstance(body, bytes) else body
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    head = file.read(SNIFFED_BYTES)
    file.seek(0)
    url = without_fragment(url)
    headers = [(name.lower(), value) for name, value in headers]
    content_type = dict(headers).get("content-type", "")
    media_type = media_type_of(content_type, head, url, fetch.purpose)
    charset = charset_of(content_type)
    page = is_page(media_type)
    if page and fetch.purpose in ("asset", "style"):
        wanted = "a stylesheet" if fetch.purpose == "style" else "a file"
        return Fetched(Failed(reason=f"{NOT_A_FILE} {wanted}", retry=False))
    found, browser, template, fingerprint = None, False, "", ""
    tags: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    unrendered = None
    if may_have_links(media_type):
        data = file.read()
        if page:
            document, mode = parse_page(data, charset, media_type), fetch.options.render
            browser = needs_browser(mode, document) or ("#" in fetch.url and mode != "never")
            unrendered = never_rendered(mode, document)
            if mode == "auto" and not browser:
                template = template_of(document, url)
                features = features_of(document, data) if template else ()
            tags = () if fetch.referrer else tags_of(document)
            found = page_links(document, url, headers=tuple(headers), options=fetch.options)
            fingerprint = fingerprints.of_served(data)
        else:
            found = extract_links(data, url, media_type, charset)
        sha256 = bodies.put(data)
    elif size <= CHUNK:
        sha256 = bodies.put(file.read())
    else:
        with bodies.writer() as writer:
            while chunk := file.read(CHUNK):
                writer.write(chunk)
            sha256 = writer.commit()
    refresh = re.fullmatch(
        r"0\s*[;,]\s*url\s*=\s*['\"]?([^'\"]+)['\"]?", dict(headers).get("refresh", ""), re.I
    )
    if page and refresh and (target := redirect_target(refresh[1], url)) and target != url:
        return Fetched(Redirected(status=302, target=target))
    captured = Captured(
        status=status,
        headers=recorded(headers),
        media_type=media_type,
        charset=charset,
        sha256=sha256,
        bytes=size,
        is_page=page,
        title=found.title if found else "",
        refs=tuple(found.refs) if found else (),
        template=template,
        features=features,
        tags=tags,
        unrendered=unrendered,
        fingerprint=fingerprint,
        passages=found.passages if found else (),
    )
    if fetch.options.rulebook and fetch.purpose == "page":
        from flowstone.extract.guide import guided, script_for

        captured = guided(captured, fetch, bodies, document if page else None, headers)
        if page and script_for(fetch, bodies).actions:
            captured, browser = replace(captured, template="", features=()), True
    return Fetched(captured, browser)


def recapture(bodies: BodyStore, fetch: Fetch, url: str) -> Fetched:
    """The earlier capture of a URL that has not changed. Raises BodyError if its body is gone or damaged."""
    earlier = fetch.earlier
    assert earlier
    if earlier.bytes > MAX_REREAD:
        deque(bodies.chunks(earlier.sha256), maxlen=0)
        return Fetched(earlier)
    body, headers = bodies.get(earlier.sha256), list(earlier.headers)
    if not fetch.is_reuse:  # Its scripts may draw something new, so it takes the way of any other page.
        return capture(bodies, fetch, url, earlier.status, headers, body)
    if earlier.is_page:
        earlier = replace(earlier, fingerprint=fingerprints.of_served(body))
    if earlier.rendered_sha256 and not earlier.static:
        body = bodies.get(earlier.rendered_sha256)
        headers = [*headers, ("content-type", "text/html; charset=utf-8")]
    found = capture(bodies, fetch, url, earlier.status, headers, body).outcome
    if isinstance(found, Captured):
        return Fetched(replace(earlier, refs=found.refs, guided=found.guided, passages=found.passages))
    return Fetched(found)
