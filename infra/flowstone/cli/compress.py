"""`compress` and `retrieve`: fewer tokens for a language model, and the original back."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from flowstone.cli import options
from flowstone.cli.text import inert, say
from flowstone.events.errors import InputError
from flowstone.settings.quantities import span


def compress(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="Default: standard input.")] = None,
    query: Annotated[str | None, typer.Option(metavar="Q", help="Keep what bears on this question.")] = None,
    budget: Annotated[int | None, typer.Option(metavar="N", help="Give at most this many tokens.")] = None,
    lossless: Annotated[bool, typer.Option("--lossless", help="Keep every value.")] = False,
    kind: Annotated[
        str | None,
        typer.Option(
            "--kind", metavar="KIND", help="html, json, log, search, code or prose. Default: detected."
        ),
    ] = None,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="A page's address, for its relative links.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print text, ref, kind and token counts.")] = False,
    storage: options.Storage = None,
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
    ref: Annotated[str, typer.Argument(metavar="REF", help="From a marker, or any stored body's SHA-256.")],
    lines: Annotated[str | None, typer.Option(metavar="A-B", help="Only these lines, such as 10-40.")] = None,
    chars: Annotated[str | None, typer.Option(metavar="A-B", help="Only these characters.")] = None,
    search: Annotated[str | None, typer.Option(metavar="TEXT", help="Only the lines with this text.")] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete the original instead.")] = False,
    storage: options.Storage = None,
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
