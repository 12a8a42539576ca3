import pytest

from flowstone.content.encoding import decode
from flowstone.content.parse import parse_page


@pytest.mark.parametrize("text", ["café", "Grüße aus Köln", "Привет, мир", "日本語のページ"])
@pytest.mark.parametrize("damage", [b"<p>it\x92s", "<p>日".encode()[:-1]], ids=["stray", "cut"])
def test_undeclared_utf8_survives_a_bad_byte(text, damage):
    assert parse_page(f"<h1>{text}</h1>".encode() + damage, None).select_one("h1").text == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Un café très fort, s'il vous plaît", "cp1252"),
        ("Это страница о погоде в нашем городе", "cp1251"),
        ("これは日本語で書かれたページです", "euc-jp"),
        ("这是一个关于天气的中文网页，欢迎访问", "gbk"),
    ],
)
def test_an_undeclared_legacy_encoding_is_not_taken_for_damaged_utf8(text, encoding):
    assert parse_page(f"<h1>{text}</h1>".encode(encoding), None).select_one("h1").text == text


@pytest.mark.parametrize(
    ("start", "encoding", "charset", "media_type"),
    [
        ("\ufeff<meta charset=koi8-r>", "utf-8", "koi8-r", "text/html"),
        ("\ufeff", "utf-16-be", "utf-8", "text/css"),
        ("\ufeff", "utf-16-le", None, ""),
        ("<meta charset=koi8-r>", "cp866", '"IBM866"', "text/html"),
        ("<meta charset=koi8-r>", "koi8-r", "nonsense", "text/html"),
        (f"<!--<meta charset=gbk>{' ' * 2000}--><META CHARSET=koi8-r>", "koi8-r", None, "text/html"),
        ("<meta charset=koi8-r>", "koi8-r", None, ""),
        ("<meta charset=iso-2022-jp>", "iso-2022-jp", None, ""),
        ("print('<meta charset=koi8-r>')", "utf-8", None, "text/plain"),
        ("<?xml version='1.0' encoding='cp866'?>", "cp866", None, "image/svg+xml"),
        ("<?xml version='1.0' encoding='utf-16'?>", "utf-8", None, "text/xml"),
        ('@charset "koi8-r";', "koi8-r", None, "text/css"),
        ("Это страница о погоде в нашем городе", "cp1251", None, "application/json"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_the_mark_outranks_the_header_and_that_the_body(start, encoding, charset, media_type):
    text = f"{start} Ёж"
    assert decode(text.encode(encoding), charset, media_type) == text.removeprefix("\ufeff")
