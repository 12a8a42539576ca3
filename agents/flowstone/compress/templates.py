"""A log line's template: its words, with the values masked. Pure.

A value is known by its form (it has a digit, or is a path, a host or a date), or by its company:
a word is one if many lines differ in that word alone, as user names do.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, groupby

Template = tuple[str, ...]

VALUE = "*"
FEWEST_VARIANTS = 8
FEWEST_FIXED_WORDS = 3
MOST_WORDS_MERGED = 60

TROUBLE = re.compile(
    r"err(?:or|no|\b)|exception|fail|fatal|panic|crit|severe|emerg|alert|warn|traceback|denied|refused"
    r"|timed? ?out|abort|killed|unable|cannot|can't|could not|segfault|corrupt|invalid|not found|not ok"
    r"|^\W*[ewf] |status<[45]"
)

_ZEROS = str.maketrans("123456789", "000000000")
# Unlike other numbers, these tell one kind of event from another.
_STATUS = re.compile(
    r'(?:HTTP/[\d.]+"?|[sS]tatus(?:_?[cC]ode)?"?|[eE]xit(?:ed with)?(?: code)?|[eE]rrno)[ :=]{1,3}(\d{1,3})\b'
)
_PLACE = re.compile(r"(?<![\w*])/[^\s,;|\"')\]]+|\b[A-Za-z]:\\[^\s,;|\"']*|\b(?:[0a-f]{2}:){3,}[0a-f]{2}")
_PIECE = re.compile(r"\w+(?:[-.+@~$]\w+)*|[|=]")
_VALUE_WORD = re.compile(
    r"Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|[KMGT]i?B|[a-f]{8,}"
    r"|.*\.(?:com|net|org|edu|gov|io|[a-z]{2}\.[a-z]{2})"
)
_NAME = re.compile(r"[A-Za-z]{2}[A-Za-z_.$]*0[A-Za-z_.$]{4,}")  # such as Http2Stream
_PLAIN = re.compile(r"\*|[A-Za-z]?[a-z_.@-]+")


class Templates:
    """Remembers each word's mask, since a log has few distinct words once its digits are zeros."""

    def __init__(self) -> None:
        self._words: dict[str, list[str]] = {}

    def of(self, line: str) -> Template:
        known = self._words
        words = [
            known[word] if word in known else known.setdefault(word, _masked(word))
            for word in line.translate(_ZEROS).split()
        ]
        statuses = [f"status<{status}>" for status in _STATUS.findall(line)]
        # Lists of values have any length.
        return (*(word for word, _ in groupby(chain.from_iterable(words))), *statuses)


def is_trouble(template: Template) -> bool:
    return TROUBLE.search(" ".join(template).lower()) is not None


def merged(templates: Iterable[Template]) -> dict[Template, Template]:
    """For those that differ from many others in one plain word, the template with that word masked."""
    families: defaultdict[Template, list[Template]] = defaultdict(list)
    for template in templates:
        if len(template) <= MOST_WORDS_MERGED and sum(map(str.isalpha, template)) > FEWEST_FIXED_WORDS:
            for at, word in enumerate(template):
                if word != VALUE and _PLAIN.fullmatch(word):
                    families[*template[:at], "", *template[at + 1 :]].append(template)
    return {
        member: family
        for family, members in families.items()
        if len(members) >= FEWEST_VARIANTS
        for member in members
        if not TROUBLE.search(member[family.index("")].lower())
    }


def _masked(word: str) -> list[str]:
    if "/" in word or ":" in word:
        word = _PLACE.sub(" 0 ", word)
    return [VALUE if _is_value(piece) else piece for piece in _PIECE.findall(word)]


def _is_value(piece: str) -> bool:
    return not _NAME.fullmatch(piece) if "0" in piece else _VALUE_WORD.fullmatch(piece) is not None
