"""Flowstone left running: schedules, the change feed, `latest` and `meta`."""

import asyncio
import contextlib
import json
import os
import secrets
import subprocess
import sys
import threading
import time
import tomllib
from pathlib import Path

import pytest
from tests.support.command import eventually
from tests.support.site import Reply, Site

from flowstone.client import AsyncClient

EXAMPLES = Path(__file__).parents[2] / "examples"
RULE = {
    "name": "lamps",
    "item": "li",
    "key": ["name"],
    "fields": {"name": "b", "price": {"selector": "i", "type": "int"}},
}
PLAIN = ("--render", "never", "--no-memory", "--no-sitemaps")


def shelf(**prices):
    """With a token and a time that differ in every answer."""
    items = "".join(f"<li><b>{name}</b> <i>{price}</i>" for name, price in prices.items())
    token = secrets.token_hex(16) + "0"
    return (
        f"<title>Lamps</title><meta name=csrf content={token}><main><h1>Lamps</h1><ul>{items}</ul>"
        f"<a href=//other.invalid/?t={token}>Help</a><p>Made at {time.strftime('%H:%M:%S')}</main>"
    )


@contextlib.contextmanager
def consuming(settings, folder, *topics):
    """Gives a function for what kcat has had of a topic, without repeated ids."""
    with contextlib.ExitStack() as stack:
        for topic in topics:
            command = ["kcat", "-C", "-b", settings.broker, "-t", f"{settings.prefix}.{topic}", "-uq"]
            output = stack.enter_context((folder / topic).open("wb"))
            stack.callback(stack.enter_context(subprocess.Popen(command, stdout=output)).kill)
        yield lambda topic: list(
            {each["id"]: each for each in map(json.loads, _lines(folder / topic))}.values()
        )


def _lines(path):
    """Without one that is half written."""
    return path.read_text().split("\n")[:-1]


def test_scheduled_shop_with_kills_and_an_outage_gives_just_its_changes(attached, settings):
    first, thinned = {"desk": 20, "wall": 30, "floor": 40}, {"desk": 25, "wall": 30}
    repriced = first | thinned
    days, is_over = [first, first, repriced, None, thinned], threading.Event()
    state, kills = {"day": 0}, {2: "frontier,memory,fetch,render", 4: "derive,sink"}

    def robots(_):
        state["day"] = sum(each["type"] == "crawl_finished" for each in consumed("crawls"))
        if roles := kills.pop(state["day"], None):
            next(each for each in attached.processes() if roles in each.cmdline()).kill()
        if state["day"] >= len(days) + 1:
            is_over.set()
        return ""

    def home(_):
        prices = days[min(state["day"], len(days) - 1)]
        return shelf(**prices) if prices else "<title>Down for maintenance</title>We will be back soon."

    (attached.folder / "lamps.json").write_text(json.dumps(RULE))
    attached.run("up")
    with (
        Site({"/": home, "/robots.txt": robots}) as site,
        consuming(settings, attached.folder, "changes", "crawls") as consumed,
    ):
        flags = "--every", "1s", "--keep", 2, "--meta", '{"job": 7}', "--rules", "lamps.json", "--no-archive"
        attached.run("publish", site.url(), *flags, *PLAIN)
        assert is_over.wait(180), attached.logs()
        [listed] = json.loads(attached.run("schedule", "list", "--json").stdout)
        assert (listed["url"], listed["every"], listed["keep"]) == (site.url(), 1, 2)
        attached.run("schedule", "remove", site.url())
        eventually(lambda: not attached.rows("from crawls where finished_at is null"))
    assert attached.run("schedule", "list", "--json").stdout == "[]\n"

    changes = sorted(consumed("changes"), key=lambda each: each["at"])
    rows = [(each["change"], each["old"], each["new"]) for each in changes if each["kind"] == "record"]
    assert rows == [
        ("changed", {"name": "desk", "price": 20}, {"name": "desk", "price": 25}),
        ("removed", {"name": "floor", "price": 40}, None),
    ]
    assert sorted(each["kind"] for each in changes) == ["chunk"] * 2 + ["page"] * 2 + ["record"] * 2
    crawls = list(consumed("crawls"))
    assert all(each["meta"] == {"job": 7} for each in changes + crawls if each["type"] != "crawl_deleted")
    starts, ends = (
        sorted(e["at"] for e in crawls if e["type"] == f"crawl_{kind}") for kind in ("started", "finished")
    )
    assert all(end <= start for end, start in zip(ends, starts[1:], strict=False))
    assert attached.rows("select name, price from latest.records_lamps order by 1") == [
        ("desk", 25),
        ("wall", 30),
    ]
    assert not kills and len(starts) >= 6 and len(attached.rows("from crawls where state = 'finished'")) <= 3


