"""Publishes a seed and follows its crawl to the end. An interrupt pauses the crawl."""

import asyncio
import contextlib
import signal
import time

from flowstone.cli.display import Display
from flowstone.cli.text import counted
from flowstone.events.base import Event
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.facts import CrawlFetched, CrawlFinished, CrawlPaused, CrawlStarted, Failure
from flowstone.events.seed import Seed
from flowstone.events.work import Progress
from flowstone.settings import Settings
from flowstone.streams.client import Client, Start
from flowstone.worker.local import LocalServices

PAUSE_WAIT = 8
CHECK_EVERY = 0.25


class Watch:
    def __init__(
        self, seed: Seed, settings: Settings, services: LocalServices, display: Display, round: int
    ) -> None:
        self._seed, self._settings, self._services, self._display = seed, settings, services, display
        self._crawl_id = seed.crawl_id or ""
        self._round = round
        self._seen: dict[type[Event], Event] = {}
        self._since = 0.0
        self._interrupts = 0
        self._news = asyncio.Event()

    async def run(self, abandon: str | None) -> CrawlFinished | None:
        """None if it was interrupted."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._interrupt)
        async with Client(self._settings) as client:
            self._since = time.time() - 0.001
            if abandon:
                await client.stop(abandon, self._seed.all_urls[0], abandon=True)
            await client.publish(self._seed)
            readers = [
                asyncio.create_task(self._read(client, "crawls", "beginning")),
                asyncio.create_task(self._read(client, "progress", self._since)),
                asyncio.create_task(self._read(client, "failures", self._since)),
            ]
            try:
                return await self._wait(client, readers)
            finally:
                for reader in readers:
                    reader.cancel()
                await asyncio.wait(readers, timeout=1)

    async def _wait(self, client: Client, readers: list[asyncio.Task[None]]) -> CrawlFinished | None:
        while not self._interrupts:
            if isinstance(finished := self._seen.get(CrawlFinished), CrawlFinished):
                return finished
            paused = self._seen.get(CrawlPaused)
            if isinstance(paused, CrawlPaused) and paused.reason and paused.at >= self._since:
                raise FlowstoneError(f"Paused: {paused.reason.rstrip('.')}. The same command then resumes.")
            for reader in readers:
                if reader.done():
                    reader.result()
            await asyncio.to_thread(self._services.ensure)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), CHECK_EVERY)
            self._news.clear()
        self._display.phase("Stopping")
        with contextlib.suppress(TimeoutError, OutageError):
            async with asyncio.timeout(PAUSE_WAIT):
                # A stop that overtook its seed would find no crawl to pause.
                await self._until(CrawlStarted)
                await client.stop(self._crawl_id, self._seed.all_urls[0])
                await self._until(CrawlPaused)
        return None

    async def _until(self, kind: type[Event]) -> None:
        while self._interrupts < 2 and not self._seen.keys() & {kind, CrawlFetched}:
            await asyncio.sleep(0.02)

    async def _read(self, client: Client, topic: str, start: Start) -> None:
        async for event in client.events([topic], start):
            if event.crawl_id != self._crawl_id:
                continue
            if isinstance(event, Failure):
                if event.stage == "intake":
                    raise FlowstoneError(event.reason)
                continue
            if getattr(event, "round", self._round) < self._round or getattr(event, "replay", None):
                continue
            if isinstance(event, Progress):
                self._display.show(event)
            elif isinstance(event, CrawlFetched):
                self._display.phase(f"Finishing {counted(event.pages, 'page')}")
            elif isinstance(event, CrawlStarted | CrawlPaused):
                self._seen.pop(CrawlPaused if isinstance(event, CrawlStarted) else CrawlStarted, None)
            self._seen[type(event)] = event
            if not isinstance(event, Progress):
                self._news.set()

    def _interrupt(self, *_: object) -> None:
        self._interrupts += 1
