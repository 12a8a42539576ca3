"""The tools that read live pages. Their docstrings are what the model reads."""

import asyncio
import dataclasses
from typing import Annotated, Any

from pydantic import Field

from flowstone.client.rules import run_rules
from flowstone.compress.api import compress
from flowstone.compress.originals import Originals
from flowstone.events.base import event_id
from flowstone.events.errors import FlowstoneError
from flowstone.extract.rules.load import parse_rule
from flowstone.fetch import TierChoice
from flowstone.fetch.page import Page
from flowstone.fetch.visitor import Visitor
from flowstone.mcp import pages
from flowstone.mcp.bounds import MAX_ANSWER, fit, json_lines

MAX_URLS = 50
AT_ONCE = 8
MIN_SHARE = 1000  # characters of each page in a bulk answer
MAX_LABEL = 300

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


class WebTools:
    def __init__(self, visitor: Visitor, originals: Originals) -> None:
        self._visitor, self._originals = visitor, originals
        self._turns = asyncio.Semaphore(AT_ONCE)

    async def get(
        self,
        url: Url,
        format: pages.Format = "markdown",
        css_selector: Selector = None,
        main_content_only: MainOnly = True,
        tier: Tier = "auto",
        query: Query = None,
    ) -> str:
        """Fetch one live web page or text file, by default as Markdown of its main content."""
        return await self._get(url, format, css_selector, main_content_only, tier, query, MAX_ANSWER)

    async def bulk_get(
        self,
        urls: Annotated[list[str], Field(min_length=1, max_length=MAX_URLS)],
        format: pages.Format = "markdown",
        css_selector: Selector = None,
        main_content_only: MainOnly = True,
        tier: Tier = "auto",
        query: Query = None,
    ) -> list[str]:
        """Like get, for several URLs at once. One block for each, in order; a failure spoils no other."""
        share = max(MAX_ANSWER // len(urls), MIN_SHARE)

        async def one(url: str) -> tuple[bool, str]:
            try:
                text = await self._get(url, format, css_selector, main_content_only, tier, query, share)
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
    ) -> str:
        """Extract rows from a live HTML or JSON page, as JSON Lines. Example rule:
        {"item": "div.book", "fields": {"title": {"selector": "h3"}, "price": {"selector": ".price",
        "regex": "([0-9.]+)", "type": "float"}, "link": {"selector": "a", "attr": "href", "url_join": true},
        "tags": {"selector": ".tag", "many": true}}}
        Selectors are CSS, relative to item; xpath works too. With no item, a page is one row."""
        parsed = parse_rule(rule, "rule", trusted=False)
        if parsed.name == "rule":  # Fingerprints are kept by name, and nameless rules must not share theirs.
            parsed = dataclasses.replace(parsed, name=f"rule-{event_id(parsed.data)[:8]}")
        page = await self._visit(url, tier)
        done = await asyncio.to_thread(run_rules, self._visitor.settings, parsed, page)
        notes = [f"[Warning: {warning}]" for warning in done.warnings]
        notes += [f"[New selectors: {json_lines([repairs])}]" for repairs in done.repairs.values()]
        rows = [{name: row[name] for name in row if name not in ("_rule", "_url")} for row in done.rows]
        return await asyncio.to_thread(fit, "\n".join([*notes, json_lines(rows)]).strip(), self._originals)

    async def _visit(self, url: str, tier: TierChoice) -> Page:
        async with self._turns:
            return await self._visitor.visit(url, tier)

    async def _get(
        self,
        url: str,
        format: pages.Format,
        css_selector: str | None,
        main_content_only: bool,
        tier: TierChoice,
        query: str | None,
        limit: int,
    ) -> str:
        page = await self._visit(url, tier)

        def answer() -> str:
            text = pages.content(page, format, css_selector, main_content_only)
            if not text.strip():
                return '[No text. Try main_content_only=false, format="html" or tier="browser".]'
            if query:
                text = compress(text, query, url=page.url, originals=self._originals).text
            return fit(text, self._originals, limit)

        return await asyncio.to_thread(answer)
