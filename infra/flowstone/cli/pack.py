"""`flowstone pack`: a stored crawl or a plain folder as a ZIM file or an executable, with no broker."""

import dataclasses
import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from flowstone.cli import options
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.settings.quantities import size


class Format(StrEnum):
    zim = "zim"
    executable = "executable"


def _flag(metavar: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, **more)


def pack(
    source: Annotated[
        str,
        typer.Argument(metavar="SOURCE", help='A crawl id, "last", a folder, or a ZIM for an executable.'),
    ],
    output: Annotated[Path | None, _flag("FILE", "Default: named for the site.", "--output", "-o")] = None,
    format: Annotated[Format, _flag("zim|executable", "An executable opens itself.")] = Format.zim,
    title: Annotated[str | None, _flag("TEXT", "At most 30 characters.")] = None,
    description: Annotated[str | None, _flag("TEXT", "At most 80 characters.")] = None,
    language: Annotated[str | None, _flag("CODE", "Such as en, fra or en,de.")] = None,
    icon: Annotated[Path | None, _flag("FILE", "An image, which is scaled to 48 by 48.")] = None,
    level: Annotated[int | None, _flag("N", "The zstd level. Default: 9.", min=1, max=19)] = None,
    threads: Annotated[int | None, _flag("N", "Default: one for each core.", min=1, max=64)] = None,
    no_index: Annotated[bool, typer.Option("--no-index", help="Build no search index.")] = False,
    no_robots_tags: Annotated[
        bool, typer.Option("--no-robots-tags", help="Also index pages that are marked noindex.")
    ] = False,
    skip_type: Annotated[
        list[str] | None, _flag("TYPE", "Leave out media such as video, pdf or 'image/*'. Repeatable.")
    ] = None,
    skip_larger: Annotated[int | None, _flag("SIZE", "Leave out media over this size.", parser=size)] = None,
    main: Annotated[str | None, _flag("PATH", "A folder's main page. Default: index.html.")] = None,
    base_url: Annotated[str | None, _flag("URL", "The address that a folder is a copy of.")] = None,
    follow_symlinks: Annotated[
        bool, typer.Option("--follow-symlinks", help="Also follow links that lead out of a folder.")
    ] = False,
    base: Annotated[Path | None, _flag("FILE", "For an executable: a viewer built on another OS.")] = None,
    app: Annotated[bool, typer.Option("--app", help="For an executable: add a desktop launcher.")] = False,
    as_json: options.JsonSummary = False,
    storage: options.Storage = None,
) -> None:
    """Pack a crawl, finished or not, or a folder, as a ZIM file or an executable."""
    from msgspec.structs import replace

    from flowstone.archive.contents import Label
    from flowstone.archive.icon import checked_icon
    from flowstone.archive.metadata import MAX_DESCRIPTION, MAX_TITLE, checked_languages, checked_text
    from flowstone.archive.omit import Omissions, type_globs
    from flowstone.archive.repack import Recipe, repack
    from flowstone.cli import pack_report
    from flowstone.cli.pack_source import find_source, require_output
    from flowstone.viewer import executable

    label = Label(
        checked_text(title, "--title", MAX_TITLE),
        checked_text(description, "--description", MAX_DESCRIPTION),
        checked_languages(language),
        checked_icon(icon) if icon else b"",
    )
    recipe = Recipe(label, Omissions(type_globs(skip_type or ()), skip_larger), no_index, level, threads)
    is_executable = format is Format.executable
    if is_executable:
        executable.check(base)
    elif base or app:
        raise InputError("--base and --app are for an executable. Add --format executable.")
    found = find_source(source, storage, main, base_url, follow_symlinks)
    if found.read is None and not is_executable:
        raise InputError(f"{source} is a ZIM file already. Add --format executable to make it open itself.")
    if found.read is None and (recipe != Recipe() or no_robots_tags):
        raise InputError(
            f"{source} goes in as it is. To change it, `flowstone import` it, then pack that crawl."
        )
    output = output or Path(
        executable.default_name(found.stem, base) if is_executable else f"{found.stem}.zim"
    )
    require_output(output, [*found.inputs, *filter(None, (icon, base))])

    try:
        # Beside the output, since the system's temporary folder may be small, or held in memory.
        with tempfile.TemporaryDirectory(prefix=".flowstone-", dir=output.parent) as scratch:
            archive, outcome = Path(source), None
            if found.read:
                archive = Path(scratch, "archive.zim") if is_executable else output
                contents, bodies = found.read(Path(scratch).absolute(), threads)
                if no_robots_tags:
                    ignoring = replace(contents.options, no_robots_tags=True)
                    contents = dataclasses.replace(contents, options=ignoring)
                outcome = repack(contents, bodies, archive, recipe)
            files = executable.build(archive, output, base=base, app=app) if is_executable else [output]
    except OSError as error:
        raise FlowstoneError(f"Cannot write {output}: {error.strerror}.") from None
    pack_report.report(found, outcome, output, files, as_json)
    if outcome and (outcome.unfinished or outcome.curable):
        raise typer.Exit(3)
