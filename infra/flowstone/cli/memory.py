"""`flowstone memory`: inspect what crawls have learned, and correct it."""

import json
from typing import Annotated, Any, Literal

import typer

from flowstone.cli.options import (
    Broker,
    Storage,
    argument,
    flag,
    open_client,
    switch,
)
from flowstone.cli.text import inert, say
from flowstone.settings.quantities import counted

Fields = dict[str, Any]
Json = Annotated[bool, switch("--json", "Print JSON.")]
Site = Annotated[str, argument("SITE", "A host, with its port if any, or a URL.")]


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
    site: Annotated[str | None, argument("[SITE]", "Default: every site.")] = None,
    room: Annotated[
        Literal["requests", "structures", "exceptions", "relations"] | None,
        typer.Option(help="Only requests, structures, exceptions or relations."),
    ] = None,
    as_json: Json = False,
    storage: Storage = None,
) -> None:
    """List the current lessons."""
    with open_client(storage=storage) as client:
        lessons = client.list_lessons(site, room)
    if as_json:
        print(json.dumps(lessons))
    elif lessons:
        print(_listing(lessons))
    else:
        say("No lessons.")


def show(
    lesson: Annotated[str, argument("ID", "A lesson, current or past.")],
    as_json: Json = False,
    storage: Storage = None,
) -> None:
    """Show one lesson, and the history of its subject."""
    with open_client(storage=storage) as client:
        shown = client.show_lesson(lesson)
    print(json.dumps(shown) if as_json else _details(**shown))


def why(url: Annotated[str, argument("URL")], as_json: Json = False, storage: Storage = None) -> None:
    """Explain what memory will do for a URL's site, and what it did for that page last time."""
    with open_client(storage=storage) as client:
        found = client.why(url)
    print(json.dumps(found) if as_json else _explanation(found["site"], found["lessons"], found["last_time"]))


def set_lesson(
    site: Site,
    subject: Annotated[str, argument("SUBJECT", "tier, pace or template:HASH.")],
    value: Annotated[str, argument("VALUE", "http, browser or stealth; seconds; static or render.")],
    as_json: Json = False,
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """Teach a lesson. Crawls do not overrule it, unless it fails three times in a row."""
    with open_client(broker, storage) as client:
        lesson = client.set_lesson(site, subject, value)
    print(json.dumps(lesson) if as_json else inert("{id}  {site}: {meaning}".format_map(lesson)))


def forget(
    what: Annotated[str, argument("ID|SITE", "One lesson, or all of a site's.")],
    as_json: Json = False,
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """Forget a lesson, or a site. A later crawl may learn it again."""
    with open_client(broker, storage) as client:
        _forgot(client.forget_lessons(what), as_json)


def prune(
    idle: Annotated[
        int | None, flag("DAYS", "Also learned lessons unused for this long.", min=0, max=36500)
    ] = None,
    as_json: Json = False,
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """Forget the lessons that have expired or are switched off."""
    with open_client(broker, storage) as client:
        _forgot(client.prune_lessons(idle), as_json)


def _forgot(ids: list[str], as_json: bool) -> None:
    print(json.dumps({"forgotten": ids}) if as_json else f"Forgot {counted(len(ids), 'lesson')}.")


def _listing(lessons: list[Fields]) -> str:
    rows = [["id", "room", "site", "subject", "state", "score", "uses", "meaning"]]
    for lesson in lessons:
        shown = lesson | {"score": f"{lesson['score']:.2f}"}
        rows.append([_line(shown[name]) for name in rows[0]])
    widths = [min(40, max(map(len, column))) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _details(history: list[Fields], **shown: Any) -> str:
    lines = [
        f"{name:<11} {json.dumps(value, ensure_ascii=False) if isinstance(value, dict | tuple) else value}"
        for name, value in shown.items()
        if value not in (None, "", ())
    ]
    lines += ["", "History"]
    for step in history:
        by = f"crawl {step['crawl_id']}" if step["crawl_id"] else "a command"
        lines.append(f"  {step['changed_at']}  {step['id']}  {step['state']:<9}  {step['meaning']} ({by})")
    return "\n".join(map(_line, lines))


def _explanation(site: str, lessons: list[Fields], last: Fields | None) -> str:
    from flowstone.memory.stored import TIER_WORDS

    ranked = sorted(lessons, key=lambda lesson: -lesson["weight"])
    live = [_reason(lesson) for lesson in ranked if lesson["applies"]]
    lines = [f"No lesson applies to {site}, so the defaults do."]
    if live:
        lines = [f"Next time, on {site}:", *live, "  robots.txt and your flags outrank all of these."]
    if unused := [_reason(lesson) for lesson in ranked if not lesson["applies"]]:
        lines += ["", "Not in use:", *unused]
    if last is None:
        lines += ["", "No crawl has captured this page."]
    else:
        how = f"{TIER_WORDS.get(last['tier'], last['tier'])} and {'' if last['rendered'] else 'not '}rendered"
        lines += ["", f"Last time ({last['at']}, crawl {last['crawl_id']}), it was fetched with {how}."]
        for used in last["lessons"]:
            source = "" if used["site"] == site else f", learned on {used['site']}"
            lines.append(f"  Lesson {used['id']}{source}: {used['meaning']}.")
        if not last["lessons"]:
            lines.append("  No lesson played a part.")
    return "\n".join(map(_line, lines))


def _reason(lesson: Fields) -> str:
    parts = [f"{'you set it' if lesson['origin'] == 'set' else 'learned'} on {lesson['created_at'][:10]}"]
    if lesson["room"] == "exceptions":
        parts.append(f"met {counted(lesson['count'], 'time')}")
    elif lesson["uses"]:
        parts.append(f"confirmed {counted(lesson['uses'], 'time')}")
    if lesson["failures"]:
        parts.append(f"failed {counted(lesson['failures'], 'time')} in a row")
    if (state := lesson["state"]) != "active":
        parts.append(f"off until {lesson['retry_at']}" if state == "off" else state)
    if lesson["replaces"]:
        parts.append(f"replaces {lesson['replaces']}")
    action = lesson["meaning"]
    return f"  {action[0].upper()}{action[1:]}. Lesson {lesson['id']}: {', '.join(parts)}."


def _line(text: object) -> str:
    return inert(text).replace("\n", r"\n")
