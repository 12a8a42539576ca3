"""The words by which a page is found, spelled as Kiwix spells a query: in lower case, with no accents."""

import itertools
import math
import unicodedata
from collections import Counter
from typing import NamedTuple

from flowstone.content.media import charset_of
from flowstone.content.parse import parse_page
from flowstone.content.text import INVISIBLE_CSS
from flowstone.events.errors import FlowstoneError

# Menus repeat on every page, so every page would be a hit for their words.
_MENUS = "nav, [role=navigation], [role=search]"
_CONTENT = "main, article, h1, [role=main]"
_WITHIN_WORDS = "a, abbr, b, code, del, em, font, i, ins, mark, ruby, s, small, span, strong, u, var, wbr"
_KEYWORDS = "meta[name=keywords i], meta[name=description i]"


class PageWords(NamedTuple):
    keywords: str  # those that the page gives itself, and its description
    text: str  # in no order: the index keeps no positions
    length: int  # of the page, in words


def page_words(page: bytes, media_type: str) -> PageWords:
    try:
        document = parse_page(page, charset_of(media_type), media_type)
    except FlowstoneError:  # A page past the parser's limits is found by its title, and must not stop a pack.
        return PageWords("", "", 0)
    keywords = " ".join(str(meta.attr("content") or "") for meta in document.select(_KEYWORDS))
    document.remove(f"{INVISIBLE_CSS}, rt, rp")  # A ruby's reading would split its word.
    for menu in document.select(_MENUS):
        if not menu.select_one(_CONTENT):  # an unclosed <nav> holds the rest of the page
            menu.extract()
    if root := document.select_one("html"):
        root.strip_tags(_WITHIN_WORDS).normalize()
    counts = Counter(" ".join(document.strings).split())
    # Each repeat costs the indexer as much as a new word, and adds ever less to the page's rank.
    words = [word if n == 1 else " ".join([word] * min(n, math.isqrt(4 * n))) for word, n in counts.items()]
    plain = " ".join(filter(str.isascii, words)).lower()
    text = " ".join([plain, *map(fold, itertools.filterfalse(str.isascii, words))])
    return PageWords(fold(keywords), text, counts.total())


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFD", text.lower().replace("\N{SOFT HYPHEN}", ""))
    return unicodedata.normalize("NFC", "".join(c for c in letters if unicodedata.category(c)[0] != "M"))
