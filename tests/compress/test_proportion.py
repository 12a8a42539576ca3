"""Pages that are small as markup, and huge if each span, indent or address is spelled out."""

import contextlib
import tracemalloc

import pytest

from flowstone.compress import main_content
from flowstone.events.errors import FlowstoneError
from flowstone.sanitize.clean import clean

URL = "https://example.org/"
BASE = f"<base href=/{'a' * 7000}/>"
PAGES = {
    "spans": "<table>" + ("<tr>" + "<td colspan=20 rowspan=20>x</td>" * 5) * 600,
    "staircase": "<table><tr><td>a<td>b" + "<tr><td rowspan=0>x" * 3000,
    "many tables": ("<table><tr>" + "<td rowspan=99>" * 60 + "<tr><td>x" * 60 + "</table>") * 50,
    "ragged": "<table><tr>" + "<td colspan=2>a" * 3000 + "<tr><td colspan=1000>b<td>x" * 3000,
    "padded": f"<table><tr><td>{'w' * 30_000}<td>b" + "<tr><td>x<td>z" * 3000,
    "quotes": "<blockquote>" * 400 + "<p>x" * 3000,
    "lists": "<ul><li>" * 200 + "<li>x" * 3000,
    "links": BASE + "<a href=b>x</a> " * 3000,
    "images": BASE + "<img src=b alt=x> " * 3000,
}
UNCLOSED = {
    "long link": f"<p><a href=/a#{'a' * 20_000}>" + "<p>x" * 3000,
    "many tags": "<p>" + "".join(f"<b id={number}>" for number in range(400)) + "<p>x" * 15_000,
}


@contextlib.contextmanager
def within(times, page):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < times * len(page)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", PAGES)
def test_a_digest_keeps_every_word_in_proportionate_room(name):
    page = PAGES[name]
    with within(400, page):
        content = main_content(page, URL)
        assert len(content.markdown) + len(content.text) < 30 * len(page)
    assert content.markdown.count("x") >= 3000


@pytest.mark.parametrize("name", [*UNCLOSED, "links", "images"])
def test_a_page_that_cleaning_would_blow_up_is_refused(name):
    with pytest.raises(FlowstoneError, match=r"Unclosed tags|very long address"):
        clean((PAGES | UNCLOSED)[name].encode(), URL, "text/html", "utf-8")


def test_an_old_page_with_unclosed_fonts_is_cleaned():
    page = '<p><font face="Arial, Helvetica, sans-serif" size=2><b>' + "<p>A line of a list." * 20_000
    assert clean(page.encode(), URL, "text/html", "utf-8").body.count(b"A line") == 20_000
