"""The second crawl of a site against one with --no-memory."""

import json
import threading
import time

import pytest
from tests.support.command import eventually
from tests.support.site import Reply, Site

QUICK = ("--no-archive", "--no-assets")
PROSE = f"<p>{'The tide comes in twice a day. ' * 10}</p>"


def star(count, more=""):
    links = "".join(f'<a href="/{number}">{number}</a>' for number in range(count))
    return {f"/{number}": PROSE + more for number in range(count)} | {"/": PROSE + links + more}


def pages(up, summary, columns):
    return up.rows(f"select {columns} from pages where crawl_id = ? order by url", summary["crawl_id"])


def lessons(up, site):
    listed = json.loads(up.run("query", "from memories", "--format", "json").stdout)
    return {each["subject"]: each for each in listed if each["site"] == f"{site.host}:{site.port}"}


class Limited(Site):
    """Answers 429 to more than 20 requests in any second."""

    def __init__(self, routes):
        super().__init__({"*": self.answer})
        self.pages, self.served, self.refused, self.lock = routes, [], 0, threading.Lock()

    def answer(self, request):
        with self.lock:
            if sum(at > time.monotonic() - 1 for at in self.served) >= 20:
                self.refused += 1
                return Reply(status=429, headers={"Retry-After": "1"})
            self.served.append(time.monotonic())
        return self.pages.get(request.path, Reply(status=404))


@pytest.mark.long
def test_remembered_pace_spares_the_site_its_refusals(up):
    refusals = []
    with Limited(star(60)) as site:
        for flags in ((), (), ("--no-memory",)):
            site.served, site.refused = [], 0
            summary = up.crawl(site.url(), *QUICK, *flags)
            assert summary["pages"] == 61
            refusals.append(site.refused)
            used = {lesson for (each,) in pages(up, summary, "lessons") for lesson in each}
            assert bool(used) == (len(refusals) == 2)
    assert refusals[1] <= 2 < min(refusals[0], refusals[2])
    assert "failure:HTTP 429" in lessons(up, site)


def test_second_crawl_starts_on_the_tier_that_worked(up):
    routes, blocked = star(3), []

    def gate(request):
        # The fetcher poses as Google Chrome, and the browser is Chromium.
        if (
            "Chromium" in request.headers.get("sec-ch-ua", "")
            and "Google" not in request.headers["sec-ch-ua"]
        ):
            return routes.get(request.path, Reply(status=404))
        blocked.append(request.path)
        return Reply("<title>Access denied</title>", 403, media_type="text/html")

    with Site({"*": gate}) as site:
        counts = []
        for flags in ((), (), ("--no-memory",)):
            blocked.clear()
            assert pages(up, up.crawl(site.url(), *QUICK, *flags), "tier") == [("browser",)] * 4
            counts.append(len(blocked))
    assert counts[1] == 0 < min(counts[0], counts[2])
    assert lessons(up, site)["tier"]["id"] in up.run("memory", "why", site.url("/1")).stdout


@pytest.mark.long
def test_templates_are_remembered_and_carry_over_to_a_site_from_the_same_generator(up):
    def manual():
        made = '<meta name=generator content="Tidebook 2.1"><script src=/tidebook.js></script>'
        routes = star(20, made) | {"/tidebook.js": "window.ready = true"}
        routes["/"] += "".join(f'<a href="/{"d/" * depth}{n}">.</a>' for depth in (1, 2) for n in range(3))
        return routes | {f"/{'d/' * depth}{n}": PROSE + made for depth in (1, 2) for n in range(3)}

    def rendered(site, *flags):
        rows = pages(up, up.crawl(site.url(), *QUICK, *flags), "rendered")
        assert len(rows) == 27
        return sum(each for (each,) in rows)

    with Site(manual()) as one, Site(manual()) as other:
        first, second = rendered(one), rendered(one)
        alone, with_kin = rendered(other, "--no-memory"), rendered(other)
    assert second == 1 < with_kin < min(first, alone)


def test_product_code_on_two_shops_is_joined_and_the_rule_is_remembered(up, tmp_path):
    (tmp_path / "codes.yaml").write_text("item: li\nfields: {code: {selector: b, entity: product}}")
    with Site({"/": "<li><b>AB-1</b><li><b>AB-2</b>"}) as one, Site({"/": "<li><b> AB-2 </b>"}) as other:
        for shop in (one, other):
            up.crawl(shop.url(), "--rules", tmp_path, *QUICK)
        again = up.run("crawl", one.url(), *QUICK)
        assert up.crawl(one.url(), *QUICK, "--no-memory")["records"] == 0
    assert "remembered rule codes" in again.stderr and "2 rows" in again.stderr
    joined = "select entity, value from relations group by all having count(distinct site) = 2"
    assert up.rows(joined) == [("product", "AB-2")]


def test_planted_tier_that_fails_is_switched_off_and_no_page_is_lost(up):
    routes = star(8)

    def gate(request):
        is_browser = "Google" not in request.headers.get("sec-ch-ua", "")
        return Reply(status=403) if is_browser else routes.get(request.path, Reply(status=404))

    with Site({"*": gate}) as site:
        up.run("memory", "set", f"{site.host}:{site.port}", "tier", "browser")
        summary = up.crawl(site.url(), *QUICK, "--concurrency", 1)
    assert (summary["pages"], summary["failures"]) == (9, 0)
    planted = lessons(up, site)["tier"]
    assert planted["state"] == "off"
    told = [json.loads(line) for line in up.run("tail", "memory").stdout.splitlines()]
    assert sum(each.get("lesson") == planted["id"] and each.get("outcome") == "failure" for each in told) == 3
    eventually(lambda: '"type":"alert"' in up.run("tail", "memory").stdout)


@pytest.mark.parametrize("planted", [False, True])
def test_lesson_that_a_template_is_static_loses_no_page_when_it_is_wrong(up, planted):
    with Site(star(5, "<div id=more></div><script src=/a.js></script>") | {"/a.js": "0"}) as site:
        up.crawl(site.url(), *QUICK)
        [subject] = [each for each in lessons(up, site) if each.startswith("template:")]
        if planted:
            up.run("memory", "set", f"{site.host}:{site.port}", subject, "static")
        site.routes["/a.js"] = "more.append('High water')"
        assert pages(up, up.crawl(site.url(), *QUICK), "rendered and not static") == [(True,)] * 6
    assert lessons(up, site)[subject]["value"]["render"] is True
