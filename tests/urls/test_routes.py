import re

import pytest

from flowstone.content.parse import parse_markup
from flowstone.sanitize.clean import clean
from flowstone.sanitize.links import extract_links, page_links
from flowstone.sanitize.slots import localize
from flowstone.urls.identity import seed_url, url_key

APP = "http://a.test/app/"
SCRIPT = "<script></script>"


def found(markup, url=APP):
    return [ref.url for ref in extract_links(markup.encode(), url, "text/html", None).refs]


def packed(markup, entries, url=APP):
    cleaned = clean(markup.encode(), url, "text/html", None)
    body = localize(cleaned.body, cleaned.slots, entries.get)[0] if cleaned.slots else cleaned.body
    return re.findall(r'href="([^"]*)"', body.decode())


@pytest.mark.parametrize(
    ("href", "pages"),
    [
        ("#/about", [f"{APP}#/about"]),
        ("#!about", [f"{APP}#!about"]),
        ("/app/#/a b?c=1", [f"{APP}#/a%20b?c=1"]),
        ("#/about#team", [f"{APP}#/about"]),
        ("#/", [APP]),
        ("#!", []),
        ("#top", []),
        ("#/is/an/id", []),
        ("/other#/about", ["http://a.test/other"]),
    ],
)
def test_only_a_route_of_the_same_document_is_a_page(href, pages):
    assert found(f'{SCRIPT}<a href="{href}"></a><p id=/is/an/id>') == pages


def test_page_with_no_script_has_no_routes():
    assert found("<a href=#/about></a>") == []
    assert packed("<a href=#/about></a>", {}) == ["#/about"]


def test_rendered_page_has_routes_though_its_script_is_gone():
    (ref,) = page_links(parse_markup("<a href=#/about></a>"), APP, rendered=True).refs
    assert ref.url == f"{APP}#/about"


def test_route_links_to_its_siblings_its_document_and_its_own_sections():
    markup = "<a href=#/b#x></a><a href=#/></a><a href=#/a?id=part></a><a href=#/gone></a><p id=part>"
    entries = {APP: "home", f"{APP}#/b": "b"}
    assert packed(markup, entries, f"{APP}#/a") == ["b#x", "home", "#part", f"{APP}#/gone"]


@pytest.mark.parametrize(
    ("entries", "href"),
    [({f"{APP}#/b": "b", APP: "app"}, "b"), ({APP: "app"}, "app#/b"), ({}, f"{APP}#/b")],
)
def test_link_to_another_documents_route_leads_to_the_nearest_capture(entries, href):
    assert packed("<a href=/app/#/b></a>", entries, "http://a.test/") == [href]


def test_links_own_fragment_outranks_that_of_a_redirect():
    assert packed("<a href=old></a><a href=old#mine></a>", {f"{APP}old": "new#x"}) == ["new#x", "new#mine"]


def test_seed_keeps_a_route_and_no_other_fragment():
    assert [seed_url(APP + tail) for tail in ("#/a", "#/", "#a")] == [f"{APP}#/a", APP, APP]


def test_spellings_of_a_route_share_a_key():
    assert url_key(f"{APP}#/%61/") == url_key(f"{APP}index.html#/a") != url_key(APP) == url_key(f"{APP}#!/")
