"""Default flags on sites that need a browser here and there, or turn plain HTTP away."""

from tests.support.garden import png
from tests.support.site import Reply, Site

PROSE = f"<p>{'The tide comes in twice a day. ' * 10}</p>"
COPY = "for (const pre of document.querySelectorAll('pre')) pre.outerHTML += '<button>Copy</button>'"
CHALLENGE = "<title>Just a moment...</title><p>Checking your browser</p>"


def manual(count, extra=""):
    def page(number, more=""):
        return f"<title>Page {number}</title>{PROSE}<pre>x</pre>{more}<script src=/copy.js></script>"

    links = "".join(f'<a href="/{number}">{number}</a>' for number in range(count))
    pages = {f"/{number}": page(number) for number in range(count)}
    return pages | {"/": page("one", links), f"/{count - 1}": page("last", extra), "/copy.js": COPY}


def captured(up, summary, columns):
    return up.rows(f"select {columns} from pages where crawl_id = ? order by url", summary["crawl_id"])


def test_only_the_page_whose_script_fills_an_element_is_drawn(up):
    extra = "<div id=t></div><script>t.innerHTML = 'High water <img src=/tide.png>'</script>"
    resets = iter([Reply(reset=True)])
    with Site(manual(40, extra) | {"/tide.png": png("blue")}) as site:
        site.routes["/3"] = lambda _, page=site.routes["/3"]: next(resets, page)
        summary = up.crawl(site.url(), "--no-archive")
    rows = captured(up, summary, "url, rendered, static")
    assert len(rows) == 41 and sum(rendered for _, rendered, _ in rows) <= 5
    assert [url for url, rendered, static in rows if rendered and not static] == [site.url("/39")]
    assert (summary["assets"], site.paths.count("/tide.png")) == (1, 1)


def test_script_challenge_is_passed_in_the_browser_and_robots_still_obeyed(up):
    routes = {"/robots.txt": "User-agent: *\nDisallow: /1\n"} | manual(3)
    script = "<script>document.cookie = 'pass=1; path=/'; location.reload()</script>"

    def gate(request):
        if "pass=1" not in request.headers.get("Cookie", ""):
            return Reply(CHALLENGE + script, 403, media_type="text/html")
        media_type = {"/robots.txt": "text/plain", "/copy.js": "text/javascript"}.get(request.path)
        return (
            Reply(routes[request.path], media_type=media_type)
            if request.path in routes
            else Reply(status=404)
        )

    with Site({"*": gate}) as site:
        summary = up.crawl(site.url(), "--no-archive")
    assert captured(up, summary, "title") == [("Page one",), ("Page 0",), ("Page last",)]
    assert "/1" not in site.paths


def test_site_that_detects_automation_is_captured_on_the_stealth_tier(up):
    script = "<script>if (!navigator.webdriver) { document.cookie = 'human=1'; location.reload() }</script>"

    def gate(request):
        is_human = "human=1" in request.headers.get("Cookie", "")
        return f"<title>Inside</title>{PROSE}" if is_human else Reply(CHALLENGE + script, 403)

    with Site({"/": gate}) as site:
        summary = up.crawl(site.url(), "--no-archive")
    assert captured(up, summary, "title, tier") == [("Inside", "stealth")]


def test_block_page_for_every_url_after_the_first_is_not_content(up):
    with Site(
        {"/": f'{PROSE}<a href="/a">a</a><a href="/b">b</a>', "/a": CHALLENGE, "/b": CHALLENGE}
    ) as site:
        summary = up.crawl(site.url(), "-o", "blocked.zim", status=3)
    assert (summary["pages"], summary["curable"]) == (1, 2)
    reasons = up.rows("select reason from failures where crawl_id = ?", summary["crawl_id"])
    assert all(reason.startswith("blocked") for (reason,) in reasons)
