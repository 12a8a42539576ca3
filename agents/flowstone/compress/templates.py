"""A log line's template: its words, with the values masked. Pure.

A value is known by its form (it has a digit, or is a path, a host or a date), or by its company:
a word is one if many lines differ in that word alone, as user names do.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import groupby

Template = tuple[str, ...]

VALUE = "*"
MIN_VARIANTS = 8
MIN_VARIANTS_IF_SHORT = 24  # With two other words, the one that differs is often the event itself.
MAX_WORDS_MERGED = 60

_TROUBLE = re.compile(
    r"err(?:or|no|\b)|exception|fail|fatal|panic|crit|severe|emerg|alert|warn|traceback|denied|refused"
    r"|timed? ?out|abort|killed|unable|cannot|can't|could not|segfault|corrupt|invalid|not found|not ok"
    r"|^\W*[ewf] |status<[45]"
)

_ZEROS = bytes.maketrans(b"123456789", b"000000000")
# Unlike other numbers, these tell one kind of event from another.
_STATUS_SIGNS = ("TTP/", "tatus", "xit", "rrno")
_STATUS = re.compile(
    r'(?:TTP/[\d.]+"?|tatus(?:_?[cC]ode)?"?|xit(?:ed with)?(?: code)?|rrno)[ :=]{1,3}(\d{1,3})\b'
)
_PLACE = re.compile(r"(?<![\w*])/[^\s,;|\"')\]]+|\b[A-Za-z]:\\[^\s,;|\"']*|\b(?:[0a-f]{2}:){3,}[0a-f]{2}")
_PIECE = re.compile(r"\w+(?:[-.+@~$]\w+)*|[|=]")
_VALUE_WORD = re.compile(
    r"Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|[KMGT]i?B|[a-f]{8,}"
    r"|.*\.(?:com|net|org|edu|gov|io|[a-z]{2}\.[a-z]{2})"
)
_NAME = re.compile(r"[A-Za-z]{2}[A-Za-z_.$]*0[A-Za-z_.$]{4,}")  # such as Http2Stream
_PLAIN = re.compile(r"[A-Za-z]?[a-z_.@-]+")


def templates_of(lines: list[str]) -> list[Template]:
    # A log has few distinct lines, and fewer words, once its digits are zeros.
    mask = cache(_masked)

    @cache
    def from_masks(masks: str) -> Template:
        return tuple(word for word, _ in groupby(masks.split()))  # Lists of values have any length.

    @cache
    def from_zeroed(line: str) -> tuple[Template, bool]:
        has_status = any(sign in line for sign in _STATUS_SIGNS)
        return from_masks(" ".join(map(mask, line.split()))), has_status

    zeroed = "\n".join(lines).encode(errors="replace").translate(_ZEROS).decode().split("\n")
    return [
        template + _statuses(line) if has_status else template
        for line, (template, has_status) in zip(lines, map(from_zeroed, zeroed), strict=True)
    ]


def is_trouble(template: Template) -> bool:
    return _TROUBLE.search(" ".join(template).lower()) is not None


def merged(templates: Iterable[Template]) -> dict[Template, Template]:
    """For those that differ from many others in one plain word, the template with that word masked."""
    families: defaultdict[Template, list[Template]] = defaultdict(list)
    is_plain = cache(_PLAIN.fullmatch)
    for size, alike in groupby(sorted(templates, key=len), len):
        members = list(alike)
        if size > MAX_WORDS_MERGED:
            break
        for at, column in enumerate(zip(*members, strict=True)):
            if len(set(column)) >= MIN_VARIANTS:
                for member in members:
                    if is_plain(member[at]):
                        families[*member[:at], "", *member[at + 1 :]].append(member)
    return {
        member: family
        for family, members in families.items()
        if len(members) >= MIN_VARIANTS and _is_telling(family, len(members))
        for member in members
        if not _TROUBLE.search(member[family.index("")].lower())
    }


def _is_telling(family: Template, variants: int) -> bool:
    fixed = sum(map(str.isalpha, family))
    return fixed > 2 or (fixed == 2 and variants >= MIN_VARIANTS_IF_SHORT)


def _statuses(line: str) -> Template:
    return tuple(f"status<{status}>" for status in _STATUS.findall(line))


def _masked(word: str) -> str:
    if "/" in word or ":" in word:
        word = _PLACE.sub(" 0 ", word)
    return " ".join([VALUE if _is_value(piece) else piece for piece in _PIECE.findall(word)])


def _is_value(piece: str) -> bool:
    return not _NAME.fullmatch(piece) if "0" in piece else _VALUE_WORD.fullmatch(piece) is not None
