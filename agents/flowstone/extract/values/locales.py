"""What CLDR knows of the common languages: scales, currencies, decimal marks and month names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from babel import Locale, UnknownLocaleError
from babel.core import get_global
from babel.numbers import get_decimal_symbol, get_territory_currencies

_COMMON = """en_US en_GB en_IN de_DE de_CH fr_FR es_ES es_MX es_CL es_CO pt_BR pt_PT it_IT nl_NL sv_SE
    da_DK nb_NO fi_FI pl_PL cs_CZ sk_SK hu_HU ro_RO bg_BG el_GR ru_RU uk_UA tr_TR ar_KW fa_IR he_IL hi_IN
    id_ID ms_MY vi_VN th_TH ja_JP ko_KR zh_CN zh_TW is_IS"""
# In use, though CLDR does not list them.
_MORE_SCALES = {
    "tsd": 3,
    "千": 3,
    "lakh": 5,
    "lakhs": 5,
    "lpa": 5,
    "crore": 7,
    "crores": 7,
    "cr": 7,
    "mn": 6,
    "bn": 9,
    "k": 3,
}
_MORE_SIGNS = {
    "円": "JPY",
    "¥": "JPY",
    "원": "KRW",
    "đ": "VND",
    "元": "CNY",
    "Rs": "INR",
    "руб": "RUB",
    "TL": "TRY",
}


class Currency(NamedTuple):
    is_whole: bool  # its coins have no fractions, so that no price has decimals
    marks: frozenset[str]  # the decimal marks where it is at home


@lru_cache(maxsize=256)
def locale_of(language: str) -> Locale | None:
    for name in (language, language.replace("_", "-").partition("-")[0]):
        try:
            return Locale.parse(name.replace("-", "_")) if re.fullmatch(r"[A-Za-z_-]{2,12}", name) else None
        except (UnknownLocaleError, ValueError):
            continue
    return None


@cache
def _common() -> list[Locale]:
    return [Locale.parse(name) for name in _COMMON.split()]


def fold(word: str) -> str:
    return " ".join(word.casefold().replace("'", "").split()).rstrip(".")


@cache
def scales_in(locale: Locale) -> dict[str, int]:
    """Each word's power of ten."""
    found = dict(_MORE_SCALES) if locale.language == "en" else {}
    for counts in locale.compact_decimal_formats.values():
        for size, form in (pair for sizes in counts.values() for pair in sizes.items()):
            if (parts := re.fullmatch(r"(0+)\s*([^0;]+)", form.pattern)) and fold(parts[2]):
                found[fold(parts[2])] = len(size) - len(parts[1])
    return found


@cache
def scales() -> dict[str, set[int]]:
    return _merged(pair for locale in _common() for pair in scales_in(locale).items())


@cache
def months_in(locale: Locale) -> dict[str, int]:
    """Weekdays are 0."""
    found: dict[str, int] = {}
    for kind, is_month in ((locale.days, False), (locale.months, True)):
        for names in (
            kind[use][width] for use in ("format", "stand-alone") for width in ("abbreviated", "wide")
        ):
            found |= {fold(name).removeprefix("de "): number * is_month for number, name in names.items()}
    return found


@cache
def months() -> dict[str, set[int]]:
    return _merged(pair for locale in _common() for pair in months_in(locale).items())


def _merged(pairs: Iterator[tuple[str, int]]) -> dict[str, set[int]]:
    found: dict[str, set[int]] = defaultdict(set)
    for word, meaning in pairs:
        found[word].add(meaning)
    return dict(found)


@cache
def _currencies() -> tuple[re.Pattern[str], dict[str, Currency]]:
    homes: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for locale in _common():
        code = get_territory_currencies(str(locale.territory))[0]
        more = [sign for sign, of in _MORE_SIGNS.items() if of == code]
        for sign in (code, locale.currency_symbols.get(code, code).rstrip(".\u200f"), *more):
            homes[sign].add((code, get_decimal_symbol(locale)))
    homes["€"].add(("EUR", "."))  # in Ireland
    cash = {code: digits for code, (_, _, digits, _) in get_global("currency_fractions").items()}
    known = {
        sign: Currency(all(cash.get(code) == 0 for code, _ in each), frozenset(mark for _, mark in each))
        for sign, each in homes.items()
    }
    signs = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    return re.compile(rf"(?<![A-Za-z])(?:{signs})(?![A-Za-z])|[$€£¥₹₩]"), known


def currency_in(text: str) -> Currency | None:
    pattern, known = _currencies()
    return known.get(found[0], Currency(False, frozenset(".,"))) if (found := pattern.search(text)) else None
