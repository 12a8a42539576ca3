"""Stores what a tab handed back, and says what it means for the crawl."""

import io
import time
from typing import NamedTuple
from urllib.parse import unquote

from msgspec.structs import replace

from flowstone.content.blank import blankness
from flowstone.content.media import charset_of
from flowstone.content.parse import parse_page
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.work import Captured, Failed, Fetch, Listed, Outcome, Redirected, Ref, Render
from flowstone.render.compare import scripts_matter
from flowstone.render.restore import restore
from flowstone.render.results import Received, Rendered
from flowstone.sanitize.links import FoundLinks, as_rendered, page_links
from flowstone.sanitize.page import markup_of
from flowstone.storage.bodies import BodyStore
from flowstone.urls.identity import page_url
from flowstone.web.capture import capture, is_shell
from flowstone.web.challenges import block_of
from flowstone.web.fetcher import MAX_ROBOTS
from flowstone.web.headers import retry_after
from flowstone.web.robots import robots_text
from flowstone.web.sitemap import read_sitemap

BLANK = "blank page: "  # opens the reason for such a failure

_SECTIONS = ":is(h1, h2, h3, h4, h5, h6, a)[id]"
_HTML = [("content-type", "text/html; charset=utf-8")]


class Judged(NamedTuple):
    outcome: Outcome
    as_static: Captured | None = (
        None  # for a page to which its scripts add nothing, if it also looks the same
    )


def judge(job: Render, result: Rendered | Received, bodies: BodyStore) -> Judged:
    """Raises FlowstoneError for a body that is past the limits."""
    served: Outcome | None = job.served
    if received := result if isinstance(result, Received) else result.document:
        served = _as_fetched(job.fetch, received, bodies)
    assert served
    if isinstance(result, Received) or not (isinstance(served, Captured) and served.is_page):
        return Judged(served)
    # A shell says nothing of itself until its scripts have drawn the bot challenge.
    if block := block_of(200, _HTML, result.html):
        return Judged(block)
    url = job.fetch.url
    document = parse_page(result.html, "utf-8", served.media_type)
    address, _, name = url.partition("?id=")
    if "#" in address and unquote(name) in {each.attr("id") for each in document.select(_SECTIONS)}:
        # This is how Docsify links to a heading of a route.
        return Judged(Redirected(status=303, target=page_url(address), fragment=f"#{name}"))
    original = parse_page(bodies.get(served.sha256), served.charset, served.media_type)
    # What an action took away, as a filter does, is meant to be gone.
    html = markup_of(document) if not result.has_acted and restore(original, document) else result.html
    blank, trouble = blankness(document, rendered=True), result.trouble
    flaw = trouble.reason if trouble and (blank or trouble.is_grave or is_shell(document)) else None
    if blank == "stuck":
        flaw = flaw or "its scripts never replaced the notice that it starts with"
    found = page_links(document, url, rendered=True, headers=served.headers, options=job.fetch.options)
    rendered = replace(served, rendered_sha256=bodies.put(html), loaded=_files(job, result, found, bodies))
    rendered = replace(rendered, data=_data(job.fetch, result, bodies))
    shown = replace(
        as_rendered(rendered, found),
        unrendered=flaw,
        damage=result.damage,
        template=served.template if job.served else "",
    )
    if job.fetch.options.rulebook and job.fetch.purpose == "page":
        from flowstone.extract.guide import guided

        shown = guided(shown, job.fetch, bodies, document, served.headers)
    if blank and flaw and job.fetch.purpose == "page":
        return Judged(Failed(reason=BLANK + flaw, retry=False, curable=True, refs=_links(shown)))
    is_sample = (
        job.served
        and served.template
        and not (result.mended or result.damage or result.has_acted or result.data)
    )
    if not is_sample or scripts_matter(original, page_links(original, url), document, found):
        return Judged(shown)
    if flaw:  # Scripts that did not finish say nothing of what they do to the template's other pages.
        return Judged(replace(served, unrendered=flaw))
    return Judged(shown, replace(rendered, static=True))


def as_served(job: Render, failed: Failed, bodies: BodyStore) -> Outcome:
    """For a served page that the browser did not render."""
    served = job.served
    assert served
    reason = failed.reason.removeprefix(BLANK)
    is_page = job.fetch.purpose == "page"  # A blank frame does not make a crawl incomplete.
    if is_page and blankness(parse_page(bodies.get(served.sha256), served.charset, served.media_type)):
        return Failed(reason=BLANK + reason, retry=False, curable=True, refs=failed.refs or _links(served))
    if job.fetch.options.render == "auto":
        return replace(served, unrendered=reason)
    return replace(failed, curable=True)


def _links(page: Captured) -> tuple[Ref, ...]:
    return tuple(ref for ref in page.refs if ref.use == "page")


def _as_fetched(fetch: Fetch, received: Received, bodies: BodyStore) -> Outcome:
    status, headers, body = received.status, received.headers, received.body
    if block := block_of(status, headers, body):
        return block
    if status in (408, 425, 429) or status >= 500:
        named = dict(headers)
        wait = retry_after(named.get("retry-after", ""), named.get("date", ""), time.time())
        return Failed(reason=f"HTTP {status}", retry=True, status=status, retry_after=wait)
    if fetch.purpose == "robots":
        charset = charset_of(dict(headers).get("content-type", ""))
        return Listed(text=robots_text(body[:MAX_ROBOTS], charset) if status < 300 else "")
    if status >= 300 or status in (204, 205):
        return Failed(reason=f"HTTP {status}", retry=False, status=status)
    if fetch.purpose == "sitemap":
        return read_sitemap(io.BytesIO(body), fetch.url)
    if len(body) > (largest := fetch.options.max_file_bytes):
        return Failed(reason=f"larger than the limit of {largest:,} bytes", retry=False)
    return capture(bodies, fetch, fetch.url, status, headers, body).outcome


def _data(fetch: Fetch, result: Rendered, bodies: BodyStore) -> dict[str, Captured]:
    plain = replace(fetch, request=None, options=replace(fetch.options, render="never"))
    found = {url: _as_fetched(replace(plain, url=url), each, bodies) for url, each in result.data.items()}
    return {url: each for url, each in found.items() if isinstance(each, Captured)}


def _files(job: Render, result: Rendered, found: FoundLinks, bodies: BodyStore) -> dict[str, Captured]:
    """Those of the browser's files that the page refers to, directly or through a stylesheet."""
    files: dict[str, Captured] = {}
    left = {} if job.fetch.options.no_assets else dict(result.loaded)
    refs = list(found.refs)
    for ref in refs:
        if ref.use in ("style", "asset") and (received := left.pop(ref.url, None)):
            try:
                outcome = _as_fetched(replace(job.fetch, url=ref.url, purpose=ref.use), received, bodies)
            except OutageError:
                raise
            except FlowstoneError:
                continue  # Its own fetch meets the same limit, and reports it.
            if isinstance(outcome, Captured):
                files[ref.url] = outcome
                refs += outcome.refs
    return files
