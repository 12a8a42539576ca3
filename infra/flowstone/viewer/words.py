"""A page's text, and the words of titles and queries. Pure.

An executable's viewer has no HTML parser, so `content.text` cannot serve here.
"""

import functools
import html
import re
import unicodedata

MAX_WORDS = 12

# Each pattern also ends at the end of the text, so that an unclosed tag costs one pass.
_UNSEEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style|title|template|nav)(?=[\s>]).*?(?:</\1\s*>|\Z)", re.I | re.S | re.A
)
_INLINE = re.compile(r"</?(?:span|a|code|em|[biu]|strong|mark|su[bp]|wbr)\b[^>]*+>?", re.I | re.A)
_TAG = re.compile(r"<[a-zA-Z/!?][^>]*>?")
_OVERLONG_REFERENCE = re.compile(r"&#[0-9]{32,}")  # int() refuses thousands of digits
_NOT_ASCII = re.compile(r"[^\0-\x7f]")
_ACCENTED = re.compile(r"(.)[\u0300-\u036f]+")
# Latin, Greek, Cyrillic and Armenian, folded. Most other scripts join words, or put particles before them.
_SPACED = "a-z0-9\u00df-\u00f6\u00f8-\u058f"


def page_text(markup: str) -> str:
    """Not html.parser, which is too slow to read a whole site while someone waits."""
    text = _TAG.sub(" ", _INLINE.sub("", _UNSEEN.sub(" ", markup)))
    return plain(html.unescape(_OVERLONG_REFERENCE.sub(" ", text)))


def plain(text: str) -> str:
    """One line, spelled as it would be typed: accents composed, and no soft hyphens."""
    return unicodedata.normalize("NFC", " ".join(text.replace("\N{SOFT HYPHEN}", "").split()))


def fold(text: str) -> str:
    """Without case and accents."""
    return _NOT_ASCII.sub(lambda match: _fold_letter(match[0]), text).lower()


def words_of(query: str) -> list[str]:
    folded = fold(plain(query))
    # Not \w, which lacks the marks that Hindi and Thai write vowels with.
    letters = (char if char == "_" or unicodedata.category(char)[0] in "LMN" else " " for char in folded)
    return list(dict.fromkeys("".join(letters).split() or folded.split()))[:MAX_WORDS]


def starting(word: str) -> re.Pattern[str]:
    """Finds "os" in "os.path", not in "close". Scripts written without spaces match anywhere."""
    literal = re.escape(word)
    is_spaced = re.match(f"[_{_SPACED}]", word)
    # Looking behind after the literal keeps the engine's fast search for it.
    return re.compile(f"{literal}(?<![{_SPACED}]{literal})" if is_spaced else literal)


@functools.lru_cache(1 << 14)
def _fold_letter(letter: str) -> str:
    accented = _ACCENTED.fullmatch(unicodedata.normalize("NFD", letter))
    base = accented[1] if accented else letter
    return folded if len(folded := base.casefold()) == 1 else base.lower()[0]
