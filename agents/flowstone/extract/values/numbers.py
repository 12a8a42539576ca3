"""Reads the one number in a text such as "1.299,00 €". Raises ValueError rather than guess."""

import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple, NoReturn

from babel import Locale
from babel.numbers import get_decimal_symbol, get_group_symbol

from flowstone.extract.values.locales import currency_in, fold, locale_of, scales, scales_in

MAX_LENGTH = 1000

_NUMBER = re.compile(r"(?:(?<![\w.])[.,])?\d+(?:[.,'’]\d+|\s\d{3}(?!\d))*(?:[eE][-+]?\d{1,2}\b)?")
_GROUPED = re.compile(r"\d+|[1-9]\d{0,2}(?:_\d{3})+|[1-9]\d?(?:_\d\d)+_\d{3}")  # the last is Indian
_MINUS = re.compile(r"(?:^|[\s(:$€£¥₹₩])[-−–](?:[A-Z]{0,3}[$€£¥₹₩]\s?|[A-Z]{3}\s)?$|^[-−]\s$")
_UNIT = re.compile(r"\s?([^\W\d_]+\.?(?: [^\W\d_]+){0,2})")
_MINOR = re.compile(r"\s?(?:¢|(?:ct|cents?|pence)\b)|p\b")
_CHARACTERS = re.compile(r"(\s?)([万萬億亿千兆만억천조])(.?)")
# Where these signs come first, the decimal mark is a point. Not so "R$ 1,299" or "1,299 $".
_POINT_CURRENCY = re.compile(r"(?:(?<![A-Za-z])(?:US|CA?|AU?|NZ|HK)?\$|[£¥￥₹₩])\s?$")
_FORMS = str.maketrans("，．－٫٬", ",.-.,")


class Reading(NamedTuple):
    """What is known of a number besides its text."""

    decimal: str | None = None  # the mark, if the rule gave it
    kind: str = "float"  # or "int" or "cents"
    language: str = ""  # of the page


def read_number(text: str, reading: Reading) -> Decimal:
    if len(text) > MAX_LENGTH:
        raise ValueError("too long for a number")
    if not text.isascii():
        text = "".join(str(unicodedata.decimal(c, c)) for c in text.translate(_FORMS))
        if any(unicodedata.name(c, "").startswith("VULGAR FRACTION") for c in text):
            raise ValueError("holds a fraction")
    half = text.replace(" ", "")[: len(text.replace(" ", "")) // 2]
    if 2 * half == text.replace(" ", "") and half[:1].isdigit() != half[-1:].isdigit():
        text = half  # once for the eye, and once for screen readers
    found = list(_NUMBER.finditer(text))
    if len(found) != 1:
        raise ValueError('holds several numbers; pick one with "regex"' if found else "not a number")
    before, after = text[: found[0].start()], text[found[0].end() :]
    if re.search(r"(?:^|[\W_])[.,]$", before):
        raise ValueError("not a number")
    digits, _, exponent = found[0][0].lower().partition("e")
    power = _power(digits, before, after, reading)
    # "1.250 million" may well have decimals, whatever the type of its field.
    mark = reading.decimal or _decimal_mark(
        digits, before, after, reading._replace(kind="") if power else reading
    )
    integer, _, fraction = digits.partition(mark) if mark else (digits, "", "")
    integer = re.sub(r"\D", "_", integer) or "0"
    fraction = re.sub(r"\s", "", fraction) or "0"
    if not _GROUPED.fullmatch(integer) or not fraction.isdigit():
        given = reading.decimal
        raise ValueError(f'not a number with "{given}" as its decimal mark' if given else "not a number")
    sign = "-" if _MINUS.search(before) else ""
    return Decimal(f"{sign}{integer.replace('_', '')}.{fraction}e{int(exponent or 0) + power}")


def _power(digits: str, before: str, after: str, reading: Reading) -> int:
    """Of ten, by which the word after the number scales it."""
    if minor := _MINOR.match(after):
        if minor[0] != "p" or reading.kind == "cents":
            return -2
        if len(digits) < 3:
            raise ValueError('may be in pence; read it with "cents", or remove the "p" with "strip"')
    if sign := _CHARACTERS.match(after):
        word, is_sure = sign[2], not sign[3].isalpha() or sign[3] in "円元원人件回个명"
    elif unit := _UNIT.match(after):
        words = unit[1].split()
        phrases = (fold(" ".join(words[:size])) for size in (3, 2, 1))
        word, is_sure = next((each for each in phrases if each in scales()), ""), True
    else:
        return 0
    locale = locale_of(reading.language)
    own = (scales_in(locale) if locale else {}).get(word)
    english = scales_in(Locale("en")).get(word)
    is_money = bool(word) and currency_in(f"{before} {after}") is not None
    if len(word) < 3 and not sign:
        if own is None and english is None:
            return 0
        if (
            not is_money
            and (after[0] == " " or after[0] in "mbt" or after[0] == "T")
            and word not in ("bn", "cr")
        ):
            is_doubtful = after.lstrip()[0] in "KM" or (own is not None and english is None)
            return _refuse(word) if is_doubtful else 0  # as in "5 m" and "2 t"
        is_sure = (is_money and after.lstrip()[0] != "t") or not digits.isdigit()  # not so "4K"
    elif not word:
        return 0
    elif own is None and english is None and word.isascii():
        is_sure = is_money  # "bin" is a thousand in Turkish
    powers = {own} if own is not None else {english} if len(word) < 3 and english else scales()[word]
    if locale is None and english is not None and re.search(r"[$£]", before):
        powers = {english}
    return powers.copy().pop() if is_sure and len(powers) == 1 else _refuse(word)


def _refuse(word: str) -> NoReturn:
    raise ValueError(f'may be scaled by "{word}"; remove that with "strip" if it is a unit')


def _decimal_mark(digits: str, before: str, after: str, reading: Reading) -> str | None:
    marks = [c for c in digits if c in ".,"]
    if not marks or marks.count(marks[-1]) > 1:
        return None
    if not re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits):
        return marks[-1]
    [mark] = marks
    if (
        reading.kind == "int"
        or (mark == "," and _POINT_CURRENCY.search(before))
        or re.match(r"[.,][-–—]", after)
    ):
        return None
    locale, currency = locale_of(reading.language), currency_in(f"{before} {after}")
    own = get_decimal_symbol(locale) if locale else mark
    if currency and reading.kind and (currency.is_whole or mark not in currency.marks or mark != own):
        return None
    # A price with three decimals is rarer than a page whose `lang` is that of its theme.
    if locale and not (currency and reading.kind) and mark in (own, get_group_symbol(locale)):
        return mark if mark == own else None
    raise ValueError(f'ambiguous, as "{mark}" may mark decimals or thousands; set decimal: "." or ","')
