import pytest

from flowstone.content.blank import blankness
from flowstone.content.parse import parse_markup

PROSE = "The tide comes in twice a day. " * 12


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("", "empty"),
        ("<title>Shop</title><div id=root></div><script>start()</script>", "empty"),
        ("<body><noscript>You need to enable JavaScript.</noscript><div id=root></div>", "empty"),
        ("<head><noscript><img width=1 height=1 src=pixel></noscript></head>", "empty"),
        ("<div class=page-spinner><img src=wait.gif></div>", "empty"),
        ("<svg><symbol id=a><path d='M0 0'/></symbol></svg><p hidden>Something went wrong</p>", "empty"),
        ("<app-root>Loading the shop...</app-root>", "stuck"),
        ("<p>Please enable JavaScript.</p>", "stuck"),
        (f"<header><img src=logo.png></header><div id=app></div><footer>{PROSE}</footer>", "bare"),
        ("<h1>Orders</h1><p>Loading…</p>", "bare"),
        ("<p>Hi", None),
        ("<h1>Loading data</h1>", None),
        ("<nav><a href=a>Index</a></nav>", None),
        (f"<p>{PROSE}</p><div id=app></div>", None),
        (f"<noscript>{PROSE}</noscript><div id=app></div>", None),
        (f"<div style='display: none'>{PROSE}</div>", None),
        ("<body class=loading><img src=a.png>", None),
        ("<svg><circle r=9 /></svg>", None),
        ("<canvas></canvas>", None),
        ("<frameset><frame src=a></frameset>", None),
        ("<input name=q>", None),
        ("<style>body { background: url(a.png) }</style>", None),
        ("<x-a><template shadowrootmode=open>Hi</template></x-a>", None),
        ("<meta http-equiv=refresh content='0; url=b'>", None),
    ],
)
def test_blankness(markup, expected):
    assert blankness(parse_markup(markup)) == expected
