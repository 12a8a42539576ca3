"""A stage that finds each page's mail addresses."""

import msgspec

from flowstone.stages import Stage


class Address(msgspec.Struct):
    address: str
    label: str


def find(page, capture):
    for link in capture.document.select("a[href^='mailto:']"):
        yield Address(link.attr("href").removeprefix("mailto:").partition("?")[0], link.text.strip())


stage = Stage(topics=("pages",), output=Address, handle=find)
