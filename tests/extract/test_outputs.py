import contextlib
import csv
import json
import sqlite3

import pyarrow.parquet as pq
import pytest

from flowstone.events.errors import FlowstoneError, InputError
from flowstone.extract.outputs import Target, output_for, parquet

ROWS = [
    {"sku": "007", "price": 5, "tags": [], "sizes": None, "_rule": "shop"},
    {"sku": "é\n", "price": -7.5, "tags": ["a"], "sizes": [{"cm": 3}], "_rule": "shop", "_healed": ["sku"]},
]


def write(rows, path, **known):
    output_for(None, path)(iter(rows), Target(path, **known))
    return path


def select(path, sql):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


@pytest.mark.parametrize("rows", [ROWS, []])
def test_json_reads_back_as_the_rows(tmp_path, rows):
    assert json.loads(write(rows, tmp_path / "a.JSON").read_bytes()) == rows
    assert list(map(json.loads, write(rows, tmp_path / "a.ndjson").read_bytes().splitlines())) == rows


def test_csv_has_late_columns_and_no_formula(tmp_path):
    rows = [{"=a": "=1+1", "n": -2}, {"=a": "x,\n", "late": ["@"]}]
    with write(rows, tmp_path / "a.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["'=a", "n", "late"], ["'=1+1", "-2", ""], ["x,\n", "", '["@"]']]


def test_parquet_finds_types_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH", 1)
    odd = [{"mixed": 1, "huge": 2**70, "wide": 2**60 + 1, "bare": {}}, {"mixed": "n/a", "wide": 0.5}]
    assert pq.read_table(write(ROWS, tmp_path / "a.parquet")).to_pylist() == [
        {"_healed": None} | row for row in ROWS
    ]
    assert pq.read_table(write(odd, tmp_path / "a.parquet")).to_pydict() == {
        "mixed": ["1", "n/a"],
        "huge": [str(2**70), None],
        "wide": [str(2**60 + 1), "0.5"],
        "bare": ["{}", None],
    }
    assert pq.read_table(write([], tmp_path / "a.parquet", columns=["sku"])).column_names == ["sku"]


def test_sqlite_updates_by_key_and_adds_columns(tmp_path):
    path, keys = tmp_path / "a.db", {"shop": ["sku"]}
    write(ROWS, path, keys=keys)
    later = [{"sku": "é\n", "price": 6, "stock": 2}, {"sku": None, "price": 1}, {"sku": None, "price": 2}]
    write([row | {"_rule": "shop"} for row in later], path, keys=keys)
    assert select(path, "select sku, price, stock, tags, _healed from shop order by rowid") == [
        ("007", 5, None, "[]", None),
        ("é\n", 6, 2, '["a"]', None),
        (None, 1, None, None, None),
        (None, 2, None, None, None),
    ]


def test_sqlite_takes_any_name_as_a_name(tmp_path):
    name = 'a"); drop table shop; --?'
    path = write([*ROWS, {name: name, "_rule": name}], tmp_path / "a.db", keys={name: [name]})
    assert select(path, "select name from sqlite_master where type = 'table'") == [("shop",), (name,)]
    with pytest.raises(InputError, match="'sku' and 'SKU'"):
        write([ROWS[0], {"sku": 1, "SKU": 2, "_rule": "shop"}], path)
    assert select(path, "select count(*) from shop") == [(2,)]


@pytest.mark.parametrize("extension", ["json", "jsonl", "csv", "sqlite", "parquet"])
def test_a_failed_run_changes_no_file(tmp_path, extension):
    def failing():
        yield ROWS[0]
        raise FlowstoneError("lost")

    path = write(ROWS, tmp_path / f"a.{extension}")
    before = path.read_bytes()
    for target in (path, path.with_stem("new")):
        with pytest.raises(FlowstoneError, match="lost"):
            write(failing(), target)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])
    with pytest.raises(InputError, match="Cannot write"):
        write(failing(), tmp_path / "absent" / path.name)


def test_an_installed_package_adds_an_output(tmp_path, monkeypatch):
    (info := tmp_path / "skus-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: skus\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[flowstone.outputs]\nskus = sku_list:write\nbad = sku_list:no\n")
    (tmp_path / "sku_list.py").write_text(
        "def write(rows, target):\n"
        "    with target.open() as out:\n"
        "        out.writelines(row['sku'].encode() for row in rows)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert write(ROWS, tmp_path / "a.skus").read_text() == "007é\n"
    with pytest.raises(FlowstoneError, match=r"'bad' .* does not load"):
        output_for("bad")
    with pytest.raises(InputError, match="parquet, skus, sqlite"):
        output_for(None, tmp_path / "a.xlsx")
