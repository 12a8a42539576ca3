"""The tools that read live pages. Their docstrings are what the model reads."""

import asyncio
import copy
import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field
from turbohtml import Element

from flowstone.client.rules import run_rules
from flowstone.compress.api import compressed
from flowstone.compress.html.content import content_of, main_content, office_content
from flowstone.compress.html.markdown import tidy, to_markdown, to_text
from flowstone.compress.html.region import main_region
from flowstone.compress.options import Options
from flowstone.compress.originals import Originals
from flowstone.content import office
from flowstone.events.base import event_id
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.extract.rules.load import parse_rule
from flowstone.extract.rules.rule import Rule
from flowstone.fetch import TierChoice
from flowstone.fetch.page import FetchError, Page
from flowstone.fetch.visitor import Visitor
from flowstone.mcp.text_tools import MAX_ANSWER, fit, json_lines
from flowstone.urls.identity import seed_url, url_key

Format = Literal["markdown", "html", "text"]

MAX_URLS = 50
AT_ONCE = 8
MIN_SHARE = 1000  # characters of each page in a bulk answer
MAX_LABEL = 300
MAX_SAID = 2000  # characters of an error's body

Url = Annotated[str, Field(description="An http or https URL.")]
Tier = Annotated[
    TierChoice,
    Field(
        description="auto opens a browser when a page needs one. http is fastest; stealth passes bot checks."
    ),
]
Selector = Annotated[str | None, Field(description="Only the elements that match, anywhere on the page.")]
MainOnly = Annotated[bool, Field(description="Leave out navigation, footers and the like.")]
Query = Annotated[str | None, Field(description="Keep only what bears on this question.")]
WaitFor = Annotated[
    str | float | None, Field(description="Wait in a browser for this CSS selector, or for so many seconds.")
]
SessionName = Annotated[str | None, Field(description="A stored login that the server was started with.")]
Actions = Annotated[
    list[dict[str, Any]],
    Field(
        description='In order, such as {"click": "button.more", "repeat": true}, {"click": {"text": "All"}}, '
        '{"fill": "#q", "value": "lamp"}, {"select": "#sort", "value": "price"}, {"scroll": "end"}, '
        '{"wait": ".card"}.'
    ),
]


class _Form(NamedTuple):
    format: Format
    css_selector: str | None
    main_content_only: bool
    query: str | None


def content(page: Page, format: Format, css_selector: str | None, main_content_only: bool) -> str:
    """A selector looks at the whole page. A text file that is no page comes as it is."""
    if kind := office.kind_of(page.media_type, page.url):
        try:
            found = office.read(page.body, kind)
        except FlowstoneError as error:
            raise InputError(f"Cannot read {page.url}: {error}.") from None
        whole = office_content(found)
        text = {"markdown": whole.markdown, "text": whole.text, "html": found.html}[format]
        return f"[{found.scanned:,} scanned pages have no text.]\n" * bool(found.scanned) + text
    if not page.is_html:
        if "\0" in page.html:
            raise InputError(f"{page.url} is not text: it is {page.media_type}, {len(page.body):,} bytes.")
        if css_selector:
            raise InputError(f"{page.url} is {page.media_type}, not HTML. Leave out css_selector.")
        return page.html
    if css_selector:
        regions = _outermost([found.element for found in page.css(css_selector)])
        if not regions:
            raise InputError(f"Nothing on {page.url} matches {css_selector!r}.")
    elif format == "html":
        return main_region(page.document)[0].html if main_content_only else page.html
    elif main_content_only:
        main = content_of(page.document, page.url)
        return main.text if format == "text" else main.markdown
    else:
        regions = page.document.select("html > body")
    if format == "html":
        return "\n".join(region.html for region in regions)
    write, base = to_text if format == "text" else to_markdown, page.urljoin("")
    pieces = [write(tidy(Element("div", children=[copy.deepcopy(each)]), base)) for each in regions]
    if css_selector:  # A title or a script shows nothing, but was asked for by name.
        pieces = [piece.strip() or each.text for piece, each in zip(pieces, regions, strict=True)]
    return "\n\n".join(filter(None, map(str.strip, pieces)))


def _outermost(elements: list[Element]) -> list[Element]:
    chosen = set(elements)
    return [element for element in elements if chosen.isdisjoint(element.ancestors)]


