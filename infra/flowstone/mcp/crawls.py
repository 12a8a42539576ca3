"""Starts crawls, each in a supervisor process, and tells how they stand."""

import asyncio
import contextlib
import json
import os
import subprocess
import sys
import threading

import msgspec

from flowstone.client.status import MAX_LISTED, Row, stored_crawls
from flowstone.events import codec
from flowstone.events.errors import InputError
from flowstone.events.seed import new_crawl_id
from flowstone.intake.seeds import checked
from flowstone.materialize.database import reading
from flowstone.materialize.lookup import find_crawl
from flowstone.settings import Settings
from flowstone.storage.files import Storage
from flowstone.web.guard import Guard
from flowstone.worker.local import LocalServices

MAX_AT_ONCE = 4
MAX_FAILURES = 5

_FAILED = f"SELECT min(concat_ws(': ', url, reason), {MAX_FAILURES}) FROM failures WHERE crawl_id = ?"


class _Supervisor:
    def __init__(self, settings: Settings, seed: bytes) -> None:
        self.news: Row = {}
        given = {"HOME": str(settings.home), "STORAGE": settings.storage, "BROKER": settings.broker or ""}
        # Not asyncio's, which kills its child when the loop closes.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "flowstone.mcp.supervisor"],
            env=os.environ | {f"FLOWSTONE_{name}": value for name, value in given.items()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self.thread = threading.Thread(target=self._talk, args=(seed,), daemon=True)
        self.thread.start()

    def _talk(self, seed: bytes) -> None:
        with contextlib.suppress(BrokenPipeError, ValueError), self._process as process:
            assert process.stdin and process.stdout
            process.stdin.write(seed + b"\n")
            process.stdin.flush()
            for line in process.stdout:
                self.news = json.loads(line)

    def dismiss(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()


class Crawls:
    def __init__(self, settings: Settings, storage: Storage, allow_private: bool) -> None:
        self._settings, self._storage, self._allow_private = settings, storage, allow_private
        self._supervisors: dict[str, _Supervisor] = {}
        self._urls: dict[str, str] = {}

    async def start(self, fields: Row) -> Row:
        """Takes a seed's fields. With the id of a paused crawl, resumes that."""
        seed = codec.decode_seed(msgspec.json.encode(fields | {"public_only": not self._allow_private}))
        seed = await asyncio.to_thread(checked, seed, self._storage.location)
        [url] = seed.all_urls
        if await Guard().is_private(url) and not self._allow_private:
            raise InputError(f"Cannot crawl {url}: it is a private address, and those are not allowed.")
        crawl_id = seed.crawl_id or new_crawl_id()
        encoded = codec.encode(msgspec.structs.replace(seed, crawl_id=crawl_id))
        if crawl_id not in self._busy():
            if len(self._busy()) >= MAX_AT_ONCE:
                raise InputError(f"{MAX_AT_ONCE} crawls are running already. Wait for one with `status`.")
            self._supervisors[crawl_id], self._urls[crawl_id] = _Supervisor(self._settings, encoded), url
        return {"crawl_id": crawl_id, "url": url, "state": "starting"}

    async def status(self, crawl_id: str | None, wait: float) -> list[Row]:
        """The newest first. Waits up to `wait` seconds for those that this server started."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(wait):
                while any(crawl_id in (None, busy) for busy in self._busy()):
                    await asyncio.sleep(0.1)
        busy = self._busy()
        rows = {row["crawl_id"]: row for row in await asyncio.to_thread(self._stored, crawl_id)}
        for own, supervisor in list(self._supervisors.items())[-MAX_LISTED if crawl_id is None else 0 :]:
            if own not in rows and crawl_id in (None, own):
                state = "stopped" if own not in busy else "running" if supervisor.news else "starting"
                rows = {own: {"crawl_id": own, "url": self._urls[own], "state": state}} | rows
            if own in rows and rows[own]["state"] not in ("finished", "suspect"):
                if own in busy and rows[own]["state"] == "paused":
                    rows[own]["state"] = "running" if supervisor.news else "starting"
                rows[own] |= supervisor.news  # the tables lag behind it
        if crawl_id and not rows:
            raise InputError(f"There is no crawl {crawl_id!r}. `status` with no id lists them.")
        return list(rows.values())

    async def resolve(self, crawl_id: str | None) -> str | None:
        """Turns `last` and `previous` into an id."""
        if crawl_id == "previous":
            return await asyncio.to_thread(find_crawl, self._storage, crawl_id)
        if crawl_id != "last":
            return crawl_id or None
        if not (rows := await self.status(None, wait=0)):
            raise InputError("There is no crawl yet.")
        return str(rows[0]["crawl_id"])

    async def aclose(self) -> None:
        """Pauses the crawls that are unfinished, and waits until their processes are gone."""
        for supervisor in self._supervisors.values():
            supervisor.dismiss()
        while self._busy():
            await asyncio.sleep(0.02)

    def _busy(self) -> list[str]:
        return [
            crawl_id for crawl_id, supervisor in self._supervisors.items() if supervisor.thread.is_alive()
        ]

    def _stored(self, crawl_id: str | None) -> list[Row]:
        rows = stored_crawls(self._storage, crawl_id)
        if crawl_id and rows and rows[0]["failures"]:
            with reading(self._storage, _FAILED) as database:
                [(rows[0]["failed"],)] = database.execute(_FAILED, [crawl_id]).fetchall()
        times = ("started", "finished")
        rows = [
            {n: value for n, value in row.items() if value is not None and n not in times} for row in rows
        ]
        if LocalServices(self._settings).running() is None:  # The workers may stop before they store a pause.
            return [
                row | {"state": "paused"} if row["state"] in ("running", "packing") else row for row in rows
            ]
        return rows
