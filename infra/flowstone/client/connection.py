"""A client's broker and workers: the user's, or the home's own for as long as the client needs them."""

import asyncio
import contextlib
import functools
import logging
import os
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Literal, NoReturn, Self, TypeVar

from flowstone.broker.probe import require_reachable
from flowstone.events.errors import FlowstoneError
from flowstone.settings import Settings
from flowstone.worker.local import LocalServices

if TYPE_CHECKING:
    from flowstone.storage.files import Storage
    from flowstone.streams import client as streams

Need = Literal["nothing", "broker", "workers"]
NEEDS: tuple[Need, ...] = ("nothing", "broker", "workers")
CHECK_EVERY = 0.25

T = TypeVar("T")


def services_for(settings: Settings) -> LocalServices:
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # What matters of it is raised.
    services = LocalServices(settings)
    if settings.broker and not services.is_local:
        require_reachable(settings.broker, settings=settings)
    return services


@contextlib.contextmanager
def connected(settings: Settings) -> Iterator[Settings]:
    """For a worker in the foreground, which needs only the broker."""
    services = services_for(settings)
    try:
        settings = services.hold(workers=False)
        services.wait_ready()
        yield settings
    finally:
        services.release()


class Connection:
    """Connects at its first use. What it starts runs until `close`, or for as long as another needs it."""

    def __init__(
        self,
        broker: str | Settings | None = None,
        storage: str | os.PathLike[str] | None = None,
        start: bool = False,
    ) -> None:
        location = os.fspath(storage) if storage else None
        self.settings = broker if isinstance(broker, Settings) else Settings.load(broker, location)
        self._always: Need = "workers" if start else "nothing"
        self._held: Need = "nothing"
        self._services: LocalServices | None = None
        self._log: streams.Client | None = None
        self._opening = asyncio.Lock()
        # One thread, so that a release follows the hold that it undoes, even after a cancellation.
        self._thread = ThreadPoolExecutor(1)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @functools.cached_property
    def storage(self) -> "Storage":

        return self.settings.files()

    async def services(self) -> LocalServices:
        self._services = self._services or await self._in_turn(services_for, self.settings)
        return self._services

    async def log(self, need: Need = "nothing") -> "streams.Client":
        """Starts the local broker, or workers too, if that is the need. Workers are not waited for."""
        async with self._opening:
            services, need = await self.services(), max(need, self._always, key=NEEDS.index)
            if NEEDS.index(need) > NEEDS.index(self._held) and (services.is_local or need == "workers"):
                self._held = need
                await self._in_turn(functools.partial(services.hold, workers=need == "workers"))
            from flowstone.streams.client import Client  # This loads while Kafka starts.

            if self._log is None:
                if self._held != "nothing" and services.is_local:
                    await self._in_turn(services.broker.wait_ready)
                if (settings := services.running()) is None:
                    raise FlowstoneError("No broker is running. Run `flowstone up` first, or name a broker.")
                self._log = await Client(settings).__aenter__()
            return self._log

    async def supervised(self, job: Awaitable[T]) -> T:
        """Restarts the processes that die while the job waits for them."""
        from flowstone.streams.client import first

        async def supervise() -> NoReturn:
            while True:
                await self._in_turn((await self.services()).ensure)
                await asyncio.sleep(CHECK_EVERY)

        return await first(job, supervise())  # type: ignore[return-value]

    async def close(self) -> None:
        try:
            await self.disconnect()
        finally:
            await asyncio.to_thread(self.release)

    async def disconnect(self) -> None:
        log, self._log = self._log, None
        if log:
            await log.__aexit__()

    def release(self) -> None:
        """Blocks. It starts no thread, so it also works while Python exits."""
        self._thread.shutdown()
        if self._held != "nothing" and self._services:
            self._held = "nothing"
            self._services.release()

    async def _in_turn(self, call: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, call, *arguments)
