import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowstone.compress import tokens
from flowstone.compress.chunks import pieces
from flowstone.compress.html.byline import byline_of
from flowstone.compress.html.content import main_content
from flowstone.content.parse import parse_markup

PAGE = """<main><h1 id=top>Guide</h1><section id=setup><h2>Set <code>up</code></h2><p>First.
<pre># no heading</pre><h3>Linux<a href=#linux>¶</a></h3><p>Second.<h3>Notes</h3><p>A.</section>
<a name=use></a><h2>Use</h2><h3>Notes</h3><p>B.</main>"""


def chunked(page, size=512):
    content = main_content(page)
    return list(pieces(content.markdown, content.anchors, size))


def test_each_section_has_its_path_and_anchor():
    assert [(each.headings[1:], each.anchor) for each in chunked(PAGE)] == [
        (("Set up",), "setup"),
        (("Set up", "Linux"), "linux"),
        (("Set up", "Notes"), "setup"),
        (("Use", "Notes"), "use"),
    ]


def test_an_edit_and_a_new_section_leave_the_other_chunks_as_they_were():
    edited = PAGE.replace("Second.", "Changed.").replace("<section", "<h2>New</h2><p>More.<section")
    old, new = ({each.name: each.markdown for each in chunked(page)} for page in (PAGE, edited))
    assert old.keys() < new.keys()
    assert [new[name] for name in new if old.get(name) != new[name]] == [
        "## New\n\nMore.",
        "### Linux\n\nChanged.",
    ]


@pytest.mark.parametrize("seed", range(5))
def test_chunks_fit_their_size_and_lose_no_word(seed):
    dice = random.Random(seed)
    words = [f"w{n}x" for n in range(900)]
    rows, lines = "".join(f"<tr><td>{w}<td>1" for w in words[:200]), "\n".join(words[200:400])
    prose = "".join(word + dice.choice([" ", " ", ". ", "<p>"]) for word in words[400:])
    found = chunked(
        f"<main><h1>A</h1><table><tr><th>key<th>n{rows}</table><pre>{lines}</pre>{prose}{'語' * 300}", 64
    )
    assert all(tokens.count(each.markdown) == each.tokens <= 64 for each in found)
    assert len({each.name for each in found}) == len(found)
    whole = " ".join(each.markdown for each in found)
    assert all(word in whole for word in words) and whole.count("語") == 300
    assert all(each.markdown.count("```") % 2 == 0 for each in found)
    assert all("| key | n |" in each.markdown for each in found if "| 1 |" in each.markdown)


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        (
            """<html lang=DE_at><script type=application/ld+json>{"@graph": [{"@type": "Person", "@id": "#a",
            "name": "Ada"}, {"@type": "Article", "author": [{"@id": "#a"}, "Bo"],
            "datePublished": "2026-01-31T23:00:00-08:00"}]}</script>""",
            ("Ada, Bo", "2026-01-31", "de-at"),
        ),
        ("<a rel=author>By Ada</a><p itemprop=datePublished>3 May 2026", ("Ada", "2026-05-03", None)),
        (
            "<meta property=article:author content=https://a.example><meta name=date content=01/02/2026>",
            (None,) * 3,
        ),
        ("<html lang='{{ lang }}'><meta name=date content='May 2026'>", (None,) * 3),
    ],
)
def test_byline_is_what_the_page_says_or_null(page, expected):
    assert byline_of(parse_markup(page)) == expected


@settings(derandomize=True, max_examples=500, database=None, deadline=None)
@given(
    st.lists(
        st.sampled_from(["\n", "\n\n", " ", "\r", "/", ".", "'s", "a", "Word", "12", "#", "é", "\xa0", "漢"])
    )
)
def test_paragraphs_add_up_to_the_count_of_their_text(parts):
    assert tokens.count_paragraphs("".join(parts)) == tokens.count("".join(parts))
