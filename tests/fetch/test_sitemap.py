import gzip
import io

import pytest

from flowstone.events.work import Listed, Ref
from flowstone.web import sitemap

A, B = "http://a.test/a?x=1&copy=2", "http://a.test/b"
XML = f"""
<?xml version="1.0"?><urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
<url><loc> {A.replace("&", "&amp;")} </loc><image:image><image:loc>{B}.png</image:loc></image:image></url>
<!-- <url><loc>{B}/hidden</loc></url> --><url><loc>mailto:a</loc></url><url><loc></loc></url>
<url><loc>\n<![CDATA[{B}]]></loc></url></urlset>"""


@pytest.mark.parametrize("chunk", [7, 1 << 18])
@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/s.xml", XML),
        ("/s.xml.gz", XML),
        ("/s.xml", gzip.compress(XML.encode())),
        ("/s.xml", XML.encode("utf-16")),
        ("/s.xml", XML.replace("&amp;", "&").encode("utf-8-sig")),
        ("/s.xml", f"<s:urlset><s:url><s:loc>{A}</s:loc></s:url><s:url><s:loc>{B}</s:loc></s:url>"),
        ("/s.txt", f"\ufeff{A}\r\n\r\nnonsense\r\n{B}"),
    ],
    ids=["plain", "false-gz", "gzip", "utf-16", "bare-ampersand", "prefixed", "text"],
)
def test_a_sitemap_gives_its_pages_however_it_was_saved(get, monkeypatch, chunk, path, body):
    monkeypatch.setattr(sitemap, "_CHUNK", chunk)
    assert get(body, "sitemap", path).refs == (Ref(A, "page"), Ref(B, "page"))


def test_an_index_gives_sitemaps_and_expands_no_entity(get):
    index = f'<!DOCTYPE a [<!ENTITY e "x">]><sitemapindex><sitemap><loc>{B}&e;</loc></sitemap></sitemapindex>'
    assert get(index, "sitemap").refs == (Ref(f"{B}&e;", "sitemap"),)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"<html>Not found", "not a sitemap"),
        (gzip.compress(XML.encode())[:-20], "damaged"),
        (gzip.compress(b" " * (2 << 20)), "larger than 1 MiB"),
        ("".join(f"{B}{n}\n" for n in range(11)).encode(), "more than 10 URLs"),
    ],
    ids=["html", "cut", "large", "long"],
)
def test_an_unreadable_sitemap_is_refused_with_its_cause(monkeypatch, body, reason):
    monkeypatch.setattr(sitemap, "MAX_SITEMAP", 1 << 20)
    monkeypatch.setattr(sitemap, "MAX_URLS", 10)
    assert reason in sitemap.read_sitemap(io.BytesIO(body), A).reason


ESCAPED = A.replace("&", "&amp;")
FEEDS = {
    "rss": f"""<rss version="2.0"><channel><link>{B}/home</link><atom:link href="{B}/feed" rel="self"/>
        <item><link>{ESCAPED}</link><description><![CDATA[<link>{B}/quoted</link>]]></description></item>
        <item><enclosure url="{B}.mp3"/><link><![CDATA[{B}]]></link></item></channel></rss>""".encode(),
    "rdf": f"""<rdf:RDF><channel><link>{B}/home</link></channel><item rdf:about="a"><link>{ESCAPED}</link>
        </item><item><link>{B}</link></item></rdf:RDF>""".encode(),
    "atom": f"""<feed xmlns="http://www.w3.org/2005/Atom"><link href="{B}/home"/>
        <entry><link href="{ESCAPED}"/><link rel="edit" href="{B}/edit"/></entry>
        <entry><link href='/b' rel='alternate'></link></entry>""".encode(),
    "gzip twice": gzip.compress(gzip.compress(XML.encode())),
    "gzip with no trailer": gzip.compress(XML.encode())[:-8],
}


@pytest.mark.parametrize("chunk", [7, 1 << 18])
@pytest.mark.parametrize("kind", FEEDS)
def test_a_feed_or_an_oddly_compressed_sitemap_gives_its_pages(monkeypatch, chunk, kind):
    monkeypatch.setattr(sitemap, "_CHUNK", chunk)
    assert sitemap.read_sitemap(io.BytesIO(FEEDS[kind]), A) == Listed(refs=(Ref(A, "page"), Ref(B, "page")))
