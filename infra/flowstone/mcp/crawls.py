"""Starts crawls, each in a keeper process, and tells how they stand."""

import asyncio
import contextlib
import json
import os
import subprocess
import sys
import threading
from typing import Any

import msgspec

from flowstone.events import codec
from flowstone.events.errors import InputError
from flowstone.events.seed import new_crawl_id
from flowstone.extract.rules.rulebook import parse_rules
from flowstone.intake.seeds import checked_urls
from flowstone.materialize.database import reading
from flowstone.settings import Settings
from flowstone.storage.credentials import conceal
from flowstone.storage.files import Storage
from flowstone.streams.client import check_size
from flowstone.web.guard import Guard
from flowstone.worker.local import LocalServices

MAX_AT_ONCE = 4
MAX_LISTED = 20
MAX_FAILURES = 5

_ROWS = f"""
    WITH chosen AS (
        SELECT crawl_id, url, state, verdict, reason, archive_path, started_at FROM crawls
        WHERE $1 IS NULL OR crawl_id = $1 ORDER BY started_at DESC LIMIT {MAX_LISTED}
    )
    SELECT * EXCLUDE (started_at),
        (SELECT count(*) FROM pages WHERE crawl_id = chosen.crawl_id) AS pages,
        (SELECT count(*) FROM assets WHERE crawl_id = chosen.crawl_id) AS assets,
        (SELECT count(*) FROM records WHERE crawl_id = chosen.crawl_id) AS records,
        (SELECT count(*) FROM failures WHERE crawl_id = chosen.crawl_id) AS failures,
        (SELECT min(concat_ws(': ', url, reason), {MAX_FAILURES}) FROM failures
         WHERE crawl_id = $1) AS failed
    FROM chosen ORDER BY started_at DESC
"""

Row = dict[str, Any]


class _Keeper:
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
        self._keepers: dict[str, _Keeper] = {}
        self._urls: dict[str, str] = {}

    async def start(self, fields: Row) -> Row:
        """Takes a seed's fields. With the id of a paused crawl, resumes that."""
        seed = codec.decode_seed(msgspec.json.encode(fields | {"public_only": not self._allow_private}))
        seed = conceal(seed, self._storage.location)
        [url] = checked_urls(seed)
        parse_rules(seed.rules)
        if await Guard().is_private(url) and not self._allow_private:
            raise InputError(f"Cannot crawl {url}: it is a private address, and those are not allowed.")
        crawl_id = seed.crawl_id or new_crawl_id()
        check_size(encoded := codec.encode(msgspec.structs.replace(seed, crawl_id=crawl_id)))
        if crawl_id not in self._busy():
            if len(self._busy()) >= MAX_AT_ONCE:
                raise InputError(f"{MAX_AT_ONCE} crawls are running already. Wait for one with `status`.")
            self._keepers[crawl_id], self._urls[crawl_id] = _Keeper(self._settings, encoded), url
        return {"crawl_id": crawl_id, "url": url, "state": "starting"}

    async def status(self, crawl_id: str | None, wait: float) -> list[Row]:
        """The newest first. Waits up to `wait` seconds for those that this server started."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(wait):
                while any(crawl_id in (None, busy) for busy in self._busy()):
                    await asyncio.sleep(0.1)
        busy = self._busy()
        rows = {row["crawl_id"]: row for row in await asyncio.to_thread(self._stored, crawl_id)}
        for own, keeper in list(self._keepers.items())[-MAX_LISTED if crawl_id is None else 0 :]:
            if own not in rows and crawl_id in (None, own):
                state = "stopped" if own not in busy else "running" if keeper.news else "starting"
                rows = {own: {"crawl_id": own, "url": self._urls[own], "state": state}} | rows
            if own in rows and rows[own]["state"] not in ("finished", "suspect"):
                if own in busy and rows[own]["state"] == "paused":
                    rows[own]["state"] = "running" if keeper.news else "starting"
                rows[own] |= keeper.news  # the tables lag behind it
        if crawl_id and not rows:
            raise InputError(f"There is no crawl {crawl_id!r}. `status` with no id lists them.")
        return list(rows.values())

    async def resolve(self, crawl_id: str | None) -> str | None:
        """Turns `last` into an id."""
        if crawl_id != "last":
            return crawl_id or None
        if not (rows := await self.status(None, wait=0)):
            raise InputError("There is no crawl yet.")
        return str(rows[0]["crawl_id"])

    async def aclose(self) -> None:
        """Pauses the crawls that are unfinished, and waits until their processes are gone."""
        for keeper in self._keepers.values():
            keeper.dismiss()
        while self._busy():
            await asyncio.sleep(0.02)

    def _busy(self) -> list[str]:
        return [crawl_id for crawl_id, keeper in self._keepers.items() if keeper.thread.is_alive()]

    def _stored(self, crawl_id: str | None) -> list[Row]:
        with reading(self._storage, _ROWS) as database:
            found = database.execute(_ROWS, [crawl_id]).fetchall()
            names = [column[0] for column in database.description]
        rows = [{n: value for n, value in zip(names, row, strict=True) if value is not None} for row in found]
        if LocalServices(self._settings).running() is None:  # The workers may stop before they store a pause.
            return [
                row | {"state": "paused"} if row["state"] in ("running", "packing") else row for row in rows
            ]
        return rows
