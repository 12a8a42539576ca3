import pytest

from flowstone.content.parse import parse_page
from flowstone.content.template import template_of
from flowstone.render.compare import scripts_matter
from flowstone.sanitize.links import page_links

URL = "http://site.test/a/page"
TEXT = "<p>" + "Words to read. " * 20 + "</p>"
CODE = "<pre>" + " ".join("abcdefghijkl") + "</pre>"


@pytest.mark.parametrize(
    ("served", "rendered", "matters"),
    [
        (CODE, f"<div class=wrap>{CODE}<button>Copy to clipboard</button></div>", False),
        (CODE, f'{CODE}<span class="copybtn"><img src="copy.svg"> Copy</span>', False),
        ("<div class=sidebar></div>", '<div class=sidebar style="width:9px"><span>«</span></div>', False),
        ("<h2 id=a>A</h2>", "<h2 id=a>A<a href=#a>¶</a></h2>", False),
        (CODE, "<pre>" + " ".join(f"<span>{c}</span>" for c in "abcdefghijkl") + "</pre>", False),
        ("<body class=no-js>", '<body class="js theme-dark">', False),
        ("<span id=price></span>", "<span id=price>19</span>", True),
        ("<div></div>", "<div><a class=btn href=/next>→</a></div>", True),
        ("<img>", "<img src=cat.png>", True),
        ("", "<style>p { color: red }</style>", True),
        (CODE, "<pre>" + " ".join(f"<span class=k>{c}</span>" for c in "abcdefghijkl") + "</pre>", True),
        ("<div id=preloader></div>", '<div id=preloader style="display:none"></div>', True),
        (f'<main style="opacity:0">{TEXT}</main>', f"<main>{TEXT}</main>", True),
    ],
)
def test_scripts_matter_when_they_add_more_than_controls(served, rendered, matters):
    before, after = (parse_page((html + TEXT).encode(), "utf-8") for html in (served, rendered))
    assert scripts_matter(before, page_links(before, URL), after, page_links(after, URL)) is matters


@pytest.mark.parametrize(
    ("other", "same"),
    [
        ("<script src=../app.js?v=2></script><script>track('other', 7)</script><span id=top></span>", True),
        ("<script src=/app.js></script><script>track('one', 1)</script><script src=map.js></script>", False),
        ("<script src=/app.js></script><script>draw('one', 1)</script>", False),
        ("<script src=/app.js></script><script>track('one', 1)</script><div id=chart></div>", False),
        ("<script src=/app.js></script><script>track('one', 1)</script><span class=price></span>", False),
    ],
)
def test_template_follows_scripts_and_empty_places_but_not_data(other, same):
    one = "<script src=/app.js></script><script>track('one', 1)</script>"
    names = {template_of(parse_page((TEXT + html).encode(), None), URL) for html in (one, other)}
    assert (len(names) == 1) is same


def test_page_whose_scripts_are_only_data_has_no_template():
    assert template_of(parse_page(b"<script type=application/ld+json>{}</script>", None), URL) == ""
