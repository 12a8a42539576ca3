"""A crawl ends, whichever of its events or table rows turns out too large for Kafka."""

from tests.support.site import Reply, Site


def test_crawl_ends_despite_an_endless_title_a_swelling_robots_txt_and_a_table_of_spans(cold):
    # Each of these letters takes more bytes in UTF-8 than it did on the wire.
    rules = "".join(f"Disallow: /{n}{'ж' * 230}\n" for n in range(2000))
    row = f"<tr>{'<td colspan=20 rowspan=20>tide' * 20}"
    routes = {
        "/robots.txt": Reply(f"User-agent: *\nDisallow: /shed\n{rules}".encode("cp1251")),
        "/": "<title>Home</title>" + "".join(f"<a href=/{to}>{to}</a>" for to in ("title", "spans", "shed")),
        "/title": "<title>" + "ebb and flow " * 80_000,
        "/spans": f"<title>Spans</title><table>{row * 1300}</table>",
    }
    with Site(routes) as site:
        cold.crawl(site.url(), "--render", "never", "--no-memory")
    assert (site.paths.count("/title"), site.paths.count("/spans"), site.paths.count("/shed")) == (1, 1, 0)
    pages = sorted((site.url(path),) for path in ("/", "/spans", "/title"))
    assert (
        sorted(cold.rows("select url from pages")) == sorted(cold.rows("select url from documents")) == pages
    )
