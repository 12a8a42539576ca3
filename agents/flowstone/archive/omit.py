"""Leaves media out of an archive by type or size. Pages always stay, and each omission is recorded."""

import dataclasses
import fnmatch
import re
from collections.abc import Iterable
from typing import NamedTuple

from flowstone.archive.contents import Catalog, Contents
from flowstone.archive.front import front_page
from flowstone.archive.icon import illustration
from flowstone.archive.record import LEFT_OUT
from flowstone.content.media import media_types
from flowstone.events.derived import Document
from flowstone.events.errors import InputError
from flowstone.events.facts import Failure
from flowstone.sanitize.links import is_page
from flowstone.storage.bodies import BodyStore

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
