"""`flowstone memory`: inspect what crawls have learned, and correct it."""

import json
import time
from typing import Annotated, Literal

import typer

from flowstone.cli import options
from flowstone.cli.text import counted, inert, say
from flowstone.events.errors import InputError

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Site = Annotated[str, typer.Argument(metavar="SITE", help="A host, with its port if any, or a URL.")]


def commands() -> typer.Typer:
    app = typer.Typer(help="Inspect and correct what crawls have learned.", no_args_is_help=True)
    app.command("list")(list_lessons)
    app.command()(show)
    app.command()(why)
    app.command("set")(set_lesson)
    app.command()(forget)
    app.command()(prune)
    return app


def list_lessons(
    site: Annotated[str | None, typer.Argument(metavar="[SITE]", help="Default: every site.")] = None,
    room: Annotated[
        Literal["requests", "structures", "exceptions", "relations"] | None,
        typer.Option(help="Only requests, structures, exceptions or relations."),
    ] = None,
    as_json: Json = False,
    storage: options.Storage = None,
) -> None:
    """List the current lessons."""
    from flowstone.cli import memory_words as words
    from flowstone.memory import stored

    name, now = site and _site(site), time.time()
    lessons = stored.current(
        options.open_storage(storage), "site = coalesce(?, site) AND room = coalesce(?, room)", name, room
    )
    if as_json:
        print(json.dumps([words.fields(lesson, now) for lesson in lessons]))
    elif lessons:
        print(words.listing(lessons, now))
    else:
        say("No lessons.")


def show(
    lesson: Annotated[str, typer.Argument(metavar="ID", help="A lesson, current or past.")],
    as_json: Json = False,
    storage: options.Storage = None,
) -> None:
    """Show one lesson, and the history of its subject."""
    from flowstone.cli import memory_words as words
    from flowstone.memory import stored

    files, now = options.open_storage(storage), time.time()
    history = words.history(files, _text(lesson))
    if not history:
        raise InputError(f"There is no lesson {lesson[:80]!r}. `flowstone memory list` shows their ids.")
    found = stored.current(files, "id = ?", lesson)
    last = next(step for step in reversed(history) if step["id"] == lesson)
    fields = words.fields(found[0], now) if found else last
    print(json.dumps(fields | {"history": history}) if as_json else words.details(fields, history))


def why(
    url: Annotated[str, typer.Argument(metavar="URL")], as_json: Json = False, storage: options.Storage = None
) -> None:
    """Explain what memory will do for a URL's site, and what it did for that page last time."""
    from flowstone.cli import memory_words as words
    from flowstone.memory import stored
    from flowstone.urls.identity import seed_url

    files, site, now = options.open_storage(storage), _site(url), time.time()
    address = seed_url(url)
    lessons, last = stored.current(files, "site = ?", site), words.last_visit(files, address)
    if as_json:
        known = [words.fields(lesson, now) for lesson in lessons]
        print(json.dumps({"url": address, "site": site, "lessons": known, "last_time": last}))
    else:
        print(words.explanation(site, lessons, last, now))


def set_lesson(
    site: Site,
    subject: Annotated[str, typer.Argument(metavar="SUBJECT", help="tier, pace or template:HASH.")],
    value: Annotated[
        str,
        typer.Argument(metavar="VALUE", help="http, browser or stealth; seconds; static or render."),
    ],
    as_json: Json = False,
    broker: options.Broker = None,
    storage: options.Storage = None,
) -> None:
    """Teach a lesson. Crawls do not overrule it, unless it fails three times in a row."""
    from flowstone.cli import memory_changes as changes
    from flowstone.cli import memory_words as words
    from flowstone.memory import stored
    from flowstone.settings import Settings

    name, files = _site(site), options.open_storage(storage)
    known = stored.current(files, "site = ? AND subject = ?", name, _text(subject))
    changes.send(Settings.load(broker, storage), [changes.setting(name, subject, value, known)])
    for lesson in stored.current(files, "site = ? AND subject = ?", name, subject):
        fields = words.fields(lesson, time.time())
        print(json.dumps(fields) if as_json else inert(f"{lesson.lesson_id}  {name}: {fields['meaning']}"))


def forget(
    what: Annotated[str, typer.Argument(metavar="ID|SITE", help="One lesson, or all of a site's.")],
    as_json: Json = False,
    broker: options.Broker = None,
    storage: options.Storage = None,
) -> None:
    """Forget a lesson, or a site. A later crawl may learn it again."""
    from flowstone.cli import memory_changes as changes
    from flowstone.memory import stored
    from flowstone.settings import Settings

    files = options.open_storage(storage)
    lessons = stored.current(files, "id = ?", _text(what)) or stored.current(files, "site = ?", _site(what))
    if not lessons:
        raise InputError(f"No lesson has the id or site {what[:80]!r}. `flowstone memory list` shows them.")
    changes.send(Settings.load(broker, storage), [changes.forgetting(lesson) for lesson in lessons])
    _forgot([lesson.lesson_id for lesson in lessons], as_json)


def prune(
    idle: Annotated[
        int | None,
        typer.Option(min=0, max=36500, metavar="DAYS", help="Also learned lessons unused for this long."),
    ] = None,
    as_json: Json = False,
    broker: options.Broker = None,
    storage: options.Storage = None,
) -> None:
    """Forget the lessons that have expired or are switched off."""
    from flowstone.cli import memory_changes as changes
    from flowstone.memory import stored
    from flowstone.settings import Settings

    now = time.time()
    lessons = stored.current(
        options.open_storage(storage),
        "state = 'off' OR epoch(expires_at) <= ? OR (origin = 'learned' AND epoch(updated_at) <= ?)",
        now,
        None if idle is None else now - idle * 86_400,
    )
    if lessons:
        changes.send(Settings.load(broker, storage), [changes.forgetting(lesson) for lesson in lessons])
    _forgot([lesson.lesson_id for lesson in lessons], as_json)


def _forgot(ids: list[str], as_json: bool) -> None:
    print(json.dumps({"forgotten": ids}) if as_json else f"Forgot {counted(len(ids), 'lesson')}.")


def _site(text: str) -> str:
    from flowstone.urls.identity import seed_url, site_name

    return site_name(seed_url(_text(text)))


def _text(text: str) -> str:
    if not text.isprintable():
        raise InputError(f"{text[:80]!a} has a character that is not printable.")
    return text
