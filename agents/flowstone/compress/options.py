"""What every compressor is asked, and what it answers.

A compressor is a module with two pure functions: `recognizes(text, options) -> bool`, which must be cheap,
and `shrink(text, options) -> Shrunk | None`, which gives None for a text that it should leave as it is.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Options:
    query: str | None = None
    hint: str | None = None  # like a query, but it can only add to what is kept
    is_result: bool = (
        False  # of an agent's tool, so code, and a page with no `url`, may be wanted as they are
    )
    budget: int | None = None  # in tokens
    lossless: bool = False
    name: str = ""  # a file name or URL, whose ending may tell the language
    url: str | None = None  # where a page's relative links start from
    first_line: int = 1  # of this text in the original, so that a marker can name lines


@dataclass(frozen=True, slots=True)
class Shrunk:
    """The router adds the one marker that names the original, so `text` only marks where things are gone."""

    text: str
    omitted: str  # a few words, such as "1,980 of 2,000 lines"; empty if no value was left out
    comment: str = ""  # a format that makes the marker a comment, such as "# {}"
