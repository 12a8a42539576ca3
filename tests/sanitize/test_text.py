import pytest
from tests.sanitize.cleaning import pack, packed, values

LATE = f"<!--{'x' * 1005}-->"


@pytest.mark.parametrize(
    ("head", "header", "codec", "text"),
    [
        ("<meta charset=iso-8859-1>", None, "cp1252", "café €"),
        ("", "latin1", "cp1252", "café"),
        ("<meta charset=utf-8>", '"koi8-r"', "koi8-r", "привет"),
        ("<meta http-equiv=Content-Type content='text/html; charset=gb2312'>", None, "gbk", "中文镕"),
        ("<meta charset=shift_jis>", "invented", "cp932", "日本語"),
        ("<meta charset=invented>", "é", "utf-8", "café"),
        (f"{LATE}<meta charset=gbk>", None, "gbk", "中文"),
        (f"{LATE * 3}<meta charset=gbk>", None, "gbk", "中文"),
        ("<meta charset=utf-16>", None, "utf-8", "café"),
        ("", "latin1", "utf-16", "中文"),
        ("", "latin1", "utf-8-sig", "中文"),
        ("", None, "cp1252", "café au lait"),
    ],
    ids=lambda value: ascii(value)[-24:],
)
def test_any_encoding_becomes_utf8_with_one_early_declaration(head, header, codec, text):
    output, _ = pack(f"{head}<p>{text}</p>".encode(codec), charset=header)
    assert f"<p>{text}</p>" in output
    assert output.count("charset") == 1 and '<head><meta charset="utf-8">' in output


@pytest.mark.parametrize(("head", "header"), [(b"<meta charset=utf-8>", None), (b"", "utf-8")])
def test_a_cut_off_character_costs_one_replacement(head, header):
    body = head + "<p>é —".encode()[:-1] + " ü".encode()
    assert packed(body, charset=header).select_one("p").text == "é \ufffd ü"


def test_xhtml_keeps_its_title_style_and_text():
    body = (
        '<?xml version="1.0" encoding="ISO-8859-1"?><html xmlns="http://www.w3.org/1999/xhtml"><head>'
        '<script src="a.js"/><title>Café</title><style><![CDATA[p>a{top:0}]]></style></head>'
        '<body><a id="x"/><p>a&nbsp;b<img src="a.png"/></p></body></html>'
    )
    page = packed(body.encode("latin-1"), "application/xhtml+xml")
    assert [page.select_one(each).text for each in ("title", "style", "body > p")] == [
        "Café",
        "p>a{top:0}",
        "a\xa0b",
    ]
    assert values(page, "img", "src") == ["/saved/dir/a.png"]
