"""All that Flowstone does, from Python: `Client` blocks, and `AsyncClient` has the same calls to await.

Importing it is quick, because each call imports what it needs.
"""

import asyncio
import atexit
import functools
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from flowstone.client import archives, commands, crawls, history, memory, rules, schedules, sessions, status
from flowstone.client.connection import Connection
from flowstone.client.results import CrawlError, Result
from flowstone.settings import Settings

__all__ = ["AsyncClient", "Client", "CrawlError", "Result"]

P = ParamSpec("P")
T = TypeVar("T")


def _threaded(
    call: Callable[Concatenate[Settings, P], T],
) -> Callable[Concatenate[Connection, P], Coroutine[Any, Any, T]]:
    async def method(self: Connection, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(call, self.settings, *args, **kwargs)

    return functools.update_wrapper(method, call)


def _direct(call: Callable[Concatenate[Settings, P], T]) -> Callable[Concatenate["Client", P], T]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return call(self.settings, *args, **kwargs)

    return functools.update_wrapper(method, call)


def _blocking(
    call: Callable[Concatenate[Connection, P], Awaitable[T]],
) -> Callable[Concatenate["Client", P], T]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._run(call(self._connection, *args, **kwargs))

    return functools.update_wrapper(method, call)


def _iterating(
    call: Callable[Concatenate[Connection, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate["Client", P], Iterator[T]]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        return self._iterate(call(self._connection, *args, **kwargs))

    return functools.update_wrapper(method, call)


class AsyncClient(Connection):
    """As `Client`. Use it with `async with`, or await `close`."""

    crawl = crawls.crawl
    publish = crawls.publish
    wait = crawls.wait
    events = crawls.events
    pause = commands.pause
    resume = commands.resume
    cancel = commands.cancel
    see_through = commands.see_through
    replay = commands.replay
    import_file = commands.import_file
    status = status.status
    delete = history.delete
    prune = history.prune
    rebuild = history.rebuild
    query = _threaded(history.query)
    diff = _threaded(history.diff)
    pack = _threaded(archives.pack)
    export = _threaded(archives.export)
    check_rules = _threaded(rules.check_rules)
    run_rules = _threaded(rules.run_rules)
    accept_repairs = _threaded(rules.accept_repairs)
    suggest_rule = _threaded(rules.suggest_rule)
    open_page = _threaded(rules.open_page)
    dump_page = _threaded(rules.dump_page)
    list_lessons = _threaded(memory.list_lessons)
    show_lesson = _threaded(memory.show_lesson)
    why = _threaded(memory.why)
    list_schedules = schedules.list_schedules
    remove_schedule = schedules.remove_schedule
    set_lesson = memory.set_lesson
    forget_lessons = memory.forget_lessons
    prune_lessons = memory.prune_lessons
    add_session = _threaded(sessions.add_session)
    list_sessions = _threaded(sessions.list_sessions)
    remove_session = _threaded(sessions.remove_session)


class Client:
    """Uses `broker`, or else FLOWSTONE_BROKER, or else the home's own. Use it in a `with`, or call `close`.

    A call that is a whole job, such as `crawl`, starts the local broker and workers if they are down. With
    `start`, so do `publish`, `wait` and `events`.
    """

    def __init__(
        self,
        broker: str | Settings | None = None,
        storage: str | os.PathLike[str] | None = None,
        start: bool = False,
    ) -> None:
        self._connection = Connection(broker, storage, start)
        self.settings = self._connection.settings
        # A loop of its own works where the caller's thread already runs one, as in a notebook.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        atexit.register(self.close)

    crawl = _blocking(crawls.crawl)
    publish = _blocking(crawls.publish)
    wait = _blocking(crawls.wait)
    events = _iterating(crawls.events)
    pause = _blocking(commands.pause)
    resume = _blocking(commands.resume)
    cancel = _blocking(commands.cancel)
    see_through = _blocking(commands.see_through)
    replay = _blocking(commands.replay)
    import_file = _blocking(commands.import_file)
    status = _blocking(status.status)
    delete = _blocking(history.delete)
    prune = _blocking(history.prune)
    rebuild = _blocking(history.rebuild)
    query = _direct(history.query)
    diff = _direct(history.diff)
    pack = _direct(archives.pack)
    export = _direct(archives.export)
    check_rules = _direct(rules.check_rules)
    run_rules = _direct(rules.run_rules)
    accept_repairs = _direct(rules.accept_repairs)
    suggest_rule = _direct(rules.suggest_rule)
    open_page = _direct(rules.open_page)
    dump_page = _direct(rules.dump_page)
    list_lessons = _direct(memory.list_lessons)
    show_lesson = _direct(memory.show_lesson)
    why = _direct(memory.why)
    list_schedules = _blocking(schedules.list_schedules)
    remove_schedule = _blocking(schedules.remove_schedule)
    set_lesson = _blocking(memory.set_lesson)
    forget_lessons = _blocking(memory.forget_lessons)
    prune_lessons = _blocking(memory.prune_lessons)
    add_session = _direct(sessions.add_session)
    list_sessions = _direct(sessions.list_sessions)
    remove_session = _direct(sessions.remove_session)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops what this client started, unless another still needs it."""
        if not self._loop.is_closed():
            atexit.unregister(self.close)
            try:
                self._run(self._loop.shutdown_asyncgens())
                self._run(self._connection.disconnect())
            finally:
                self._connection.release()
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._thread.join()
                self._loop.close()

    def _iterate(self, items: AsyncGenerator[T, None]) -> Iterator[T]:
        try:
            while (item := self._run(anext(items, None))) is not None:
                yield item
        except GeneratorExit:
            if not self._loop.is_closed():
                self._run(items.aclose())
            raise

    def _run(self, job: Awaitable[T]) -> T:
        ended = threading.Event()

        async def running() -> T:
            try:
                return await job
            finally:
                ended.set()

        future = asyncio.run_coroutine_threadsafe(running(), self._loop)
        try:
            return future.result()
        except KeyboardInterrupt:
            future.cancel()
            ended.wait(crawls.PAUSE_WAIT + 1)  # for a crawl to pause; a second interrupt ends this wait
            raise
