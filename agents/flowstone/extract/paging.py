"""The request that comes after a page: by a rule's `next`, or by a `Link: rel=next` header."""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from msgspec.structs import replace
from turbohtml import Node

from flowstone.events.base import event_id
from flowstone.events.facts import Request
from flowstone.events.work import Ref
from flowstone.extract.engine import first_value, href_of
from flowstone.extract.finder import Finder, select_all
from flowstone.extract.rules.rule import Next, Rule
from flowstone.extract.source import Source
from flowstone.urls.identity import page_url, resolve
from flowstone.urls.requests import STOPPED, identity, target_of

MAX_STALE = 3  # pages in a row with no item that the page before lacked
PAGES_PER_VARIANT = 10  # the limit on pages is this many times `max_variants`

_LINK = re.compile(r"<([^<>]*)>([^<]*)")
_REL_NEXT = re.compile(r""";\s*rel\s*=\s*(?:"[^"]*\bnext\b[^"]*"|next\b)""", re.IGNORECASE)


def next_ref(
    rule: Rule,
    source: Source,
    request: Request | None,
    headers: Iterable[tuple[str, str]],
    finder: Finder,
    max_variants: int,
) -> Ref | None:
    """`source.url` is the page's identity. A ref's `refusal` says why the pages stop short."""
    how, url = rule.next, target_of(source.url)
    is_asked = request is not None and rule.request is not None and request.origin == rule.request.origin
    request = request or replace(rule.request or Request(), method="GET", body="", content_type="")
    linked = None if how else _linked(headers, url)
    if not (how or linked):
        return None
    items = finder.items(rule, source).elements
    content = event_id(*(each.html if isinstance(each, Node) else each for each in items))[:12]
    is_stale = not items or content == request.content
    request = replace(request, page=request.page + 1, content=content, stale=(request.stale + 1) * is_stale)
    if (
        how and how.source is None and is_stale
    ):  # Counting ends where the items do, or where the last ones come again.
        return None
    request = replace(request, is_guess=bool(how and how.source is None))
    if how and how.part in ("json", "form") and request.method == "GET":
        refusal = f"{STOPPED}the site redirects the POST, so there is no body for the cursor"
        return Ref(url, "page", followed=True, request=request, refusal=refusal) if is_asked else None
    found = _after(how, source, url, request) if how else (linked, request)
    if found is None or found[0] is None:
        return None
    url, request = page_url(found[0]), found[1]
    refusal = ""
    if request.stale >= MAX_STALE:
        refusal = f"{STOPPED}{MAX_STALE} pages in a row brought nothing new, and there is no end in sight"
    elif request.page >= (limit := PAGES_PER_VARIANT * max_variants):
        refusal = f"{STOPPED}there is no end after {limit:,} pages (--max-variants raises the limit)"
    return Ref(identity(url, request), "page", followed=True, request=request, refusal=refusal)


def _linked(headers: Iterable[tuple[str, str]], url: str) -> str | None:
    links = (link for name, value in headers if name.lower() == "link" for link in _LINK.finditer(value))
    return next((resolve(link[1], url) for link in links if _REL_NEXT.search(link[2])), None)


def _after(how: Next, source: Source, url: str, request: Request) -> tuple[str | None, Request] | None:
    value: Any
    if how.source is None:
        now = _current(how, url, request)
        first = how.start if how.start is not None else int(how.step == 1)
        value = (int(now) if str(now).isdecimal() else first) + how.step
    elif how.part or how.source.steps or how.source.attr != "text":
        value = first_value(how.source, source.root, source)
    else:
        value = next(filter(None, map(href_of, select_all(how.source.selector, [source.root])[0])), None)
    if value is None or value is False or value == "":
        return None
    text = value if isinstance(value, str) else json.dumps(value)
    if how.part == "json":
        body = holder = json.loads(request.body)
        *above, last = how.name.split(".")
        for key in above:
            holder[key] = holder[key] if isinstance(holder.get(key), dict) else {}
            holder = holder[key]
        holder[last] = value
        return url, replace(request, body=json.dumps(body, ensure_ascii=False, separators=(",", ":")))
    if how.part == "form":
        return url, replace(request, body=_with(request.body, how.name, text))
    if how.part == "query":
        address, _, query = url.partition("#")[0].partition("?")
        return resolve(f"{address}?{_with(query, how.name, text)}", url), request
    return resolve(text, source.base_url), request


def _with(query: str, name: str, value: str) -> str:
    """The other pairs keep their spelling."""
    others = [
        pair for pair in query.split("&") if pair and parse_qsl(pair, keep_blank_values=True)[0][0] != name
    ]
    return "&".join([*others, urlencode({name: value}, quote_via=quote)])


def _current(how: Next, url: str, request: Request) -> Any:
    if how.part != "json":
        return dict(parse_qsl(request.body if how.part == "form" else url.partition("?")[2])).get(how.name)
    value = json.loads(request.body or "{}")
    for key in how.name.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value
