"""A home that the first release wrote opens whole."""

import json
import shutil

from libzim.reader import Archive
from tests.support.site import Reply, Site
from tests.upgrade.version_1 import ADDRESS, FLAGS, HOME, RULE, routes

from flowstone.zim.reader import Reader


def ask(flowstone, sql):
    return [tuple(row.values()) for row in json.loads(flowstone.run("query", sql, "--format", "json").stdout)]


def entries(path):
    with Reader(path) as reader:
        return {each.path: reader.blob(each).read() for each in reader if each.media_type == "text/html"}


def test_home_is_queried_rebuilt_replayed_resumed_and_crawled_again(cold):
    shutil.unpack_archive(HOME, cold.folder)
    (cold.folder / "seeds.yaml").write_text(RULE)
    prices = "select name, price from records_seeds order by crawl_id, name"
    stored = [("Basil", 2.5), ("Cress", 0.5), ("Dill", 1.25)]
    assert ask(cold, prices) == stored
    [(shop, _), (diary, _)] = ask(cold, "select crawl_id, state from crawls order by started_at")
    [old] = cold.home.glob("archives/*.zim")
    assert len(entries(old)) == 3 and Archive(old).check()

    cold.run("up")
    shutil.rmtree(cold.home / "tables")
    cold.run("rebuild")
    assert ask(cold, prices) == stored
    assert ask(cold, "select state from crawls order by started_at") == [("finished",), ("paused",)]
    assert ask(cold, "select count(*) from memories")[0][0] > 0

    cold.run("replay", shop, "-o", "again.zim")
    assert entries(cold.folder / "again.zim").keys() == entries(old).keys()

    with Site(routes(basil=3) | {"/shop/sale": Reply(status=404)}, **ADDRESS) as site:
        resumed = cold.crawl(site.url("/diary/"), *FLAGS, "-o", "diary.zim")
        assert (resumed["crawl_id"], resumed["pages"], site.paths.count("/diary/")) == (diary, 3, 0)
        assert cold.crawl(site.url("/shop/"), *FLAGS, "--rules", "seeds.yaml")["verdict"] == "good"
    assert ask(cold, prices) == [*stored, ("Basil", 3), ("Dill", 1.25)]
    assert ask(cold, "select url, previous from removals") == [(site.url("/shop/sale"), shop)]
