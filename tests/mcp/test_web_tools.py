import json

import pytest
from tests.support import documents
from tests.support.site import Reply, Site

from flowstone.fetch import visitor
from flowstone.mcp.text_tools import MAX_ANSWER
from flowstone.storage.sessions import Session, SessionStore
from flowstone.web import guard

STORY = "The tide came in over the flats, and the herons left for the marsh. " * 8
PAGE = f"""<title>Tides</title><nav><a href=/home>Home</a></nav>
<main><h1>Tides</h1><p>{STORY}<a href=more>More</a></p>
<div class=book><h3>Dune</h3><i>9.50</i></div><div class=book><h3>Émile</h3><i>4</i></div></main>"""
RULE = {"item": ".book", "fields": {"title": {"selector": "h3"}, "price": {"selector": "i", "type": "float"}}}
LONG = "".join(f"line {number} 日本語\n" for number in range(4000)) + "x" * 30_000


@pytest.fixture(scope="module")
def site():
    routes = {"/": PAGE, "/long.txt": LONG, "/a.png": b"\x89PNG\r\n\x1a\n\0\0", "/a.json": '{"a": 1}'}
    with Site(routes) as site:
        yield site


def test_get_gives_the_part_and_the_format_asked_for(tools, site):
    for arguments, shown, left_out in [
        ({}, f"[More]({site.url('/more')})", "Home"),
        ({"main_content_only": False}, f"[Home]({site.url('/home')})", "<"),
        ({"format": "text"}, "herons", "]("),
        ({"format": "html"}, "<h3>Dune</h3>", "<nav>"),
        ({"format": "html", "main_content_only": False}, PAGE, "[Home]"),
        ({"css_selector": ".book, h3", "format": "text"}, "Émile", "herons"),
        ({"css_selector": "title"}, "Tides", "herons"),
        ({"css_selector": "nav", "format": "html"}, '<nav><a href="/home">Home</a></nav>', "herons"),
    ]:
        answer = tools("get", url=site.url(), **arguments)
        assert shown in answer and left_out not in answer and answer.count("Émile") <= 1, arguments
    assert tools("get", url=site.url("/a.json")) == '{"a": 1}'


def test_bad_input_is_a_tool_error_that_names_the_cause(tools, site):
    for name, arguments, cause in [
        ("get", {"url": site.url("/gone")}, "404"),
        ("get", {"url": site.url("/a.png")}, "is not text"),
        ("get", {"url": site.url(), "css_selector": "p["}, "not a CSS selector"),
        ("get", {"url": site.url(), "css_selector": "video"}, "Nothing on"),
        ("get", {"url": site.url(), "tier": "fast"}, "'stealth'"),
        ("get", {"url": f"file://{__file__}"}, "only http and https"),
        ("get", {"url": __file__}, "is not a URL"),
        ("bulk_get", {"urls": [site.url("/gone")]}, "404"),
        ("extract", {"url": site.url(), "rule": "fields: {a: {selecter: b}}"}, 'Did you mean "selector"'),
        ("extract", {"url": site.url("/a.png"), "rule": RULE}, "Rules read HTML and JSON"),
        ("crawl", {"url": f"file://{__file__}"}, "only http and https"),
        ("crawl", {"url": site.url(), "rules": [{"item": "p"}]}, 'needs "fields"'),
        ("status", {"crawl_id": "none"}, "no crawl 'none'"),
        ("retrieve", {"ref": "../sessions"}, "not a ref"),
        ("retrieve", {"ref": "0" * 16, "lines": "a-b"}, "not a range"),
    ]:
        assert cause in tools.error(name, **arguments)


def test_bulk_get_answers_in_order_and_shares_the_room(tools, site):
    paths = ["/long.txt", "/gone", "/"]
    long, gone, page = tools.blocks("bulk_get", urls=[site.url(path) for path in paths])
    assert "404" in gone and "herons" in page and len(long) < MAX_ANSWER / 2
    assert tools.whole(long) == f"URL: {site.url('/long.txt')}\n\n{LONG}"


def test_extract_gives_rows_and_warns_of_an_empty_result(tools, site):
    rows = [json.loads(line) for line in tools("extract", url=site.url(), rule=RULE).splitlines()]
    assert rows == [{"title": "Dune", "price": 9.5}, {"title": "Émile", "price": 4}]
    assert "no rows" in tools("extract", url=site.url(), rule=RULE | {"item": "video"})


def test_extract_heals_a_rule_after_a_redesign(tools):
    rule = {"item": ".book", "fields": {"title": "h3", "price": ".price"}}
    page = "".join(f"<li class=book><h3>Volume {n}</h3><b class=price>£{n}.50</b></li>" for n in range(5))
    with Site({"/": f"<ul>{page}</ul>"}) as shop:
        before = tools("extract", url=shop.url(), rule=rule, tier="http").splitlines()
        shop.routes["/"] = f"<ul>{page.replace('price', 'cost')}</ul>"
        warning, repair, *after = tools("extract", url=shop.url(), rule=rule, tier="http").splitlines()
    assert '"price" was healed in 5 of 5' in warning and "cost" in repair
    assert list(map(json.loads, after)) == [json.loads(row) | {"_healed": ["price"]} for row in before]


