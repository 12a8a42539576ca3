import html

import pytest
from tests.sanitize.cleaning import URL

from flowstone.events.errors import FlowstoneError
from flowstone.sanitize.clean import clean
from flowstone.sanitize.links import extract_links


def srcdocs(depth):
    return f'<iframe srcdoc="{html.escape(srcdocs(depth - 1))}"></iframe>' if depth else "end"


@pytest.mark.parametrize(
    ("make", "media_type", "limit"),
    [
        (lambda n: "<g>" * n + "end" + "</g>" * n, "image/svg+xml", 5000),
        (lambda n: "(" * n + "end url(a)", "text/css", 100),
        (srcdocs, "text/html", 4),
    ],
)
def test_nesting_is_cleaned_up_to_its_limit_and_refused_past_it(make, media_type, limit):
    assert b"end" in clean(make(limit).encode(), URL, media_type, None).body
    for read in clean, extract_links:
        with pytest.raises(FlowstoneError, match=f"page.html nests .* more than {limit} deep"):
            read(make(limit + 1).encode(), URL, media_type, None)


@pytest.mark.parametrize("unclosed", [508, 509, 510, 2000])
def test_page_with_any_number_of_unclosed_tags_keeps_its_words_and_shows_no_script(unclosed):
    markup = (
        "<div>" * unclosed + "<p><a href=x>é</a><script>run('</b>')</script>one<script src=s></script>two"
    )
    body = clean(markup.encode("latin-1"), URL, "text/html", "latin-1").body.decode()
    assert '/dir/x">é</a>onetwo' in body and "run" not in body


def test_urls_are_cleaned_up_to_their_limit_and_refused_past_it():
    body = b"<a href=a></a>" * 250_000
    assert clean(body, URL, "text/html", None).body.count(b"/dir/a") == 250_000
    with pytest.raises(FlowstoneError, match="more than 250,000 URLs"):
        extract_links(body + b"<iframe srcdoc='<img src=b>'>", URL, "text/html", None)


def test_a_long_base_cannot_blow_a_small_page_up():
    body = b"<base href=/" + b"x" * 7000 + b"/>" + b"<a href=a></a>" * 10_000
    with pytest.raises(FlowstoneError, match="repeats a very long address"):
        clean(body, URL, "text/html", None)
