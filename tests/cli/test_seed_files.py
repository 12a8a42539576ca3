import pytest
import typer
from typer.testing import CliRunner

from flowstone.cli.crawls import takes_seed
from flowstone.events.errors import InputError
from flowstone.urls.identity import seed_url

A, B = "https://a.test/a", "https://b.test/b"
ODD = [
    "https://a.test/@52.5,13.4,9z",
    "https://a.test/x;v=1?ids=1,2#/r,s",
    "https://a.test/?u=a,https://b.test/",
]


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWSTONE_HOME", str(tmp_path / "home"))

    def read(text, encoding="utf-8", name=tmp_path / "seeds.csv"):
        seeds, app = [], typer.Typer()
        app.command()(takes_seed(lambda seed: seeds.append(seed)))
        (tmp_path / "seeds.csv").write_bytes(data := text.encode(encoding))
        CliRunner().invoke(app, ["--seeds", str(name)], input=data, catch_exceptions=False)
        return [seed_url(url) for url in seeds[0].all_urls]

    return read


@pytest.mark.parametrize(
    "text",
    [
        f"url\n{A}\n{B}\n",
        f"Adresse der Seite\r\n{A}\r\n\r\n{B}",
        f"url,name\n{A},shop\n{B},blog\n",
        f"{A},Shop\n{B},Blog\n",
        f"{A}, the shop\n{B}, the blog\n",
        f"{A},\n{B},\n",
        f'sep=;\nOur shops;;\n;;\nName;Web site;Price\n"Shop; old";{A};1,5\nBlog;{B};2\n',
        f"1\t{A}\tShop, old\n2\t{B}\n",
        f'"{A}","two\nlines"\n"{B}",""\n',
        f"#,logo,URL\n1,{B}.png,{A}\n2,{A}.png,{B}\n",
        f"# shops\n{A}  # the shop, old\n'{B}'\t# blog\n",
        "domain,rank\na.test/a,1\nb.test/b,2\n",
    ],
)
def test_the_url_column_is_read(read, text):
    assert read(text) == [A, B]


@pytest.mark.parametrize("form", ["{}", '"{}",Shop', "{}\tShop", "{} # note"])
def test_a_url_keeps_its_commas_semicolons_and_route(read, form):
    assert read("\n".join(map(form.format, ODD))) == ODD


@pytest.mark.parametrize("end", [",_Texas", ",Page.html", ";v=1"])
def test_a_separator_in_every_url_makes_no_column(read, end):
    assert read(f"{A}{end}\n{B}{end}") == [A + end, B + end]


def test_a_lone_heading_says_that_there_is_one_column(read):
    assert read(f"url\n{A},Shop\n{B},Blog") == [f"{A},Shop", f"{B},Blog"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_or_standard_input_may_have_a_byte_order_mark(read, encoding):
    text = f"url\tname\r\n{A}\tCafé\r\n"
    assert read(text, encoding) == read(text, encoding, "-") == [A]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{A},1\n{B},2\n", ":1: ',' may start another column"),
        (f"url,name\n{A},b,Shop\n", ":2: ',' may be part of the URL"),
        (f"{A},{B}\n{B},{A}\n", "columns 1 and 2 hold URLs"),
        (f"{A} Shop\n", ":1: .* holds a space"),
        (f"{A}\nTotal\n", ":2: 'Total' is not a URL"),
        (f"htps://a.test/\n{B}\n", ":1: .* only http and https"),
        (f'url,name\n{A},"Shop\n{B},Blog\n', "quote in line 2 is not closed"),
        ("url,name\n", "holds no URL"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)
