"""Packs contents as a user asks, and accounts for everything that the archive lacks."""

import dataclasses
import fnmatch
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from flowstone.archive.contents import Catalog, Contents, Label
from flowstone.archive.crawled import without_lost
from flowstone.archive.front import front_page
from flowstone.archive.metadata import illustration
from flowstone.archive.pack import pack
from flowstone.archive.record import LEFT_OUT
from flowstone.content.media import media_types
from flowstone.events.derived import Document
from flowstone.events.errors import InputError
from flowstone.events.facts import Failure
from flowstone.sanitize.links import is_page
from flowstone.storage.bodies import BodyError, BodyStore
from flowstone.zim.writer import LEVEL

_GLOB = re.compile(r"[\w.+*?-]+/[\w.+*?-]+")
_WORDS = {
    "image": ("image/*",),
    "video": ("video/*",),
    "audio": ("audio/*", "application/ogg"),
    "font": ("font/*", "application/*font*"),
    "webp": ("image/webp",),
    "woff": ("*/*woff",),
    "woff2": ("*/*woff2",),
}

NOT_THERE = "a page embeds it, but it is not there to pack"


class Omissions(NamedTuple):
    globs: tuple[str, ...] = ()
    largest: int | None = None

    def reason(self, document: Document) -> str | None:
        media_type = document.media_type.partition(";")[0].lower()
        if is_page(media_type) or document.sha256 is None:
            return None
        if any(fnmatch.fnmatchcase(media_type, glob) for glob in self.globs):
            return f"{LEFT_OUT} by --skip-type ({media_type})"
        # Without its style sheet every page would suffer.
        if self.largest is not None and document.bytes > self.largest and media_type != "text/css":
            return f"{LEFT_OUT} by --skip-larger"
        return None


def type_globs(texts: Iterable[str]) -> tuple[str, ...]:
    """Each text is a list, with commas, of globs, kinds of media and file extensions."""
    globs: list[str] = []
    for word in (word.strip().lower() for text in texts for word in text.split(",")):
        named = word if _GLOB.fullmatch(word) else media_types().get(f".{word.lstrip('.')}")
        if named and is_page(named):
            raise InputError(f"--skip-type {word} names pages, which always stay. Name media, such as video.")
        if not (found := _WORDS.get(word.removesuffix("s")) or (named and (named,))):
            raise InputError(
                f"--skip-type {word!r} is no type. Give image, video, audio or font, "
                "an extension such as pdf, or a glob such as 'application/*zip'."
            )
        globs += found
    return tuple(globs)


def omit(contents: Contents, omissions: Omissions, bodies: BodyStore) -> Contents:
    documents, gaps = [], []
    for each in contents.documents:
        if reason := omissions.reason(each):
            gaps.append(Failure(id=each.id, crawl_id="", at=0, url=each.url, stage="archive", reason=reason))
        else:
            documents.append(each)
    if not gaps:
        return contents
    if not documents:
        raise InputError("--skip-type and --skip-larger leave nothing to pack. Skip less.")
    # The site's icon is chosen while its images are still there.
    whole = Catalog(contents)
    icon = contents.label.icon or illustration(front_page(contents.seeds, whole).site.page, whole, bodies)
    label = contents.label._replace(icon=icon)
    return dataclasses.replace(
        contents, documents=documents, failures=[*contents.failures, *gaps], label=label
    )


class Recipe(NamedTuple):
    """The default gives a crawl's own archive."""

    label: Label = Label()
    omissions: Omissions = Omissions()
    no_index: bool = False
    no_robots_tags: bool = False
    level: int | None = None
    threads: int | None = None


class Outcome(NamedTuple):
    pages: int
    assets: int
    entries: int
    unindexed: str | None  # why there is no search index, if one was wanted
    unfinished: bool
    curable: int  # pages missing through errors that a later run may cure
    left_out: dict[str, str]  # on purpose: URLs and reasons
    missing: dict[str, str]  # likewise, but not on purpose


def repack(contents: Contents, bodies: BodyStore, target: Path, recipe: Recipe) -> Outcome:
    label = recipe.label._replace(title=recipe.label.title or contents.label.title)
    asked = {name: True for name in ("no_index", "no_robots_tags") if getattr(recipe, name)}
    contents = dataclasses.replace(contents, label=label, options=replace(contents.options, **asked))
    try:
        return _attempt(contents, bodies, target, recipe)
    except BodyError:  # Finding damage takes a reading of every body, so it is not looked for sooner.
        return _attempt(without_lost(contents, bodies.is_intact), bodies, target, recipe)


def _attempt(contents: Contents, bodies: BodyStore, target: Path, recipe: Recipe) -> Outcome:
    contents = omit(contents, recipe.omissions, bodies)
    packed = pack(contents, bodies, target, level=recipe.level or LEVEL, threads=recipe.threads)
    catalog = Catalog(contents)
    gaps = {each.url: each for each in contents.failures if each.url and not catalog.find(each.url)}
    served = map(contents.serve, packed.missing) if contents.serve else packed.missing
    reasons = dict.fromkeys((url for url in served if url not in contents.redirects), NOT_THERE)
    reasons = dict(sorted((reasons | {url: gap.reason for url, gap in gaps.items()}).items()))
    left_out = {url: why[len(LEFT_OUT) :].strip() for url, why in reasons.items() if why.startswith(LEFT_OUT)}
    pages = sum(item.is_page for item in catalog.items)
    return Outcome(
        pages=pages,
        assets=len(catalog.items) - pages,
        entries=packed.entries,
        unindexed=packed.unindexed,
        unfinished=contents.unfinished,
        curable=sum(gap.curable and gap.use in ("page", "frame") for gap in gaps.values()),
        left_out=left_out,
        missing={url: why for url, why in reasons.items() if url not in left_out},
    )
