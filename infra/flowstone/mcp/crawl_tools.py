"""The tools that crawl, and that read what crawls stored. Their docstrings are what the model is told."""

import asyncio
from typing import Annotated, Any

from pydantic import Field

from flowstone.compress.originals import Originals
from flowstone.events.seed import RenderMode
from flowstone.mcp import sql as queries
from flowstone.mcp.crawls import Crawls
from flowstone.mcp.library import Library
from flowstone.mcp.text_tools import fit, json_lines
from flowstone.storage.files import Storage

Crawl = Annotated[str | None, Field(description='A crawl\'s id, "last" or "previous".')]


class CrawlTools:
    def __init__(self, crawls: Crawls, storage: Storage, originals: Originals) -> None:
        self._crawls, self._storage, self._originals = crawls, storage, originals
        self._library = Library(storage)

    async def crawl(
        self,
        url: str,
        max_pages: Annotated[int, Field(ge=1)] = 100,
        max_depth: Annotated[int | None, Field(ge=0)] = None,
        scope_prefix: Annotated[str | None, Field(description="A path. Default: the URL's folder.")] = None,
        exclude: Annotated[tuple[str, ...], Field(description="Globs of URLs to skip.")] = (),
        render: Annotated[RenderMode, Field(description="When to use a browser.")] = "auto",
        rules: Annotated[
            tuple[dict[str, Any] | str, ...], Field(description="As for extract. Their rows go to records.")
        ] = (),
        archive: Annotated[bool, Field(description="Also fetch assets and write a ZIM archive.")] = False,
        crawl_id: Annotated[str | None, Field(description="A paused crawl to resume.")] = None,
    ) -> str:
        """Start crawling a site in the background, and return its id at once.
        Follow it with status, then use search, read and sql."""
        seed = {"url": url, "max_pages": max_pages, "max_depth": max_depth, "scope_prefix": scope_prefix}
        politeness = {"exclude": exclude, "render": render, "rules": rules, "crawl_id": crawl_id}
        results = {"no_archive": not archive, "no_assets": not archive}
        return json_lines([await self._crawls.start(seed | politeness | results)])

    async def status(
        self,
        crawl_id: Crawl = None,
        wait: Annotated[float, Field(ge=0, le=50, description="Seconds to wait for it to end.")] = 0,
    ) -> str:
        """A crawl's state and counts, or with no id the latest crawls.

        It has ended at state "finished", or "suspect" if the site looked broken.
        """
        return await self._fit(json_lines(await self._crawls.status(await self._id(crawl_id), wait)))

    async def search(
        self,
        query: Annotated[str, Field(max_length=2000, description='Words, and "phrases" in quotes.')],
        crawl_id: Crawl = None,
        limit: Annotated[int, Field(ge=1, le=50)] = 10,
    ) -> str:
        """Search crawled pages (BM25), with snippets. By default, the latest snapshot of every URL."""
        hits = await asyncio.to_thread(self._library.search, query, await self._id(crawl_id), limit)
        return await self._fit(json_lines(hits) or "[No page has any of these words.]")

    async def read(self, url: str, crawl_id: Crawl = None) -> str:
        """The stored Markdown of a crawled page, such as a search hit. Sends no request."""
        return await self._fit(await asyncio.to_thread(self._library.read, url, await self._id(crawl_id)))

    async def sql(self, query: str) -> str:
        """Run one read-only DuckDB SELECT over the crawls, and return JSON Lines. Each table has crawl_id:
        crawls(url, state, started_at), pages(url, status, title, referrer), assets(url, media_type, bytes),
        links(source, target), failures(url, stage, reason), records(url, rule, data JSON),
        digests(url, title, markdown). SHOW TABLES and DESCRIBE give the rest."""
        return await self._fit(await queries.run(self._storage.location, query) or "[No rows.]")

    async def _id(self, crawl_id: str | None) -> str | None:
        return await self._crawls.resolve(crawl_id)

    async def _fit(self, text: str) -> str:
        return await asyncio.to_thread(fit, text, self._originals)
