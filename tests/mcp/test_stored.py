import json

import pytest
from tests.materialize.samples import SEED, make, one_of_each

from flowstone.events.derived import Digest, Removal
from flowstone.events.errors import InputError
from flowstone.events.facts import CrawlDeleted, CrawlStarted
from flowstone.materialize.tables import TABLES
from flowstone.materialize.writer import TableWriter
from flowstone.mcp import sql
from flowstone.storage.files import Storage
from flowstone.viewer.index import Index

TEXTS = {
    "herons": "Herons wade. A heron waits for [fish](https://example.org/zebra). Herons nest in trees.",
    "birds": "Many birds live here. " * 200 + "One grey heron stands by the café.",
    "ja": "東京都の天気は晴れです。",
    "zh": "京剧是中国的传统艺术，东方的歌剧。",
    "hi": "यह हिन्दी भाषा है",
    "code": "Call read_parquet(path) in C++.",
}


@pytest.fixture
def storage(local_settings):
    return Storage(local_settings.storage)


def crawl(storage, name, at, texts, *more):
    digests = [
        make(Digest, key, name, markdown=text, content_sha256=text[:64]) for key, text in texts.items()
    ]
    TableWriter(storage).write([make(CrawlStarted, "", name, at=at), *digests, *more])


def found(tools, query, **arguments):
    lines = tools("search", query=query, **arguments).splitlines()
    hits = [json.loads(line) for line in lines if line.startswith("{")]
    return {hit["url"].removeprefix(SEED): hit["snippet"] for hit in hits}


def test_search_ranks_and_marks_words_in_any_script(tools, storage):
    assert "no digests" in tools.error("search", query="heron")
    crawl(storage, "a", 1, TEXTS)
    for query, keys, marked in [
        ("heron", ["herons", "birds"], "«Herons» wade"),
        ("CAFE", ["birds"], "«café»"),
        ('"grey heron"', ["birds"], "«grey heron»"),
        ("東京の天気", ["ja"], "«東京»都«の天気»は"),
        ("传统", ["zh"], "的«传统»艺术"),
        ("हिन्दी", ["hi"], "«हिन्दी»"),
        ("read_parquet", ["code"], "«read_parquet»"),
        ('title: NEAR(path* AND ^ -"\0', ["code"], "«path»"),
    ]:
        hits = found(tools, query)
        assert list(hits) == keys and marked in hits[keys[0]], query
    assert found(tools, "zebra") == {}
    assert "1 to 64 words" in tools.error("search", query='"* ()')


def test_search_follows_snapshots_and_indexes_each_text_once(tools, storage, monkeypatch):
    added, add = [], Index.add
    monkeypatch.setattr(Index, "add", lambda *given: added.append(given[2]) or add(*given))
    crawl(storage, "z", 1, {"same": "tide", "changed": "low tide", "gone": "red tide"})
    assert len(found(tools, "tide")) == 3
    crawl(storage, "a", 2, {"same": "tide", "changed": "high tide"}, make(Removal, "gone", "a"))
    assert found(tools, "tide") == {"same": "«tide»", "changed": "high «tide»"}
    assert sorted(added) == ["high tide", "low tide", "red tide", "tide"]
    assert found(tools, "low", crawl_id="z") == {"changed": "«low» tide"}
    assert tools("read", url=SEED + "changed") == "high tide"
    assert tools("read", url=SEED + "changed", crawl_id="z") == "low tide"
    TableWriter(storage).write([CrawlDeleted(id="d", crawl_id="a", at=3)])
    assert list(found(tools, "low high")) == ["changed"] and found(tools, "high") == {}


def test_sql_reads_every_table(tmp_path):
    TableWriter(Storage(str(tmp_path))).write(one_of_each())

    def ask(query):
        return [json.loads(row) for row in sql.rows(str(tmp_path), query)]

    assert {table.name for table in TABLES} <= {row["name"] for row in ask("show tables")}
    assert ask("describe links")[0]["column_name"] == "crawl_id"
    assert ask("select data, price from records, records_shop_1; -- both") == [
        {"data": {"price": 2.5, "tags": ["a"]}, "price": 2.5}
    ]
    assert ask("select target[-1] as t from links order by t desc") == [{"t": "b"}, {"t": "a"}]


@pytest.mark.parametrize(
    "query",
    [
        "from read_text('{0}/sessions/a.json')",
        "from read_csv('{0}/tables/v1/../../sessions/a.json')",
        "from '{0}/sessions/a.json'",
        "from glob('{0}/*')",
        "from query('from read_blob(''{0}/sessions/a.json'')')",
        "copy (select 1) to '{0}/tables/v1/a.csv'",
        "explain analyze copy (select 1) to '{0}/a.csv'",
        "attach '{0}/a.duckdb'",
        "pragma import_database('{0}')",
        "install '{0}/a.duckdb_extension'",
        "set enable_external_access = true",
        "create table t as select 1",
        "select 1; select 2",
        "",
    ],
)
def test_sql_reaches_no_other_file_and_changes_nothing(tmp_path, query):
    Storage(str(tmp_path)).write("sessions/a.json", b'{"cookie": "secret"}')
    before = list(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=r"read-only|no other file"):
        list(sql.rows(str(tmp_path), query.format(tmp_path)))
    assert list(tmp_path.rglob("*")) == before


def test_sql_is_bounded_in_rows_time_and_memory(tools, monkeypatch):
    *rows, note = tools.whole(tools("sql", query="from range(1000000000) t(n)")).splitlines()
    assert rows == [f'{{"n":{n}}}' for n in range(sql.MAX_ROWS)] and "OFFSET" in note
    endless = "select sum(hash(n)) from range(1000000000000000) t(n)"
    with monkeypatch.context() as patch:
        patch.setattr(sql, "SECONDS", 0.1)
        assert "takes over 0.1 s" in tools.error("sql", query=endless)
    monkeypatch.setattr(sql, "MAX_MEMORY", 20 << 20)
    assert "needs over 20 MiB" in tools.error("sql", query=endless)
