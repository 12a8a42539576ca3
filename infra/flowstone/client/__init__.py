"""Publishes seeds and reads typed events from Python. Its calls block."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncGenerator, Coroutine, Iterator, Sequence
from datetime import datetime
from typing import Any, Literal, TypeVar

import msgspec

from flowstone.client.connection import services_for
from flowstone.events import codec
from flowstone.events.base import Event
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.events.facts import CrawlFinished, Failure
from flowstone.intake.seeds import checked_urls
from flowstone.settings import Settings
from flowstone.storage.credentials import conceal
from flowstone.streams import client as streams
from flowstone.streams.topics import READS

__all__ = ["Client"]

T = TypeVar("T")
EVENT_TOPICS = READS["sink"]


class Client:
    """Connects to `broker`, or else FLOWSTONE_BROKER, or else the one that `flowstone up` started.

    Use it in a `with`, or call `close`.
    """

    def __init__(self, broker: str | None = None) -> None:
        settings = services_for(Settings.load(broker)).running()
        if settings is None:
            raise FlowstoneError("No broker is running. Run `flowstone up` first, or give Client(broker).")
        # A loop of its own works where the caller's thread already runs one, as in a notebook.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._open = contextlib.AsyncExitStack()
        try:
            self._client = self._call(self._open.enter_async_context(streams.Client(settings)))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not self._loop.is_closed():
            self._call(self._loop.shutdown_asyncgens())
            self._call(self._open.aclose())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def publish(self, url: str, **options: object) -> str:
        """Returns the crawl's id. The options are a seed's fields, such as max_pages, rules or crawl_id."""
        try:
            seed = codec.decode_seed(msgspec.json.encode({"url": url, **options}))
        except (TypeError, UnicodeEncodeError) as error:
            raise InputError(f"not a seed: {error}") from None
        seed = conceal(seed, self._client.cluster.settings.storage)
        checked_urls(seed)
        if seed.extend and seed.crawl_id is None:
            raise InputError("To continue a crawl, give its crawl_id too.")
        if seed.rules:
            from flowstone.extract.rules.rulebook import parse_rules

            parse_rules(seed.rules)
        return self._call(self._client.publish(seed))

    def events(
        self,
        *topics: str,
        start: Literal["beginning", "end"] | int | datetime = "beginning",
        crawl_id: str | None = None,
        follow: bool = False,
    ) -> Iterator[Event]:
        """Each at least once. With no topics, those of all. An int is an offset in every partition.

        Without `follow` it ends at what the topics held when it began.
        """
        names = [self._client.cluster.short(topic) for topic in topics] or list(EVENT_TOPICS)
        if unknown := [name for name in names if name not in EVENT_TOPICS]:
            raise InputError(f"{unknown[0]!r} is no topic of events. Those are {', '.join(EVENT_TOPICS)}.")
        if isinstance(start, datetime):
            return self._iterate(self._events(names, max(0.0, start.timestamp()), crawl_id, follow))
        if start not in ("beginning", "end") and not (isinstance(start, int) and start >= 0):
            raise InputError(f'start={start!r}: give "beginning", "end", an offset or a datetime.')
        return self._iterate(self._events(names, start, crawl_id, follow))

    def wait(self, crawl_id: str, timeout: float | None = None, round: int = 0) -> CrawlFinished:
        """Returns once the crawl's tables and archive are complete, or it has failed: see its `state`.

        `round` counts the times that the crawl was continued. Raises TimeoutError after `timeout` seconds.
        """

        async def ending() -> CrawlFinished:
            events = self._events(["crawls", "failures"], "beginning", crawl_id, follow=True)
            async with asyncio.timeout(timeout), contextlib.aclosing(events):
                while True:
                    event = await anext(events)
                    if (
                        isinstance(event, Failure)
                        and event.stage == "intake"
                        and await self._is_refused(event)
                    ):
                        raise FlowstoneError(f"Crawl {crawl_id} could not start: {event.reason}")
                    if isinstance(event, CrawlFinished) and not event.replay and event.round >= round:
                        return event

        try:
            return self._call(ending())
        except TimeoutError:
            raise TimeoutError(f"Crawl {crawl_id} did not finish within {timeout:g} s.") from None

    async def _is_refused(self, failure: Failure) -> bool:
        """False where the crawl began all the same, from another sending of its seed."""
        return not [each async for each in self._events(["crawls"], "beginning", failure.crawl_id, False)]

    async def _events(
        self, topics: Sequence[str], start: streams.Start, crawl_id: str | None, follow: bool
    ) -> AsyncGenerator[Event, None]:
        async with contextlib.aclosing(self._client.events(topics, start, follow)) as events:
            async for event in events:
                if crawl_id in (None, event.crawl_id):
                    yield event

    def _iterate(self, events: AsyncGenerator[Event, None]) -> Iterator[Event]:
        async def following() -> Event | None:
            return await anext(events, None)

        try:
            while (event := self._call(following())) is not None:
                yield event
        except GeneratorExit:
            if not self._loop.is_closed():
                self._call(events.aclose())
            raise

    def _call(self, job: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(job, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C
