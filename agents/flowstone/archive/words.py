"""The words by which a page is found, spelled as Kiwix spells a query: in lower case, with no accents."""

import re
import unicodedata

from flowstone.sanitize.parse import parse_page

_UNSEEN = "head, script, style, template, rt, rp"
# Menus repeat on every page, so every page would be a hit for their words.
_MENUS = "nav, [role=navigation], [role=search]"
_CONTENT = "main, article, h1, [role=main]"
_WITHIN_WORDS = "a, abbr, b, code, del, em, font, i, ins, mark, ruby, s, small, span, strong, u, var, wbr"
_KEYWORDS = "meta[name=keywords i], meta[name=description i]"
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")


def page_words(page: bytes, media_type: str) -> tuple[str, str]:
    """Its text, and the keywords and description that it gives itself."""
    essence, _, charset = media_type.partition(";")
    document = parse_page(page, charset.partition("=")[2] or None, essence)
    keywords = " ".join(str(meta.attr("content") or "") for meta in document.select(_KEYWORDS))
    document.remove(_UNSEEN)
    for menu in document.select(_MENUS):
        if not menu.select_one(_CONTENT):  # an unclosed <nav> holds the rest of the page
            menu.extract()
    for root in document.select(":root"):
        root.strip_tags(_WITHIN_WORDS).normalize()
    return fold(" ".join(" ".join(document.strings).split())), fold(keywords)


def fold(text: str) -> str:
    return _NOT_ASCII.sub(_unmarked, text.lower())


def _unmarked(run: re.Match[str]) -> str:
    letters = unicodedata.normalize("NFD", run[0])
    marks = {ord(c): None for c in set(letters) if unicodedata.category(c)[0] == "M" or c == "\xad"}
    return unicodedata.normalize("NFC", letters.translate(marks) if marks else letters)