def test_what_was_compressed_comes_back(tools):
    text = json.dumps([{"id": number, "state": "ok"} for number in range(300)], indent=1)
    short, note = tools.blocks("compress", text=text)
    ref = note.strip("]").split()[-1]
    assert len(short) < len(text) / 2
    assert tools("retrieve", ref=ref) == text
    assert tools("retrieve", ref=ref, lines="2-3") == ' {\n  "id": 0,\n'
    assert '"id": 217' in tools("retrieve", ref=ref, search="217")


def test_private_addresses_are_refused_by_every_tool_and_tier(connect):
    tools = connect(allow_private=False)
    with Site({"*": PAGE}) as site:
        for url in (site.url(), f"http://localhost:{site.port}/", f"http://0x7f.1:{site.port}/"):
            for name, arguments in [
                *(("get", {"url": url, "tier": tier}) for tier in ("auto", "http", "browser", "stealth")),
                ("bulk_get", {"urls": [url]}),
                ("extract", {"url": url, "rule": RULE}),
                ("crawl", {"url": url}),
            ]:
                assert "private address" in tools.error(name, **arguments)
    assert site.requests == []


def test_a_public_page_reaches_nothing_private(connect, monkeypatch):
    kind_of = guard.kind_of
    for module in (guard, visitor):  # One loopback address stands in for a public one.
        monkeypatch.setattr(module, "kind_of", lambda ip: "public" if ip == "127.0.0.2" else kind_of(ip))
    with Site({"*": "secret"}) as private, Site(host="127.0.0.2") as public:
        script = f"""fetch("{private.url()}").catch(() => document.body.append("refu" + "sed"))"""
        public.routes["/"] = (
            f"<img src={private.url()}><iframe src={private.url()}></iframe><script>{script}</script>"
        )
        public.routes["/away"] = Reply(status=302, headers={"Location": private.url()})
        tools = connect(allow_private=False)
        for tier in ("http", "browser"):
            assert "private address" in tools.error("get", url=public.url("/away"), tier=tier)
        assert "refused" in tools("get", url=public.url(), tier="browser", main_content_only=False)
    assert private.requests == []


def test_what_went_otherwise_than_asked_is_said(tools):
    routes = {
        "/account": Reply(status=302, headers={"Location": "/login"}),
        "/login": "<h1>Sign in</h1>",
        "/api": Reply('{"error": "page must be a number"}', 422, media_type="application/json"),
    }
    with Site(routes) as site:
        assert tools("get", url=site.url("/account")) == f"[Redirected to {site.url('/login')}]\n# Sign in"
        assert "page must be a number" in tools.error("get", url=site.url("/api"))
        assert "no argument 'selector'" in tools.error("get", url=site.url("/login"), selector="h1")
        assert "--session" in tools.error("get", url=site.url("/login"), session="bank")


def test_waits_actions_and_documents(tools):
    page = """<h1>Shop</h1><button onclick="out.textContent = 'Pressed'">Go</button><p id=out></p>
    <script>setTimeout(() => out.outerHTML += '<p class=late>Arrived', 1500)</script>"""
    with Site(
        {"/": page, "/a.docx": documents.docx("Memo", "Feed the cat.", "Ada"), "/b.pdf": documents.scan()}
    ) as site:
        assert "Arrived" in tools("get", url=site.url(), wait_for=".late")
        assert "Pressed" in tools("act", url=site.url(), actions=[{"click": "button"}])
        assert tools("get", url=site.url("/a.docx")) == "# Memo\n\nFeed the cat."
        assert "it is a scan" in tools.error("get", url=site.url("/b.pdf"))


def test_query_leaves_a_code_example_whole(tools):
    code = "import os\n\n" + "".join(
        f"def step{n}(a):\n    b = a + {n}\n    c = os.stat(b)\n    return c\n\n" for n in range(12)
    )
    with Site(
        {"/": f"<main>{'<p>Words about something else, at length.' * 90}<pre class=lang-python>{code}</pre>"}
    ) as site:
        assert code.strip() in tools("get", url=site.url(), query="example of os.stat")


def test_session_that_is_on_offer_logs_in(connect, local_settings):
    with Site({"/": lambda request: f"<p>{request.headers['X-Key'] == 'secret-key-1'}"}) as site:
        SessionStore(local_settings.files()).put(
            Session(name="bank", revision="1", headers={site.url("")[7:]: {"X-Key": "secret-key-1"}})
        )
        tools = connect(sessions=["bank"])
        assert [tools("get", url=site.url(), session=name) for name in ("bank", None)] == ["True", "False"]
