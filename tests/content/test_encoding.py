import pytest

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
