import pytest
from tests.sanitize.cleaning import SITE, pack


@pytest.mark.parametrize(
    ("css", "expected"),
    [
        (
            '@import"b.css";a{b:url(1.png),URL( "../2.png" )}i{b:url(/3.png#x)}',
            '@import url("/saved/css/b.css");a{b:url("/saved/css/1.png"),url("/saved/2.png")}'
            'i{b:url("/saved/3.png#x")}',
        ),
        ("@import url(b.css) layer(x) print;", '@import url("/saved/css/b.css") layer(x) print;'),
        ("a{b:url('a(1).png')}", 'a{b:url("/saved/css/a(1).png")}'),
        (r"a{b:u\72l(a\(1\).png)}", 'a{b:url("/saved/css/a(1).png")}'),
        ("a{b:image-set('a.png' 1x)}", 'a{b:image-set(url("/saved/css/a.png") 1x)}'),
        ("@font-face{src:url(//cdn.test/f)}", '@font-face{src:url("/saved/http/cdn.test/f")}'),
        ("@font-face{src:url(//cdn.test/gone)}", '@font-face{src:url("data:,")}'),
        ("a{fill:url(#own)}", 'a{fill:url("#own")}'),
        ('a{b:my-url(x);content:"url(x)"}/*url(x)*/', 'a{b:my-url(x);content:"url(x)"}/*url(x)*/'),
        ("@namespace s url(http://n.test/);", '@namespace s "http://n.test/";'),
    ],
)
def test_only_real_urls_are_rewritten_and_against_the_sheet(css, expected):
    text, _ = pack(css, "text/css", url=f"{SITE}/css/a.css")
    assert text.replace("/**/", " ") == expected


def test_a_legacy_sheet_becomes_utf8_and_says_so():
    text, _ = pack('@charset "latin1";a{content:"é"}'.encode("latin-1"), "text/css")
    assert text == '@charset "utf-8"; a{content:"é"}'
