"""The dashboard's routes, on loopback."""

import asyncio
import contextlib
import re
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from importlib.resources import files
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from aiokafka.errors import KafkaError

from flowstone.client import AsyncClient, commands
from flowstone.client.status import is_stalled, lag_of, progress_of, workers_of
from flowstone.dashboard import guard
from flowstone.dashboard.archives import Archives
from flowstone.dashboard.crawl import read_crawl, read_history
from flowstone.dashboard.panels import read_panels
from flowstone.events import codec
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.events.seed import Seed
from flowstone.settings import Settings
from flowstone.settings.quantities import duration
from flowstone.storage.files import Storage
from flowstone.viewer.loopback import ADDRESS, binding

_LABELS = {
    "url": "URL",
    "max_pages": "Max pages",
    "max_depth": "Max depth",
    "render": "Browser",
    "every": "Every",
    "keep": "Keep",
    "rules": "Rules",
}

MAX_FORM = 512 * 1024
COMMAND_TIMEOUT = 120.0
BROKER_TIMEOUT = 8.0
FRESH = 1.0  # seconds

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def seed_from(body: bytes) -> Seed:
    try:
        typed = msgspec.json.decode(body, type=dict[str, str])
    except (msgspec.DecodeError, UnicodeError):
        raise InputError("Send a JSON object whose values are strings.") from None
    if unknown := sorted(typed.keys() - _LABELS.keys()):
        raise InputError(f"The form has no field {unknown[0]!r}.")
    values: dict[str, Any] = {name: text.strip() for name, text in typed.items() if text.strip()}
    if "url" not in values:
        raise InputError("Give a URL to start from, such as https://example.org/.")
    if "rules" in values:
        values["rules"] = [typed["rules"]]
    try:
        if "every" in values:
            values["every"] = duration(values["every"])
    except (InputError, ValueError):
        raise InputError("Every: give a time such as 30m, 6h or 1d.") from None
    try:
        return msgspec.convert(values, Seed, strict=False)
    except msgspec.ValidationError as error:
        problem, _, field = str(error).rpartition(" - at `$.")
        problem = problem.replace("`int | null`, got `str`", "`int`").replace("`int`", "a whole number")
        raise InputError(f"{_LABELS[field.strip('`')]}: {problem}.") from None


async def serve(settings: Settings, port: int, on_ready: Callable[[str], None]) -> None:
    """Runs until it is cancelled. Port 0 takes any free one."""
    storage = settings.files()
    archives, secret = Archives(storage), secrets.token_hex(16)
    runner = web.AppRunner(
        _application(settings, storage, archives, secret), access_log=None, shutdown_timeout=1
    )
    await runner.setup()
    try:
        with binding(port):
            await web.TCPSite(runner, ADDRESS, port).start()
        on_ready(f"http://{ADDRESS}:{runner.addresses[0][1]}/{secret}/")
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()
        archives.close()


