import csv
import io
import json

import pytest
from pyarrow import parquet
from tests.materialize.samples import make

from flowstone.events.errors import FlowstoneError, InputError
from flowstone.events.facts import Page
from flowstone.materialize.results import write_result
from flowstone.materialize.writer import TableWriter


def result(storage, sql, format):
    out = io.BytesIO()
    write_result(storage, sql, format, out)
    return out.getvalue()


def test_json_gives_each_type_its_natural_form(storage):
    cases = {
        """'{"a":\n[1, NaN]}'::json""": {"a": [1, None]},
        """[{'k': '[1]'::json, 't': '[1]'}, null]""": [{"k": [1], "t": "[1]"}, None],
        "map {true: '2'::json}": {"true": 2},
        "timestamp '2026-01-02 03:04:05.5'": "2026-01-02T03:04:05.500000Z",
        "timestamptz '2026-01-02 03:04:05+01'": "2026-01-02T02:04:05Z",
        "date '2026-01-02'": "2026-01-02",
        "interval 90 seconds": "PT90S",
        "'nan'::double": None,
        "['inf'::double]": [None],
        "1.50": 1.5,
        f"{2**100}": 2**100,
        "'hi'::blob": "aGk=",
        "chr(155) || 'é'": "\x9bé",
    }
    sql = "select " + ", ".join(f"{value} as c{index}" for index, value in enumerate(cases))
    [row] = json.loads(result(storage, sql, "json"))
    assert list(row.values()) == list(cases.values())
    [line] = result(storage, sql, "jsonl").decode().splitlines()
    assert json.loads(line) == row
    assert "\x9b" not in line


@pytest.mark.parametrize(
    ("format", "expected"), [("json", "[]\n"), ("jsonl", ""), ("csv", "url\r\n"), ("table", "url\n---\n")]
)
def test_a_result_with_no_rows_is_well_formed(storage, format, expected):
    assert result(storage, "select url from PAGES", format).decode() == expected


def test_columns_of_one_name_are_all_kept(storage):
    rows = json.loads(result(storage, "select 1 a, 2 a, 3 a_1", "json"))
    assert rows == [{"a": 1, "a_2": 2, "a_1": 3}]


def test_csv_text_is_never_a_formula(storage):
    formulas, harmless = ["=1+1", "+1", "-1+1", "@a", "\t=1", "\r=1", " =1"], ['a,"b"\nc', "é"]
    titles = formulas + harmless
    TableWriter(storage).write([make(Page, str(i), title=title) for i, title in enumerate(titles)])
    text = result(storage, 'select title as "=h", -1 n from pages order by url', "csv").decode()
    cells = [f"'{title}" for title in formulas] + harmless
    assert list(csv.reader(io.StringIO(text, newline=""))) == [["'=h", "n"], *([c, "-1"] for c in cells)]


def test_a_table_is_aligned_and_shows_controls_and_markup_as_text(storage):
    sql = "from (values (chr(27) || '[red]' || chr(10), 5), ('日本', 100), (null, null)) v(title, n)"
    assert result(storage, sql, "table").decode().splitlines() == [
        "title           n",
        "-----------  ----",
        "\\x1b[red]\\n     5",
        "日本          100",
        "NULL         NULL",
    ]


def test_parquet_keeps_every_row_and_json_as_json(storage):
    content = result(storage, "select range n, n, '{}'::json j from range(70000)", "parquet")
    file = parquet.ParquetFile(io.BytesIO(content))
    assert file.read().column("n_1").to_pylist() == list(range(70000))
    assert file.schema.column(2).logical_type.type == "JSON"


@pytest.mark.parametrize(
    ("sql", "format", "message"),
    [
        ("selec 1", "json", "syntax error"),
        ("-- nothing", "json", "empty"),
        ("from page", "json", "The tables are crawls, pages"),
        ("select titel from pages", "json", '"title"'),
        ("select (chr(27) || 'c')::int", "json", r"\\x1bc"),
        ("select if(range = 3000000, error('late'), 1) from range(3000001)", "parquet", "late"),
    ],
)
def test_bad_sql_is_an_input_error_that_names_the_cause(storage, sql, format, message):
    with pytest.raises(InputError, match=message):
        result(storage, sql, format)


def test_a_corrupt_part_is_not_blamed_on_the_query(storage):
    storage.write("tables/v1/page/crawl-c.0/g0-0.parquet", b"not Parquet")
    with pytest.raises(FlowstoneError, match=r"g0-0\.parquet") as caught:
        result(storage, "from pages", "json")
    assert not isinstance(caught.value, InputError)
