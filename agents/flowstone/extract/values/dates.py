"""Reads dates. Relative ones count from the capture time, so a replay gives the same answer."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from email.utils import parsedate_to_datetime

from babel import Locale
from dateutil import parser, tz
from dateutil.relativedelta import relativedelta

from flowstone.extract.values.locales import fold, locale_of, months, months_in

MAX_LENGTH = 200

_UNITS = {
    spelling: unit
    for unit, short in {
        "second": "s sec secs",
        "minute": "min mins",
        "hour": "h hr hrs",
        "day": "d",
        "week": "w wk wks",
        "month": "mo mos",
        "year": "y yr yrs",
    }.items()
    for spelling in (unit, f"{unit}s", *short.split())
}
_AMOUNT = re.compile(rf"\b(\d{{1,6}}|an? |one )\s?({'|'.join(_UNITS)})\b")
_RELATIVE = re.compile(rf"[^\d]*?(?P<future>\bin )?(?:{_AMOUNT.pattern}(?:,? and |,? )?)+(?P<past>ago)?\.?")
_DAYS = {"now": 0, "just now": 0, "today": 0, "yesterday": -1, "tomorrow": 1}
_NAMED_DAY = re.compile(r"(just now|now|today|yesterday|tomorrow)(?:,? (?:at )?(\d.*))?")
_YEAR_FIRST = re.compile(r"\d{4}\D")
_MONTHS = ["", *Locale("en").months["format"]["wide"].values()]
_WORD = re.compile(r"(?:[^\W\d_]|[\u0900-\u0e4f])+(?:-feira)?\.?")
_FILLERS = re.compile(
    r"(?<=\d)(?:er|º|°)|\b(?:de|del|el|le|il|den|um|à|às|a las|Uhr|года|г|р|r|kl)\b\.?|(?<=\d)\.(?= )"
)
_EPOCH = re.compile(r"(\d{9,10})(\d{3})?")


def read_moment(text: str, formats: tuple[str, ...], now: datetime | None, language: str = "") -> datetime:
    """With a zone only where the text gives one. `formats` are for strptime, and exclude any guess."""
    if len(text) > MAX_LENGTH:
        raise ValueError("too long for a date")
    text = " ".join(text.split())
    for layout, words in ((layout, words) for words in _readings(text, language) for layout in formats):
        try:
            return datetime.strptime(words, layout)
        except ValueError:
            continue
    if now and (moment := _relative(text.lower(), now)):
        return moment
    if epoch := not formats and _EPOCH.fullmatch(text):
        return datetime.fromtimestamp(int(epoch[1]), UTC)
    if not formats or re.match(r"\d{4}-\d\d-\d\dT", text):
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
    if formats:
        raise ValueError(f"not a date in the format {' or '.join(formats)}")
    text = re.sub(r"(?<=\d)\s?[年月년월]\s?", "-", text).replace("日", " ").replace("일", " ")
    locale = locale_of(language)
    # Never month first, since `en-US` is the default of many a theme.
    is_day_first = locale is not None and locale.date_formats["short"].pattern.startswith("d")
    english = _in_english(text, language)
    return _written(_FILLERS.sub(" ", english) if english != text else text, is_day_first)


def _readings(text: str, language: str) -> Iterator[str]:
    yield text
    yield (english := _in_english(text, language))
    yield re.sub("|".join(_MONTHS[1:]), lambda month: month[0][:3], english)


def _in_english(text: str, language: str) -> str:
    """Its month, that is, and with no weekday. A name that two languages use for different months stays."""
    locale = locale_of(language)

    def translated(word: re.Match[str]) -> str:
        name = fold(word[0])
        if locale and locale.language != "en" and name in months_in(locale):
            return _MONTHS[months_in(locale)[name]]
        if name in months_in(Locale("en")) or len(name) < 3:
            return word[0]
        meanings = months().get(name, set())
        return _MONTHS[min(meanings)] if len(meanings) == 1 else word[0]

    return _WORD.sub(translated, text)


def check_format(layout: str) -> None:
    try:
        datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(layout), layout)
    except re.error:
        raise ValueError("it repeats a directive") from None
    if not re.search("%[YyGcx]", layout):
        raise ValueError('it needs a year, as in "%d/%m/%Y"')


def _relative(text: str, now: datetime) -> datetime | None:
    if named := _NAMED_DAY.fullmatch(text):
        day = now + timedelta(days=_DAYS[named[1]])
        if not named[2]:
            return day
        return _written(f"{day.date()} {named[2].upper()}")
    match = _RELATIVE.fullmatch(text)
    if not match or bool(match["future"]) == bool(match["past"]):
        return None
    span = relativedelta()
    for amount, unit in _AMOUNT.findall(text):
        span += relativedelta(**{f"{_UNITS[unit]}s": int(amount) if amount.isdigit() else 1})  # type: ignore[arg-type]
    return now - span if match["past"] else now + span


def _written(text: str, is_day_first: bool = False) -> datetime:
    """Read twice, with opposite assumptions: only what the text itself says comes out the same."""
    try:
        is_day_first &= not _YEAR_FIRST.match(text)
        one = parser.parse(text, default=datetime(2000, 1, 1), dayfirst=is_day_first, tzinfos=_zone)
        other = parser.parse(
            text, default=datetime(2004, 3, 2), dayfirst=not _YEAR_FIRST.match(text), tzinfos=_zone
        )
    except (ValueError, ArithmeticError):
        raise ValueError('not a date; give its "format", or pick it out with "regex"') from None
    if one != other or str(one.year) not in text:
        raise ValueError('an ambiguous or incomplete date; give its "format", such as "%d/%m/%Y"')
    if re.search(r"(?:GMT|UTC)[-+]\d", text) and (offset := one.utcoffset()):
        return one.replace(tzinfo=tz.tzoffset(None, -offset))  # dateutil reads "GMT+2" as POSIX does
    return one


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    """Never the machine's own zone, which dateutil would use for a name that it recognises."""
    if offset is not None:
        return tz.tzoffset(None, offset)
    if name is None:
        return None
    if (zone := parsedate_to_datetime(f"1 Jan 2000 00:00 {name}").tzinfo) is None:
        raise ValueError(name)
    return zone