@pytest.mark.long
def test_incomplete_crawls_announce_each_change_once_and_take_it_back(up, tmp_path):
    (rule := tmp_path / "lamps.json").write_text(json.dumps(RULE))
    links = "<title>Shop</title><a href=/a>a</a><a href=/b>b</a><a href=/c>c</a>"
    with Site({"/": links}) as site:

        def crawl(price, broken=None):
            site.routes |= {"/a": shelf(desk=price), "/b": shelf(wall=1), "/c": shelf(floor=1)}
            site.routes |= {broken: Reply(status=500)} if broken else {}
            flags = "--rules", rule, "--retries", 0, "--no-archive", "--no-digests", "--meta", '{"n": 1}'
            crawl_id = up.crawl(site.url(), *flags, *PLAIN, status=3 * bool(broken))["crawl_id"]
            sql = "select change, old ->> 'price', new ->> 'price' from changes where crawl_id = ?"
            sql += " and kind = 'record'"
            return crawl_id, up.rows(sql, crawl_id)

        good, said = crawl(20)
        assert said == []
        assert crawl(25, "/b")[1] == [("changed", "20", "25")]
        assert crawl(25, "/c")[1] == []
        newest = f"select distinct crawl_id from latest.pages where url = '{site.url()}'"
        assert up.run("query", newest, "--format", "csv").stdout.split() == ["crawl_id", good]
        last, said = crawl(20)
    assert said == [("changed", "25", "20")] and up.rows(newest) == [(last,)]
    assert up.run("diff", good, last).stdout == ""

    command = [sys.executable, EXAMPLES / "with_faust.py", "--datadir", tmp_path, "worker", "--without-web"]
    with subprocess.Popen(
        command, env=up.env | {"FLOWSTONE_BROKER": up.broker}, stdout=subprocess.PIPE, text=True
    ) as app:
        limit = threading.Timer(90, app.kill)
        limit.start()
        try:
            assert "changed lamps {'name': 'desk', 'price': 25} {'name': 'desk', 'price': 20}\n" in app.stdout
        finally:
            limit.cancel()
            app.kill()


def test_stage_of_an_installed_package_fills_its_table_in_a_crawl_and_a_replay(attached, tmp_path):
    points = tomllib.loads((EXAMPLES / "own_stage/pyproject.toml").read_text())["project"]["entry-points"]
    [(group, named)] = points.items()
    (package := tmp_path / "site/flowstone_mail-1.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Name: flowstone-mail\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[{group}]\nmail = {named['mail']}\n")
    source = (EXAMPLES / "own_stage/flowstone_mail.py").read_text()
    (module := package.parent / "flowstone_mail.py").write_text(
        source.replace("    for link", "    assert page.title != 'Bad'\n    for link")
    )
    attached.env["PYTHONPATH"] = os.pathsep.join([str(package.parent), attached.env.get("PYTHONPATH", "")])
    routes = {
        "/": "<a href=mailto:a@example.org?x>Ada</a><a href=/b>b</a>",
        "/b": "<title>Bad</title><a href=mailto:b@example.org>Bo</a>",
    }
    with Site(routes) as site:
        attached.crawl(site.url(), "--no-archive", *PLAIN)
    assert attached.rows("select address, label from latest.outputs_mail") == [("a@example.org", "Ada")]
    assert attached.rows("select reason from failures") == [("the stage mail raised AssertionError()",)]
    module.write_text(source)
    attached.run("replay", "last")
    said = attached.run("query", "select label from outputs_mail order by 1", "--format", "csv").stdout
    assert said.split() == ["label", "Ada", "Bo"] and attached.rows("from failures") == []


def test_crawls_of_one_site_share_its_robots_txt(up):
    with Site({"*": "<p>A page", "/robots.txt": "User-agent: *\nDisallow: /3"}) as site:

        async def publish():
            async with AsyncClient() as client:
                return [
                    await client.publish(site.url(f"/{n}"), render="never", no_archive=True, no_sitemaps=True)
                    for n in range(6)
                ]

        sql = "select state from crawls where crawl_id in ? and finished_at is not null order by url"
        ids = asyncio.run(publish())
        states = eventually(lambda: len(found := up.rows(sql, ids)) == 6 and found)
    assert site.paths.count("/robots.txt") == 1 and "/3" not in site.paths
    assert [state for (state,) in states].count("finished") == 5
