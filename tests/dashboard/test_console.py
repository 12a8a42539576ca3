"""The jobs of a crawl's own page, in Chromium."""

import itertools

import pytest
from playwright.sync_api import expect
from tests.support.command import eventually
from tests.support.site import Reply, Site

RULE = "name: console\nitem: li\nkey: [name]\nfields:\n  name: b\n  price: {selector: i, type: int}\n"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_schedule_with_a_rule_shows_failures_changes_and_a_history(up, dashboard_of, page):
    prices = itertools.chain([20, 25], itertools.repeat(22))
    links = "".join(f"<a href=/gone{n}>x</a>" for n in range(60))
    with (
        dashboard_of(up) as url,
        Site({"/": lambda _: f"<title>Shop</title><li><b>desk</b><i>{next(prices)}</i>{links}"}) as site,
    ):
        page.goto(url)
        page.get_by_text("Extract with a rule").click()
        for label, text in ("URL", site.url()), ("Every", "1s"), ("Rule", RULE):
            page.get_by_label(label).fill(text)
        press(page, "Publish seed")
        expect(page.locator("#schedules")).to_contain_text("Every 1 second")
        sql = "select crawl_id from crawls where url = ? and state = 'finished' order by started_at"
        eventually(lambda: len(up.rows(sql, site.url())) >= 3, 120)
        press(page, "End")
        expect(page.locator("#schedules")).to_be_hidden()
        page.locator("#crawls a", has_text=up.rows(sql, site.url())[1][0]).click()

        expect(page.locator("#summary .pill")).to_have_text("good")
        expect(page.locator("#paging small")).to_have_text("1 to 50 of 60")
        press(page, "Next")
        expect(page.locator("#rows tr")).to_have_count(11)
        page.get_by_label("Filter").fill("GONE59")
        expect(page.locator("#rows td").first).to_contain_text(site.url("/gone59"))
        page.get_by_label("Filter").fill("")
        page.get_by_role("button", name="Changes").click()
        expect(page.locator("#rows td").nth(1)).to_have_text("price 20 → 25")
        press(page, "Records 1")
        press(page, "25")
        expect(page.locator("#chart td:nth-child(2)")).to_have_text(["20", "25", "22"])
        assert page.locator("#chart circle").count() >= 3
        page.set_viewport_size({"width": 390, "height": 800})
        for address in page.url, url:
            page.goto(address)
            assert page.evaluate(
                "[...document.querySelectorAll('html, #crawls')].every(e => e.scrollWidth <= e.clientWidth)"
            )
        eventually(lambda: not up.rows("from crawls where url = ? and finished_at is null", site.url()))


@pytest.mark.long
def test_crawl_is_steered_while_refreshes_leave_the_focus_and_the_selection(up, dashboard_of, page):
    def endless(request):
        number = int(request.path[1:] or 0)
        return Reply(
            f"<title>{number}</title><p>Page {number} is new. <a href=/{number + 1}>on</a>", stall=0.2
        )

    page.on("dialog", lambda dialog: dialog.accept())
    with dashboard_of(up) as url, Site({"*": endless, "/robots.txt": "", "/favicon.ico": b"x"}) as site:
        crawl_id = up.run("publish", site.url(), "--render", "never", "--no-sitemaps").stdout.strip()
        page.goto(f"{url}#/crawl/{crawl_id}")
        state, count = page.locator("#summary .pill"), page.locator(".counts b").first
        page.get_by_role("button", name="Pause").focus()
        page.evaluate("getSelection().selectAllChildren(document.querySelector('#summary h2 span'))")
        expect(count).not_to_have_text(count.inner_text())
        assert page.evaluate("[document.activeElement.textContent, String(getSelection())]") == [
            "Pause",
            site.url(),
        ]
        for name, after in ("Pause", "paused"), ("Resume", "running"), ("Cancel", "abandoned"):
            press(page, name)
            expect(state).to_have_text(after)
        press(page, "Replay")
        expect(page.locator("#outcome")).to_contain_text("The replay has started")
        eventually(lambda: up.rows("from digests where crawl_id = ? and derivation != crawl_id", crawl_id))
        press(page, "Delete")
        expect(page.locator("#crawls")).to_be_visible()
        expect(page.locator("#crawls")).not_to_contain_text(crawl_id)


def test_it_is_not_live_with_a_broker_and_no_worker(attached, dashboard_of, page):
    attached.run("publish", "http://127.0.0.1:9/")
    with dashboard_of(attached) as url:
        page.goto(url)
        expect(page.locator("#broker")).to_have_text("No workers")
