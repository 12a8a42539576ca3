"""`compress`, `retrieve`, `proxy` and `mcp`: text for language models."""

import contextlib
import json
import logging
import sys
from pathlib import Path
from typing import Annotated

from flowstone.cli.options import (
    Broker,
    Storage,
    argument,
    flag,
    switch,
)
from flowstone.cli.text import inert, say
from flowstone.events.errors import InputError
from flowstone.settings import Settings
from flowstone.settings.quantities import counted, span


def compress(
    file: Annotated[Path | None, argument("[FILE]", "Default: standard input.")] = None,
    query: Annotated[str | None, flag("Q", "Keep what bears on this question.")] = None,
    budget: Annotated[int | None, flag("N", "Give at most this many tokens.")] = None,
    lossless: Annotated[bool, switch("--lossless", "Keep every value.")] = False,
    kind: Annotated[
        str | None, flag("KIND", "html, json, log, search, code or prose. Default: detected.", "--kind")
    ] = None,
    url: Annotated[str | None, flag("URL", "A page's address, for its relative links.", "--url")] = None,
    as_json: Annotated[bool, switch("--json", "Print text, ref, kind and token counts.")] = False,
    storage: Storage = None,
) -> None:
    """Print a text in fewer tokens, and store the original."""
    from flowstone.compress import api
    from flowstone.compress.originals import Originals
    from flowstone.content.encoding import encoding_of

    original = _read(file)
    result = api.compress(
        original,
        query,
        budget=budget,
        lossless=lossless,
        kind=kind,
        name=file.name if file else "",
        url=url,
        originals=Originals.default(storage),
    )
    if as_json:
        fields = ("text", "ref", "kind", "tokens_before", "tokens_after")
        print(json.dumps({field: getattr(result, field) for field in fields}))
        return
    before, after = result.tokens_before, result.tokens_after
    if after == before and not sys.stdout.isatty() and not encoding_of(original).startswith("utf-16"):
        sys.stdout.buffer.write(original)  # Bytes that are not UTF-8 pass through unharmed.
    else:
        _write(result.text)
    change = f"to {after:,} ({1 - after / before:.0%} saved)" if after < before else "left whole"
    say(f"{result.kind}: {before:,} tokens {change}. The original: flowstone retrieve {result.ref}")
    if budget is not None and after > budget:
        say(
            f"That is over the budget: {'--lossless drops nothing' if lossless else 'the marker needs more'}."
        )


def retrieve(
    ref: Annotated[str, argument("REF", "From a marker, or any stored body's SHA-256.")],
    lines: Annotated[str | None, flag("A-B", "Only these lines, such as 10-40.")] = None,
    chars: Annotated[str | None, flag("A-B", "Only these characters.")] = None,
    search: Annotated[str | None, flag("TEXT", "Only the lines with this text.")] = None,
    delete: Annotated[bool, switch("--delete", "Delete the original instead.")] = False,
    storage: Storage = None,
) -> None:
    """Print an original byte for byte, or a part of it."""
    from flowstone.compress import api
    from flowstone.compress.originals import Originals

    originals = Originals.default(storage)
    is_whole = lines is None and chars is None and search is None
    if delete and not is_whole:
        raise InputError("--delete removes the whole original, so it takes no --lines, --chars or --search.")
    if delete:
        say(
            f"Deleted {ref}."
            if originals.delete(ref)
            else f"{ref} stays until its crawl is deleted or pruned."
        )
    elif is_whole:
        sys.stdout.buffer.write(originals.get(ref))
    else:
        line_range, char_range = span("--lines", lines), span("--chars", chars)
        _write(api.retrieve(ref, lines=line_range, chars=char_range, search=search, originals=originals))


def _read(file: Path | None) -> bytes:
    if file is None and sys.stdin.isatty():
        raise InputError("Give a FILE, or pipe text in.")
    try:
        return sys.stdin.buffer.read() if file is None or str(file) == "-" else file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {file or 'standard input'}: {error.strerror}.") from None


def _write(text: str) -> None:
    if sys.stdout.isatty():
        text = inert(text.replace("\r\n", "\n").expandtabs())
    sys.stdout.buffer.write(text.encode(errors="replace"))
    sys.stdout.buffer.flush()


def proxy(
    port: Annotated[int, flag("N", "0 takes any free port.", min=0, max=65535)] = 8787,
    upstream: Annotated[
        str | None, flag("URL", "Where every request goes. Default: Anthropic or OpenAI, by its key.")
    ] = None,
    anthropic_upstream: Annotated[str | None, flag("URL", "The same, for Anthropic's API alone.")] = None,
    openai_upstream: Annotated[str | None, flag("URL", "The same, for OpenAI's APIs alone.")] = None,
    user_text: Annotated[bool, switch("--user-text", "Also compress long blocks in user messages.")] = False,
    lossless: Annotated[bool, switch("--lossless", "Leave no value out.")] = False,
    keep: Annotated[list[str] | None, flag("GLOB", "Leave these tools' results whole. Repeatable.")] = None,
    min_chars: Annotated[int, flag("N", "Leave shorter texts whole.", min=0)] = 2000,
    storage: Storage = None,
) -> None:
    """Compress tool results on their way to a language model, on loopback. Starts no broker."""
    import asyncio

    from flowstone.compress.originals import Originals
    from flowstone.proxy.rewrite import Options, Rewriter, warm_up
    from flowstone.proxy.server import Proxy

    upstreams = upstream, anthropic_upstream, openai_upstream
    for name, url in zip(("--upstream", "--anthropic-upstream", "--openai-upstream"), upstreams, strict=True):
        if url is not None:
            _check(name, url)
    options = Options(min_chars, user_text, lossless, tuple(keep or ()))
    server = Proxy(Rewriter(Originals.default(storage), options), *upstreams)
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


def _check(name: str, upstream: str) -> None:
    """The error does not quote the URL, which may hold a key."""
    from yarl import URL

    try:
        url = URL(upstream)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError(f"{name} needs an http or https URL, such as http://127.0.0.1:11434/v1.")
    if url.user or url.password or url.query_string or url.fragment:
        raise InputError(f"{name} takes no login, query or fragment. The client sends its own key.")


def mcp(
    allow_private: Annotated[
        bool, switch("--allow-private", "Let the tools reach loopback and private addresses.")
    ] = False,
    session: Annotated[
        list[str] | None, flag("NAME", "Offer this stored login to the tools. Repeatable.")
    ] = None,
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """Serve fetching, crawling, search, SQL and compression to an MCP client, over stdio."""
    import asyncio

    from flowstone.mcp.server import serve

    asyncio.run(serve(Settings.load(broker, storage), allow_private, session or ()))
