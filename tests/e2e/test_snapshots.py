"""Replay with the site gone, new snapshots, and --continue."""

import hashlib
import json

from tests.support.garden import chain, garden
from tests.support.site import Reply, Site

QUICK = ("--no-archive", "--render", "never")


def validating(routes, sent):
    def answer(request):
        if request.path not in routes:
            return Reply(status=404)
        body = routes[request.path]
        tag = f'"{hashlib.sha256(body.encode()).hexdigest()}"'
        if request.headers.get("If-None-Match") == tag:
            return Reply(status=304, headers={"ETag": tag})
        sent.append(request.path)
        return Reply(body, headers={"ETag": tag})

    return {"*": answer}


def test_replay_gives_the_same_archive_and_new_rules_replace_the_rows(up, tmp_path):
    (tmp_path / "old.yaml").write_text("fields: {title: title}")
    (tmp_path / "new.yaml").write_text("fields: {heading: h1}")
    with Site(host="127.0.0.2") as elsewhere, Site(garden(elsewhere)) as site:
        flags = ("--render", "never", "--rules", tmp_path / "old.yaml")
        crawl_id = up.crawl(site.url(), "-o", tmp_path / "first.zim", *flags)["crawl_id"]
    taught = up.rows("select count(*) from observations where crawl_id = ?", crawl_id)

    up.run("replay", crawl_id, "--rules", tmp_path / "new.yaml", "-o", tmp_path / "again.zim")

    assert (tmp_path / "again.zim").read_bytes() == (tmp_path / "first.zim").read_bytes()
    shown = up.rows("select rule, derivation, data from records where crawl_id = ?", crawl_id)
    assert {rule for rule, _, _ in shown} == {"new"}
    headings = sorted(json.loads(data)["heading"] for *_, data in shown)
    assert headings == ["Compost", "Fern", "Moss", "The garden"]
    assert up.rows("select count(*) from records_new where crawl_id = ?", crawl_id) == [(4,)]
    assert up.rows("select count(*) from observations where crawl_id = ?", crawl_id) == taught
    events = map(json.loads, up.run("tail", "records").stdout.splitlines())
    assert sum(event.get("derivation") == shown[0][1] for event in events) == 4


def test_new_snapshot_downloads_only_what_changed_and_tells_what_is_gone(up):
    routes = {"/": "<a href=/a></a><a href=/b></a><a href=/c></a><link rel=stylesheet href=/s.css>"}
    routes |= {"/a": "<a href=/deep>A</a>", "/b": "B", "/c": "C", "/deep": "D", "/s.css": "a{color:red}"}
    sent = []
    with Site(validating(routes, sent)) as site:
        first = up.crawl(site.url(), "-o", "snap.zim")
        sent.clear()
        same = up.crawl(site.url(), "-o", "snap.zim")
        assert (sent, same["pages"], same["assets"]) == ([], 5, 1)
        routes["/a"] = "A, with no link"
        del routes["/b"]
        third = up.crawl(site.url(), *QUICK[:1])
    assert sent == ["/a"]
    counts = dict(up.rows("select crawl_id, count(*) from pages group by all"))
    assert [counts[each["crawl_id"]] for each in (first, same, third)] == [5, 5, 3]
    events = map(json.loads, up.run("tail", "pages").stdout.splitlines())
    gone = {e["url"] for e in events if e["type"] == "removal" and e["url"].startswith(site.url())}
    assert gone == {site.url("/b"), site.url("/deep")}


def test_continue_retries_failures_and_takes_a_higher_budget_without_asking_twice(up):
    with Site(chain(12) | {"/1": Reply(status=500)}) as site:
        first = up.crawl(site.url(), "--max-pages", 4, "--retries", 0, *QUICK, status=3)
        site.routes["/1"] = "<title>Back</title>"
        more = up.crawl(site.url(), "--continue", "-o", "more.zim")
    assert (more["crawl_id"], more["pages"], more["failures"]) == (first["crawl_id"], 12, 0)
    assert site.paths.count("/") == site.paths.count("/2") == 1
    sql = "select count(*), any_value(state) from pages join crawls using (crawl_id) where crawl_id = ?"
    assert up.rows(sql, more["crawl_id"]) == [(12, "finished")]
    assert (up.folder / "more.zim").exists()
