"""A page that a browser could not draw is never passed off as captured."""

import json

from tests.support.site import Site

PROSE = f"<p>{'The tide comes in twice a day. ' * 5}</p>"
SITE = {
    "/": f"{PROSE}<a href=/app>App</a> <a href=/part>Part</a>",
    "/app": "<div id=app></div><script src=/gone.js></script>",
    "/part": f"{PROSE}<div id=app></div><script src=/gone.js></script>",
}


def test_a_blank_page_fails_the_crawl_and_verify_names_what_is_not_whole(up):
    with Site(SITE) as site:
        summary = up.crawl(site.url(), status=3)
    of_crawl = "where crawl_id = ?", summary["crawl_id"]
    [(url, reason)] = up.rows(f"select url, reason from failures {of_crawl[0]} and curable", of_crawl[1])
    assert url == site.url("/app") and reason.startswith("blank page: ") and "gone.js" in reason
    rows = up.rows(f"select url from pages {of_crawl[0]} and unrendered is not null", of_crawl[1])
    assert rows == [(site.url("/part"),)]
    audit = json.loads(up.run("verify", summary["archive_path"], "--json", status=1).stdout)
    assert (audit["clean"], audit["counts"]["missed"], audit["counts"]["unrendered"]) == (False, 1, 1)