class WebTools:
    def __init__(self, visitors: Mapping[str | None, Visitor], originals: Originals) -> None:
        """`visitors` has one for each session on offer, and one for None."""
        self._visitors, self._originals = visitors, originals
        self._turns = asyncio.Semaphore(AT_ONCE)

    async def get(
        self,
        url: Url,
        format: Format = "markdown",
        css_selector: Selector = None,
        main_content_only: MainOnly = True,
        tier: Tier = "auto",
        query: Query = None,
        wait_for: WaitFor = None,
        session: SessionName = None,
    ) -> str:
        """Fetch one live web page, PDF, DOCX or text file, by default as Markdown of its main content."""
        page = await self._visit(url, tier, session, _acting([{"wait": wait_for}] if wait_for else []))
        return await self._answer(url, page, _Form(format, css_selector, main_content_only, query))

    async def act(
        self,
        url: Url,
        actions: Actions,
        format: Format = "markdown",
        css_selector: Selector = None,
        main_content_only: MainOnly = True,
        query: Query = None,
        session: SessionName = None,
    ) -> str:
        """Like get, after clicking, typing, choosing, scrolling or waiting on the page in a browser."""
        page = await self._visit(url, "auto", session, _acting(actions))
        return await self._answer(url, page, _Form(format, css_selector, main_content_only, query))

    async def bulk_get(
        self,
        urls: Annotated[list[str], Field(min_length=1, max_length=MAX_URLS)],
        format: Format = "markdown",
        css_selector: Selector = None,
        main_content_only: MainOnly = True,
        tier: Tier = "auto",
        query: Query = None,
        session: SessionName = None,
    ) -> list[str]:
        """Like get, for several URLs at once. One block for each, in order; a failure spoils no other."""
        share = max(MAX_ANSWER // len(urls), MIN_SHARE)

        async def one(url: str) -> tuple[bool, str]:
            try:
                page = await self._visit(url, tier, session)
                text = await self._answer(
                    url, page, _Form(format, css_selector, main_content_only, query), share
                )
            except FlowstoneError as error:
                return False, f"URL: {url[:MAX_LABEL]}\nError: {str(error)[:MIN_SHARE]}"
            return True, f"URL: {url[:MAX_LABEL]}\n\n{text}"

        worked, blocks = zip(*await asyncio.gather(*map(one, urls)), strict=True)
        if not any(worked):
            raise FlowstoneError("\n\n".join(blocks))
        return list(blocks)

    async def extract(
        self,
        url: Url,
        rule: Annotated[dict[str, Any] | str, Field(description="An object, or YAML text.")],
        tier: Tier = "auto",
        session: SessionName = None,
    ) -> str:
        """Extract rows from a live HTML or JSON page, as JSON Lines. Example rule:
        {"item": "div.book", "fields": {"title": {"selector": "h3"}, "price": {"selector": ".price",
        "regex": "([0-9.]+)", "type": "float"}, "link": {"selector": "a", "attr": "href", "url_join": true},
        "tags": {"selector": ".tag", "many": true}}}
        Selectors are CSS, relative to item; xpath works too. With no item, a page is one row."""
        parsed = parse_rule(rule, "rule", trusted=False)
        if parsed.name == "rule":  # Fingerprints are kept by name, and nameless rules must not share theirs.
            parsed = dataclasses.replace(parsed, name=f"rule-{event_id(parsed.data)[:8]}")
        if parsed.request or parsed.actions or parsed.next or parsed.detail:
            raise InputError(
                'extract reads one page. Use crawl for "request", "next", "detail" and "actions".'
            )
        page = await self._visit(url, tier, session)
        done = await asyncio.to_thread(run_rules, self._visitors[None].settings, parsed, page)
        notes = [*_notes(url, page), *(f"[Warning: {warning}]" for warning in done.warnings)]
        notes += [f"[New selectors: {json_lines([repairs])}]" for repairs in done.repairs.values()]
        rows = [{name: row[name] for name in row if name not in ("_rule", "_url")} for row in done.rows]
        return await asyncio.to_thread(fit, "\n".join([*notes, json_lines(rows)]).strip(), self._originals)

    async def _visit(
        self, url: str, tier: TierChoice, session: str | None, rules: tuple[Rule, ...] = ()
    ) -> Page:
        if session not in self._visitors:
            raise InputError(
                f"No session {session!r} is on offer. The user can start the server with --session NAME."
            )
        async with self._turns:
            try:
                return await self._visitors[session].visit(
                    url, "auto" if rules and tier == "http" else tier, rules=rules
                )
            except FetchError as error:
                said = main_content(error.body).text if error.body.lstrip().startswith("<") else error.body
                if not said.strip():
                    raise
                raise FlowstoneError(f"{error} The site said: {said.strip()[:MAX_SAID]}") from None

    async def _answer(self, url: str, page: Page, form: _Form, limit: int = MAX_ANSWER) -> str:
        def answer() -> str:
            text = content(page, form.format, form.css_selector, form.main_content_only)
            if not text.strip():
                text = '[No text. Try main_content_only=false, format="html" or tier="browser".]'
            elif form.query and form.query.strip():
                options = Options(query=form.query, url=page.url, is_result=True)
                text = compressed(text, options, self._originals).text
            return "\n".join([*_notes(url, page), fit(text, self._originals, limit)])

        return await asyncio.to_thread(answer)


def _acting(actions: list[dict[str, Any]]) -> tuple[Rule, ...]:
    return (parse_rule({"actions": actions}, "actions", trusted=False),) if actions else ()


def _notes(url: str, page: Page) -> list[str]:
    notes = [f"[Redirected to {page.url[:MAX_LABEL]}]"] * (url_key(page.url) != url_key(seed_url(url)))
    return notes + [f"[The page may not be whole: {why}.]" for why in (page.unrendered, page.damage) if why]
