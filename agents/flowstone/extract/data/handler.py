"""A page's structured data, as events."""

import contextlib
from collections.abc import Iterator
from typing import Any

from flowstone.content.capture import ParsedCapture
from flowstone.events.base import Event
from flowstone.events.derived import Structured
from flowstone.events.facts import Page
from flowstone.extract.data.paths import find_json
from flowstone.extract.data.structured import things

MAX_THINGS = 1000  # of one page

_PRICES = ("offers.price", "offers.priceSpecification.price", "price", "product:price:amount", "price:amount")
_CURRENCIES = (
    "offers.priceCurrency",
    "offers.priceSpecification.priceCurrency",
    "priceCurrency",
    "product:price:currency",
    "price:currency",
)


def described(parsed: ParsedCapture) -> Iterator[Event]:
    if not isinstance(parsed.capture, Page):
        return
    url = parsed.capture.url
    for position, thing in enumerate(things(parsed.document, url)):
        if position == MAX_THINGS:
            yield parsed.failure(
                "structured", f"it describes over {MAX_THINGS:,} things, and the rest are left out"
            )
            return
        yield Structured(
            **parsed.envelope("structured", position),
            url=url,
            position=position,
            format=thing.format,
            kind=thing.type,
            name=_only(thing.data, ("name", "headline", "title")),
            price=_price(_only(thing.data, _PRICES)),
            currency=_only(thing.data, _CURRENCIES),
            data=thing.data,
        )


def _only(data: dict[str, Any], paths: tuple[str, ...]) -> str | None:
    """None where there are several that differ, as the prices of a product's variants may."""
    found = next(filter(None, (find_json(path, data) for path in paths)), [])
    values = {str(each) for each in found if isinstance(each, str | int | float)}
    return values.pop() if len(values) == 1 else None


def _price(text: str | None) -> float | None:
    if text:
        from flowstone.extract.transforms import Options, convert

        with contextlib.suppress(ValueError, ArithmeticError):
            return float(convert(text, "float", Options(is_data=True), None))
    return None
