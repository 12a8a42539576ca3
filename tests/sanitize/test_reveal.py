import pytest
from tests.sanitize.cleaning import pack, packed


def is_opened(markup):
    panel = packed(markup).select_one("#it")
    return "display:revert" in (panel.attr("style") or "") and "hidden" not in panel.attrs


@pytest.mark.parametrize(
    "markup",
    [
        "<div role=tabpanel id=it hidden>a</div>",
        "<div class='tab-pane fade' id=it>a</div>",
        "<button aria-expanded=false aria-controls=it>q</button><div id=it>a</div>",
        "<div class=faq><b>q</b><p id=it style='DISPLAY : none'>a</p></div>",
        "<dl><dt>q<dd id=it hidden>a<dt>q<dd hidden>b</dl>",
    ],
)
def test_a_shut_panel_is_opened(markup):
    assert is_opened(markup)


@pytest.mark.parametrize(
    "markup",
    [
        "<div class='tab-pane active' id=it>a</div>",
        "<div class='collapse navbar-collapse' id=it>a</div>",
        "<nav><button aria-expanded=false aria-controls=it>q</button><ul id=it hidden><li>a</ul></nav>",
        "<button aria-expanded=false aria-controls=it>q</button><div id=it role=dialog hidden>a</div>",
        "<button aria-label=Menu aria-expanded=false aria-controls=it></button><div id=it hidden>a</div>",
        "<button>Send</button><p id=it hidden>Thank you</p>",
    ],
)
def test_menus_modals_and_messages_are_left_alone(markup):
    assert not is_opened(markup)


@pytest.mark.parametrize(
    ("markup", "goes"),
    [
        ("<div id=onetrust-consent-sdk>WORDS</div>", True),
        ("<div class=cookie-banner>WORDS on cookies <button>Accept all</button></div>", True),
        ("<div role=dialog>WORDS zu Cookies <a href=#>Akzeptieren</a></div>", True),
        ("<div class=cookie-recipe>WORDS on cookies <button>OK</button></div>", False),
        ("<section id=cookie-consent>WORDS on how cookie consent works</section>", False),
    ],
)
def test_a_consent_wall_goes_with_its_lock_but_prose_about_cookies_stays(markup, goes):
    text, _ = pack(f"<body class='a no-scroll' style='overflow:hidden'><div class=backdrop></div>{markup}")
    assert [each not in text for each in ("WORDS", "no-scroll", ":hidden", "backdrop")] == [goes] * 4
