import pytest
from tests.support.site import Reply

from flowstone.web.robots import Robots


@pytest.mark.parametrize(
    ("group", "user_agent", "applies"),
    [
        ("User-agent: MyBot/1.0", "MyBot", True),
        ("User-agent: mybot*", "MyBot/2.1 (+https://a.test/)", True),
        ("User-agent: MyBot (+https://a.test/)", "Mozilla/5.0 (compatible; MyBot/2)", True),
        ("User-agent: MyBot2", "MyBot", True),
        ("User-agent: MJ12bot/1.4", "MJ12bot", True),
        ("useragent MyBot", "MyBot", True),
        ("User-agent: Flowstone/0.1", None, True),
        ("User-agent: * # all", "MyBot", True),
        ("User-agent: MyBot\nNoindex: /b\nUser-agent: Other", "MyBot", True),
        ("User-agent: MyBot\nDisallow: /b\n\nUser-agent: MyBot/1.0", "MyBot", True),
        ("User-agent: MyBot\nDisallow:\nUser-agent: *", "MyBot", False),
        ("User-agent: MyBot-Images", "MyBot", False),
        ("User-agent: My", "MyBot", False),
        ("User-agent: Mozilla/4.0 (compatible; Pest)", "Mozilla/5.0 (compatible; MyBot/2)", False),
    ],
)
def test_a_group_applies_by_its_product_token(group, user_agent, applies):
    assert Robots(f"{group}\nDisallow: /a\n", user_agent).allows("http://a.test/a") is not applies


@pytest.mark.parametrize("media_type", ["text/plain; charset=windows-1251", "text/plain"])
def test_a_robots_file_in_a_legacy_encoding_is_obeyed_and_does_not_swell(get, media_type):
    chatter = "# Закрытые разделы нашего сайта\n<p>Страница не найдена, вернитесь на главную\n" * 6000
    body = f"{chatter}User-agent: *\nDisallow: /каталог\nDisallow: /*?q=чай\n".encode("cp1251")
    text = get(Reply(body, media_type=media_type), "robots").text
    assert len(text.encode()) < 200
    paths = {
        "/%D0%BA%D0%B0%D1%82%D0%B0%D0%BB%D0%BE%D0%B3/1": False,
        "/%EA%E0%F2%E0%EB%EE%E3/1": False,
        "/find?q=%F7%E0%E9": False,
        "/find?q=%F1%EE%EA": True,
    }
    assert {path: Robots(text, None).allows(f"http://a.test{path}") for path in paths} == paths


def test_a_robots_file_in_utf16_is_obeyed(get):
    text = get("User-agent: *\r\nDisallow: /a".encode("utf-16"), "robots").text
    assert not Robots(text, None).allows("http://a.test/a")
