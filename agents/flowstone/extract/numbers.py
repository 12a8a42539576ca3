"""Reads the one number in a text such as "1.299,00 €". Raises ValueError rather than guess."""

import re
import unicodedata
from decimal import Decimal

MAX_LENGTH = 1000

_NUMBER = re.compile(r"(?:(?<![\w.])[.,])?\d+(?:[.,'’]\d+|\s\d{3}(?!\d))*(?:[eE][-+]?\d{1,2}\b)?")
_GROUPED = re.compile(r"\d+|[1-9]\d{0,2}(?:_\d{3})+|[1-9]\d?(?:_\d\d)+_\d{3}")  # the last is Indian
_MINUS = re.compile(r"(?:^|[\s(:$€£¥₹₩])[-−–](?:[A-Z]{0,3}[$€£¥₹₩]\s?|[A-Z]{3}\s)?$|^[-−]\s$")
_SCALE = re.compile(r"[kKMB]\b|\s?(?:(?i:thousand|[mb]illion\w*|mio|mrd|bn|lakh|crore)\b|[万萬億亿千만])")
# Where these signs come first, the decimal mark is a point. Not so "R$ 1,299" or "1,299 $".
_POINT_CURRENCY = re.compile(r"(?:(?<![A-Za-z])(?:US|CA?|AU?|NZ|HK)?\$|[£¥￥₹₩])\s?$")
_FORMS = str.maketrans("，．－٫٬", ",.-.,")


def read_number(text: str, decimal: str | None = None, *, whole: bool = False) -> Decimal:
    """`decimal` is the decimal mark, if the rule gave it. `whole` says that the rule expects an integer."""
    if len(text) > MAX_LENGTH:
        raise ValueError("too long for a number")
    if not text.isascii():
        text = "".join(str(unicodedata.decimal(c, c)) for c in text.translate(_FORMS))
        if any(unicodedata.name(c, "").startswith("VULGAR FRACTION") for c in text):
            raise ValueError("holds a fraction")
    found = list(_NUMBER.finditer(text))
    if len(found) != 1:
        raise ValueError('holds several numbers; pick one with "regex"' if found else "not a number")
    before, after = text[: found[0].start()], text[found[0].end() :]
    if scale := _SCALE.match(after):
        raise ValueError(f'is scaled by "{scale[0].strip()}"; remove that with "strip" if it is a unit')
    digits, _, exponent = found[0][0].lower().partition("e")
    mark = decimal or _decimal_mark(digits, whole or bool("," in digits and _POINT_CURRENCY.search(before)))
    integer, _, fraction = digits.partition(mark) if mark else (digits, "", "")
    integer = re.sub(r"\D", "_", integer) or "0"
    fraction = re.sub(r"\s", "", fraction) or "0"
    if not _GROUPED.fullmatch(integer) or not fraction.isdigit():
        raise ValueError(f'not a number with "{decimal}" as its decimal mark' if decimal else "not a number")
    sign = "-" if _MINUS.search(before) else ""
    return Decimal(f"{sign}{integer.replace('_', '')}.{fraction}e{exponent or 0}")


def _decimal_mark(digits: str, thousands_likely: bool) -> str | None:
    marks = [c for c in digits if c in ".,"]
    if not marks or marks.count(marks[-1]) > 1:
        return None
    if not re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits):
        return marks[-1]
    if thousands_likely:
        return None
    raise ValueError(f'ambiguous, as "{marks[0]}" may mark decimals or thousands; set decimal: "." or ","')
