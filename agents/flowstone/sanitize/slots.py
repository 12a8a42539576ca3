"""The byte ranges of a clean body that hold URLs, and their replacement when an archive is packed.

While a body is cleaned each URL is written as NUL, its target's number, NUL, the URL, NUL. No HTML, XML or
CSS parser lets a NUL through, so crawled content cannot forge a slot. `cut` takes the marks out again.
"""

import enum
import re
from collections.abc import Callable, Sequence
from itertools import accumulate

import msgspec

# Percent-encoding these leaves an href that reads the same in an attribute, a srcset, CSS and a srcdoc.
_SPECIAL = re.compile(r"""[\x00-\x20"'<>&\\,]""")
_OPENING = re.compile(rb' [\w:-]+=("|&(?:amp;)*quot;)')
_EMPTY_SRCSET = re.compile(rb' srcset=("|&(?:amp;)*quot;)\Z')


class Kind(enum.IntEnum):
    """What becomes of a slot whose target was not captured."""

    LINK = 0  # keeps its live address
    FILE = 1  # the attribute goes
    REFRESH = 2  # the attribute goes, but no file is missing
    CANDIDATE = 3  # leaves its srcset
    CSS = 4  # becomes an empty data: URL, which is valid wherever a URL is
    ROUTE = 5  # a link to another document's route: leads to that document, or else keeps its live address


class Target(msgspec.Struct, frozen=True, array_like=True):
    url: str  # no fragment but a route: any other follows the slot in the body, and stays there
    kind: Kind
    tail: int = 0  # bytes after a candidate's slot that go with it: fragment, descriptor and comma


class Table(msgspec.Struct, array_like=True):
    targets: Sequence[Target]
    numbers: list[int]  # each slot's target
    lengths: list[int]  # of the text before a slot, of the slot, and so on in turn


def mark(number: int, written: str) -> str:
    return f"\0{number}\0{written}\0"


def plain(href: str) -> str:
    """The same path or fragment, spelled so that no context needs to escape it."""
    return _SPECIAL.sub(lambda match: f"%{ord(match[0]):02X}", href)


def cut(marked: bytes, targets: Sequence[Target]) -> tuple[bytes, bytes | None]:
    """The body without its marks, and the table of where they were."""
    pieces = marked.split(b"\0")
    if len(pieces) == 1:
        return marked, None
    numbers = list(map(int, pieces[1::3]))
    del pieces[1::3]
    return b"".join(pieces), msgspec.msgpack.encode(Table(targets, numbers, list(map(len, pieces[:-1]))))


def localize(body: bytes, slots: bytes, locate: Callable[[str], str | None]) -> tuple[bytes, list[str]]:
    """The body with every URL final, and the distinct URLs of the embedded files that had to be dropped."""
    table = msgspec.msgpack.decode(slots, type=Table)
    found = {url: locate(url) for url in dict.fromkeys(target.url for target in table.targets)}
    paths = [found[target.url] or _without_route(target, locate) for target in table.targets]
    hrefs = [None if path is None else plain(path).encode() for path in paths]
    missing: dict[str, None] = {}
    out: list[bytes] = []
    done = 0
    edges = accumulate(table.lengths)
    for number, start, end in zip(table.numbers, edges, edges, strict=True):
        href = hrefs[number]
        if href is not None:
            # As in a browser, a link's own fragment outranks one that a redirect gave.
            out += body[done:start], href.partition(b"#")[0] if body[end : end + 1] == b"#" else href
            done = end
            continue
        target = table.targets[number]
        if target.kind in (Kind.LINK, Kind.ROUTE):
            continue
        if target.kind is not Kind.REFRESH:
            missing[target.url] = None
        if target.kind is Kind.CSS:
            out += body[done:start], b"data:,"
            done = end
        elif target.kind is Kind.CANDIDATE:
            if start > done:
                out.append(body[done:start])
            done = _close_srcset(out, body, end + target.tail)
        else:
            opening = _OPENING.match(body, body.rindex(b" ", done, start))
            assert opening, "a FILE or REFRESH slot is the only one in its attribute"
            out.append(body[done : opening.start()])
            done = body.index(opening[1], end) + len(opening[1])
    out.append(body[done:])
    return b"".join(out), list(missing)


def _without_route(target: Target, locate: Callable[[str], str | None]) -> str | None:
    address, _, route = target.url.partition("#")
    path = locate(address) if target.kind is Kind.ROUTE else None
    return path and f"{path.partition('#')[0]}#{route}"


def _close_srcset(out: list[bytes], body: bytes, position: int) -> int:
    """Takes back a srcset that has just lost its only candidate, or the comma before its last."""
    if not body.startswith((b'"', b"&"), position):
        return position
    if empty := _EMPTY_SRCSET.search(out[-1], max(0, len(out[-1]) - 64)):
        out[-1] = out[-1][: empty.start()]
        return position + len(empty[1])
    out[-1] = out[-1].removesuffix(b", ")
    return position
