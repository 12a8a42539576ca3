import pytest
from tests.sanitize.cleaning import URL, packed, values

from flowstone.sanitize.clean import clean

DOT = "data:image/gif;base64,R0lG"


@pytest.mark.parametrize(
    ("srcset", "expected"),
    [
        ("/a 1x,/b 2x", "/saved/a 1x, /saved/b 2x"),
        ("/w_1,h_2/a 100w, /b, /c 3x", "/saved/w_1%2Ch_2/a 100w, /saved/b, /saved/c 3x"),
        (f"{DOT} 1x,\n/b 1.5x", f"{DOT} 1x, /saved/b 1.5x"),
        ("/gone 1x, /b 2x", "/saved/b 2x"),
        ("/a 1x, /gone 2x, /gone2 3x", "/saved/a 1x"),
        ("/a 1x, /gone#x 2x, /c 3x", "/saved/a 1x, /saved/c 3x"),
        ("/gone 1x, /gone2 2x", None),
    ],
)
def test_a_srcset_keeps_exactly_the_candidates_that_were_saved(srcset, expected):
    page = packed(f'<picture><source srcset="{srcset}"><img srcset="{srcset}"></picture>')
    assert values(page, "source,img", "srcset") == [expected] * 2


@pytest.mark.parametrize(
    "body",
    [
        "<img data-src=/real.png>",
        "<img src=/small.png data-original=/real.png>",
        f"<img src={DOT} srcset='{DOT} 1w' data-lazy-src=/real.png>",
        "<img src=/blank.gif srcset=/blank.gif data-src=/real.png>",
        "<img src=/img/spacer.gif data-some-loader=/real.png>",
        f"<img src={DOT} lazy-src=/real.png>",
        "<img src=/real.png data-zoom=/large.png>",
        "<p><noscript><img src=/real.png></noscript>",
        f"<img src={DOT}> <noscript><img src=/real.png></noscript>",
        "<img src=/placeholder.svg><noscript><picture><img src=/real.png></picture></noscript>",
        "<p><noscript><img src=/real.png></noscript><img data-src=/real.png>",
    ],
)
@pytest.mark.parametrize("rendered", [False, True])
def test_a_lazy_image_shows_once_with_no_script(body, rendered):
    page = packed(body, rendered=rendered)
    assert values(page, "img", "src") == ["/saved/real.png"]
    assert not page.select("noscript,[srcset]")


def test_a_notice_for_readers_without_scripts_goes_once_they_have_run():
    body = "<body><noscript>Enable JavaScript<style>p{display:none}</style></noscript><p>App"
    assert packed(body, rendered=True).select_one("body").text == "App"
    assert "Enable JavaScript" in packed(body).select_one("body").text


def test_a_tracking_pixel_goes_and_a_spacer_stays():
    body = "<img src=//t.test/p?id=1 width=1 height=1><img src=/s.gif width=1 height=1>"
    assert values(packed(body), "img", "src") == ["/saved/s.gif"]
    assert clean(body.encode(), URL, "text/html", None).removed == {"trackers": 1}


def test_a_pixel_in_noscript_does_not_displace_the_image_beside_it():
    page = packed(f"<img src={DOT}><noscript><img src=//t.test/p?id=1 width=1 height=1></noscript>")
    assert values(page, "img", "src") == [DOT]
