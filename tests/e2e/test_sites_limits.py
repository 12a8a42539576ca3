"""One crawl meets the limits of docs/crawling.md: each URL past one fails with its reason, and no other."""

import gzip
import html

import pytest
from tests.support.site import Reply, Site

GZIP = {"Content-Encoding": "gzip"}
REASONS = {
    "/large.html": "larger than the limit of 33,554,432 bytes",
    "/large.css": "larger than the limit of 33,554,432 bytes",
    "/large.bin": "larger than the limit of 40,000,000 bytes",
    "/many-links": "more than 250,000 URLs",
    "/long-links": "repeats a very long address",
    "/deep.svg": "more than 5000 deep",
    "/deep.css": "more than 100 deep",
    "/srcdoc": "more than 4 deep",
    "/frame/9": "nest more than 8 deep",
    "/hop/20": "more than 20 redirects",
    "/to-long": "redirects to a URL that is too long",
    "/calendar?y=": "over 5 variants",
    "/many.xml": "more than 200,000 URLs",
    "/large.xml": "larger than 100 MiB",
}


def swelling(start, size):
    return gzip.compress(start) + gzip.compress(b" " * (1 << 20)) * size


def srcdocs(depth):
    return f'<iframe srcdoc="{html.escape(srcdocs(depth - 1))}"></iframe>' if depth else "end"


def numbered(request):
    kind, _, number = request.path[1:].replace("?y=", "/").partition("/")
    following = int(number or 0) + 1
    return {
        "hop": Reply(status=302, headers={"Location": str(following)}),
        "frame": f"<iframe src={following}></iframe>",
        "calendar": f"<a href=?y={following}>next</a>",
    }.get(kind, Reply("Not found", 404))


@pytest.fixture(scope="module")
def crawled(up):
    large = gzip.compress(b" " * (39 << 20), 1)
    routes = {
        **{f"/large.{extension}": Reply(large, headers=GZIP) for extension in ("html", "css", "bin")},
        "/many-links": "<a href=a></a>" * 250_001,
        "/long-links": f"<base href=/{'x' * 7000}/>" + "<a href=a></a>" * 10_000,
        "/deep.svg": "<g>" * 5001 + "</g>" * 5001,
        "/deep.css": "(" * 101 + "url(a)",
        "/srcdoc": srcdocs(5),
        "/to-long": Reply(status=302, headers={"Location": "/" + "x" * 8000}),
        "/long-href": f"<a href=/{'x' * 8000}>skipped</a><a href=/last>followed</a>",
    }
    links = "".join(f"<a href='{path}'>x</a>" for path in [*routes, "/hop/0", "/frame/0", "/calendar?y=0"])
    many = "<urlset>" + "".join(f"<loc>/{number}</loc>" for number in range(200_001))
    routes |= {"/": links, "/last": "The end", "/many.xml": many, "/large.xml": swelling(b"<urlset>", 101)}
    routes |= {"/robots.txt": "Sitemap: /many.xml\nSitemap: /large.xml", "*": numbered}
    with Site(routes) as site:
        site.id = up.crawl(site.url(), "--max-file-bytes", "40MB", "--max-variants", 5)["crawl_id"]
    site.failures = up.rows("select url, reason from failures where crawl_id = ?", site.id)
    return site


@pytest.mark.parametrize("path", REASONS)
def test_url_past_a_limit_fails_with_its_reason(crawled, path):
    (reason,) = [reason for url, reason in crawled.failures if url.startswith(crawled.url(path))]
    assert REASONS[path] in reason


def test_no_limit_is_retried_and_the_rest_is_captured(up, crawled):
    assert len(crawled.paths) == len(set(crawled.paths))
    assert len(crawled.failures) == len(REASONS)
    assert (crawled.url("/last"),) in up.rows("select url from pages where crawl_id = ?", crawled.id)


def test_link_past_the_longest_url_is_dropped_and_counted(up, crawled):
    query = "select removed from documents where crawl_id = ? and url = ?"
    assert "bad_urls" in str(up.rows(query, crawled.id, crawled.url("/long-href")))
