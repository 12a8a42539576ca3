"""`flowstone proxy`: compression between a client and the Anthropic or OpenAI API."""

from typing import Annotated

import typer

from flowstone.cli.options import Storage
from flowstone.cli.text import counted, say
from flowstone.events.errors import InputError


def proxy(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 8787,
    upstream: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="Where every request goes. Default: Anthropic or OpenAI, by its key."
        ),
    ] = None,
    user_text: Annotated[
        bool, typer.Option("--user-text", help="Also compress long blocks in user messages.")
    ] = False,
    lossless: Annotated[bool, typer.Option("--lossless", help="Leave no value out.")] = False,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Leave these tools' results whole. Repeatable.")
    ] = None,
    min_chars: Annotated[int, typer.Option(min=0, metavar="N", help="Leave shorter texts whole.")] = 2000,
    storage: Storage = None,
) -> None:
    """Compress tool results on their way to a language model, on loopback. Starts no broker."""
    import asyncio
    import contextlib
    import logging

    from flowstone.compress.originals import Originals
    from flowstone.proxy.rewrite import Options, Rewriter, warm_up
    from flowstone.proxy.server import Proxy

    if upstream is not None:
        _check(upstream)
    options = Options(min_chars, user_text, lossless, tuple(keep or ()))
    server = Proxy(Rewriter(Originals.default(storage), options), upstream)
    log = logging.getLogger("flowstone.proxy")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)

    async def serve() -> None:
        async with server.listening(port) as url:
            await asyncio.to_thread(warm_up)
            print(f"ANTHROPIC_BASE_URL={url}\nOPENAI_BASE_URL={url}/v1", flush=True)
            say("Serving the proxy. Press Ctrl-C to stop.")
            await asyncio.Event().wait()

    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(serve())
    totals = server.savings.totals()
    say(f"Saved {counted(totals['tokens_saved'], 'token')} in {counted(totals['requests'], 'request')}.")


def _check(upstream: str) -> None:
    """The error does not quote the URL, which may hold a key."""
    from yarl import URL

    try:
        url = URL(upstream)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError("--upstream needs an http or https URL, such as http://127.0.0.1:11434/v1.")
    if url.user or url.password or url.query_string or url.fragment:
        raise InputError("--upstream takes no login, query or fragment. The client sends its own key.")
