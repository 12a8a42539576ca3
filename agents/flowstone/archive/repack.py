"""Packs contents as a user asks, and accounts for everything that the archive lacks."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from flowstone.archive.contents import Catalog, Contents, Label
from flowstone.archive.crawled import without_lost
from flowstone.archive.omit import Omissions, omit
from flowstone.archive.pack import pack
from flowstone.archive.record import LEFT_OUT
from flowstone.storage.bodies import BodyError, BodyStore
from flowstone.zim.writer import LEVEL

NOT_THERE = "a page embeds it, but it is not there to pack"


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
