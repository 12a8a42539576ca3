import pytest
from tests.sanitize.cleaning import SITE, URL, pack, packed, values

from flowstone.sanitize.clean import clean
from flowstone.sanitize.links import extract_links


@pytest.mark.parametrize(
    "bad", ["http://", "https://[x", "//", "http://a b/", "http://h:99999", "x" * 9000], ids=lambda s: s[:16]
)
def test_an_unparsable_href_is_counted_and_the_rest_are_followed(bad):
    body = f'<a href=a>1</a><a href="{bad}">2</a><a href=b>3</a>'.encode()
    found = extract_links(body, URL, "text/html", None)
    assert [ref.url for ref in found.refs] == [f"{SITE}/dir/a", f"{SITE}/dir/b"]
    assert clean(body, URL, "text/html", None).removed["bad_urls"] == 1
    assert values(packed(body), "a", "href") == ["/saved/dir/a", None, "/saved/dir/b"]


@pytest.mark.parametrize(
    ("href", "expected"),
    [
        ("a", "/saved/new/a"),
        ("../a", "/saved/a"),
        ("?p=2", "/saved/new/page?p=2"),
        (" a\n.html ", "/saved/new/a.html"),
        ("a#part", "/saved/new/a#part"),
        ("a#é 1&quot;#2", '/saved/new/a#é 1"#2'),
        ("#part", "#part"),
        ("gone#part", f"{SITE}/new/gone#part"),
        ("mailto:a@site.test", "mailto:a@site.test"),
    ],
)
def test_a_link_is_resolved_against_the_final_url_and_keeps_its_fragment(href, expected):
    body = f'<a href="{href}"></a><a href="{href}" style=top:0></a><area href="{href}">'
    assert values(packed(body, url=f"{SITE}/new/page?p=1"), "a,area", "href") == [expected] * 3


@pytest.mark.parametrize(
    ("charset", "query"), [("big5", "%A4%A4"), ("gbk", "%D6%D0"), ("utf-8", "%E4%B8%AD")]
)
def test_a_query_is_in_the_encoding_of_its_page_and_a_path_in_utf8(charset, query):
    found = extract_links("<a href='中?q=中'>".encode(charset), URL, "text/html", charset)
    assert [ref.url for ref in found.refs] == [f"{SITE}/dir/%E4%B8%AD?q={query}"]


@pytest.mark.parametrize("content", ["3;url=to#x", "3; URL = 'to#x'", "3,to#x", " 3.5 url=to#x", "3 ; to#x"])
def test_a_refresh_is_followed_and_localized(content):
    body = f'<meta http-equiv=Refresh content="{content}">'
    assert [ref.url for ref in extract_links(body.encode(), URL, "text/html", None).refs] == [
        f"{SITE}/dir/to"
    ]
    assert values(packed(body), "[http-equiv=refresh]", "content") == ["3;url=/saved/dir/to#x"]


@pytest.mark.parametrize("content", ["30", "30; ", "0;url=page.html", "0;url=gone", "0;url=javascript:x()"])
def test_a_refresh_never_loops_or_leaves_the_archive(content):
    assert not packed(f'<meta http-equiv=refresh content="{content}">').select(
        "[http-equiv=refresh][content]"
    )


@pytest.mark.parametrize(
    ("body", "kept"), [("", True), ("Moved to <a href=to>here</a>", True), ("<p>An article", False)]
)
def test_a_refresh_in_noscript_stays_only_on_a_stub(body, kept):
    page = packed(
        f"<noscript><meta http-equiv=refresh content='0;url=to'></noscript><script>go()</script>{body}"
    )
    assert values(page, "[http-equiv=refresh]", "content") == ["0;url=/saved/dir/to"] * kept


def test_the_first_base_is_used_and_only_its_target_stays():
    page = packed(
        "<template><base href=/no/></template><link rel=stylesheet href=s.css>"
        "<base href=../other/ target=_top><base href=/late/><img src=a.png style='background:url(b.png)'>"
    )
    assert values(page, "link", "href") == ["/saved/other/s.css"]
    assert page.select_one("img").attr("src") == "/saved/other/a.png"
    assert "/saved/other/b.png" in page.select_one("img").attr("style")
    assert not page.select("base[href]") and page.select("base[target=_top]")


def test_a_sheet_loses_its_hash_and_hints_go():
    hints = "".join(
        f"<link rel={rel} href=x>" for rel in ("prefetch", "preconnect", "dns-prefetch", "manifest")
    )
    page = packed(f"{hints}<link rel='stylesheet preload' href=s.css integrity=sha256-x crossorigin>")
    assert [link.html for link in page.select("link")] == ['<link rel="stylesheet" href="/saved/dir/s.css">']


@pytest.mark.parametrize("name", ["href", "xlink:href"])
def test_a_sprite_is_localized_with_its_fragment(name):
    text, _ = pack(f"<svg><use {name}='/i.svg#home'/><use {name}='#own'/></svg>")
    assert f'{name}="/saved/i.svg#home"' in text and f'{name}="#own"' in text


def test_frames_are_saved_stripped_and_localized():
    body = "<iframe sandbox src=f.html></iframe><iframe srcdoc='Hi<img src=a.png><img src=gone onerror=x()>'>"
    refs = extract_links(body.encode(), URL, "text/html", None).refs
    assert [(ref.url.rpartition("/")[2], ref.use) for ref in refs][:2] == [
        ("f.html", "frame"),
        ("a.png", "asset"),
    ]
    first, second = packed(body).select("iframe")
    assert first.html == '<iframe src="/saved/dir/f.html"></iframe>'
    assert '<body>Hi<img src="/saved/dir/a.png"><img></body>' in second.attr("srcdoc")


@pytest.mark.parametrize(
    "body",
    [
        "<img src=gone>",
        "<img srcset='gone 2x'>",
        "<video poster=gone></video>",
        "<link rel=stylesheet href=gone>",
        "<object data=gone#x></object>",
        "<body background=gone>",
        "<p style='background:url(gone)'>",
        "<style>@font-face{src:url(gone)}</style>",
        "<svg><image xlink:href=gone /></svg>",
    ],
)
def test_a_missing_file_is_dropped_and_reported(body):
    text, missing = pack(body)
    assert "gone" not in text and missing == [f"{SITE}/dir/gone"]