def _application(settings: Settings, storage: Storage, archives: Archives, secret: str) -> web.Application:
    page = {file.name: file.read_bytes() for file in files("flowstone.dashboard").joinpath("page").iterdir()}

    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        if reason := guard.refusal(request, secret):
            return web.Response(status=403, text=reason)
        try:
            return await handler(request)
        except FlowstoneError as error:
            return web.Response(status=400 if isinstance(error, InputError) else 503, text=str(error))

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(guard.HEADERS)

    async def file(request: web.Request) -> web.Response:
        name = request.match_info.get("name", "index.html")
        if name not in page:
            raise web.HTTPNotFound
        return web.Response(body=page[name], content_type=_TYPES[name.rpartition(".")[2]], charset="utf-8")

    async def seed(request: web.Request) -> web.Response:
        typed = seed_from(await request.read())
        async with _client(settings) as client:
            return web.json_response({"crawl_id": await client.publish(typed)}, status=202)

    async def crawl(request: web.Request) -> web.Response:
        asked, number = request.query, request.query.get("page", "0")
        if not re.fullmatch(r"[0-9]{1,7}", number):
            raise InputError("The page is not a number.")
        which = (
            request.match_info["crawl"],
            asked.get("list", "failures"),
            asked.get("search", ""),
            int(number),
        )
        return _json(await asyncio.to_thread(read_crawl, storage, *which))

    async def history(request: web.Request) -> web.Response:
        return _json(
            await asyncio.to_thread(read_history, storage, request.match_info["crawl"], dict(request.query))
        )

    async def command(request: web.Request) -> web.Response:
        if (await read_live(settings))["stalled"]:
            raise FlowstoneError("No worker is there to do it. Start them with `flowstone up`.")
        given = {"command": request.match_info["command"], "crawl_id": request.match_info["crawl"]}
        async with _client(settings, COMMAND_TIMEOUT) as client:
            await commands.send(client, codec.decode_command(msgspec.json.encode(given)))
        return _json({})

    async def unschedule(request: web.Request) -> web.Response:
        async with _client(settings) as client:
            return _json({"schedule_id": await client.remove_schedule(request.match_info["schedule"])})

    async def archive(request: web.Request) -> web.Response:
        raise web.HTTPSeeOther(await asyncio.to_thread(archives.url_of, request.match_info["crawl"]))

    async def add_slash(_: web.Request) -> web.Response:
        raise web.HTTPFound(f"/{secret}/")

    app = web.Application(middlewares=[guarded], client_max_size=MAX_FORM)
    app.on_response_prepare.append(add_headers)
    app.add_routes(
        [
            web.get(f"/{secret}", add_slash),
            web.get(f"/{secret}/", file),
            web.get(f"/{secret}/{{name}}", file),
            web.get(f"/{secret}/api/tables", _shared(lambda: asyncio.to_thread(read_panels, storage))),
            web.get(f"/{secret}/api/live", _shared(lambda: read_live(settings))),
            web.post(f"/{secret}/api/seeds", seed),
            web.get(f"/{secret}/api/crawls/{{crawl}}", crawl),
            web.get(f"/{secret}/api/crawls/{{crawl}}/history", history),
            web.post(f"/{secret}/api/crawls/{{crawl}}/{{command}}", command),
            web.post(f"/{secret}/api/schedules/{{schedule}}/remove", unschedule),
            web.get(f"/{secret}/archives/{{crawl}}", archive),
        ]
    )
    return app


async def read_live(settings: Settings) -> dict[str, Any]:
    try:
        async with _client(settings) as client:
            log = await client.log()
            lag, workers = await lag_of(log), await workers_of(log, (await client.services()).dead_members())
            schedules = [each._asdict() for each in await client.list_schedules()]
            found = {"lag": lag, "progress": await progress_of(log), "schedules": schedules}
            return found | {"down": None, "stalled": is_stalled(workers, lag)}
    except FlowstoneError as error:
        return {"down": str(error), "stalled": True, "lag": {}, "progress": {}, "schedules": []}


def _json(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")


@contextlib.asynccontextmanager
async def _client(settings: Settings, seconds: float = BROKER_TIMEOUT) -> AsyncIterator[AsyncClient]:
    """One for each use, since the broker may come and go at any time."""
    try:
        async with asyncio.timeout(seconds), AsyncClient(settings) as client:
            yield client
    except (KafkaError, OSError) as error:
        raise FlowstoneError("The broker does not answer.") from error


def _shared(read: Callable[[], Awaitable[dict[str, Any]]]) -> Handler:
    """However many tabs ask, one reading runs at a time, and at most half of the time."""
    lock, body, stale_at = asyncio.Lock(), b"", 0.0

    async def handler(_: web.Request) -> web.Response:
        nonlocal body, stale_at
        async with lock:
            if (began := time.monotonic()) >= stale_at:
                body = msgspec.json.encode(await read())
                stale_at = time.monotonic() + max(FRESH, time.monotonic() - began)
        return web.Response(body=body, content_type="application/json")

    return handler
