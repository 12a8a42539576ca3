import pytest

from flowstone.content.parse import parse_page
from flowstone.render.settle import Settling
from flowstone.web.capture import needs_browser

PROSE = "<p>" + "Plenty of words to read. " * 5 + "</p>"
SCRIPT = "<script src=a.js></script>"


@pytest.mark.parametrize(
    ("mode", "html", "needed"),
    [
        ("auto", f"<title>{PROSE}</title><body><noscript>{PROSE}</noscript>Loading{SCRIPT}", True),
        ("auto", f"{PROSE}<div id=root> </div>{SCRIPT}", True),
        ("auto", f"<div id=root>{PROSE}</div>{SCRIPT}", False),
        ("auto", f"<a href=a><img src=a></a>{SCRIPT}", False),
        ("auto", "<div id=root></div><script type=application/ld+json>{}</script>", False),
        ("always", PROSE, True),
        ("never", SCRIPT, False),
    ],
)
def test_only_an_empty_shell_needs_a_browser(mode, html, needed):
    assert needs_browser(mode, parse_page(html.encode(), None, "text/html")) is needed


def test_a_slow_request_is_awaited_but_polling_is_not():
    settling = Settling(0)
    settling.began("slow", "http://a.test/data", "fetch", 0)
    for tick in range(100):
        settling.began(tick, f"http://a.test/poll?{tick}", "fetch", tick / 10)
        settling.ended(tick, tick / 10)
        if tick == 80:
            settling.ended("slow", 8)
        assert settling.is_settled(0, True, tick / 10) is (tick >= 85)
