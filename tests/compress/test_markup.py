import pytest

from flowstone.compress.html import markup
from flowstone.compress.options import Options


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("<!-- saved -->\r\n<!DOCTYPE html><p>a", "", True),
        ("<?xml version='1.0'?><html><p>a</p></html>", "", True),
        ("<div><p>a</p></div>\n", "", True),
        ("<html><pre>{% for a in b %}</pre></html>", "", True),
        ("<html>{% for a in b %}<p>{{ a }}</p>{% endfor %}</html>", "", False),
        ("<div className={style}><p>a</p></div>", "", False),
        ("<template><p>a</p></template>", "", False),
        ("<div><p>a</p></div>", "Card.svelte", False),
        ("<p align=center>logo</p>\n\n# Project\n\nWords.", "", False),
        ("<?xml version='1.0'?><feed></feed>", "", False),
        ("Use <div> here.", "", False),
    ],
)
def test_pages_and_fragments_are_told_from_source(text, name, expected):
    assert markup.recognizes(text, Options(name=name)) is expected


def test_page_without_a_heading_gets_its_title():
    shrunk = markup.shrink("<title>A *title*</title><p><a href=b>c</a>", Options(url="https://example.org/"))
    assert shrunk.text == "# A \\*title\\*\n\n[c](https://example.org/b)"


def test_query_narrows_the_markdown():
    filler = "".join(f"<p>Shelf {n} holds nothing of note." for n in range(60))
    shrunk = markup.shrink(f"<h1>Zoo</h1>{filler}<p>Otters eat at noon.", Options(query="otter"))
    assert shrunk.text == "# Zoo\n\n…\nOtters eat at noon."


@pytest.mark.parametrize(
    ("text", "options"), [("<html><script>app()</script>", Options()), ("<html><p>a", Options(lossless=True))]
)
def test_page_is_left_whole_when_markdown_would_not_do(text, options):
    assert markup.shrink(text, options) is None
