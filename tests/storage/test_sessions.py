import json
import stat

import pytest
from tests.support.command import Flowstone
from typer.testing import CliRunner

from flowstone.cli.session import commands
from flowstone.events.errors import InputError
from flowstone.storage.files import Storage
from flowstone.storage.sessions import SessionError, SessionStore

SECRET = "hunter2"
LINE = f"#HttpOnly_.a.test\tTRUE\t/\tTRUE\t0\tsid\t{SECRET}"
COOKIE = {"name": "sid", "value": SECRET, "domain": ".a.test", "path": "/", "httpOnly": True, "secure": True}


@pytest.fixture
def store(tmp_path):
    return SessionStore(Storage(str(tmp_path)))


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=None):
        words = [*arguments, "--storage", str(tmp_path)]
        result = CliRunner().invoke(commands(), words, input=stdin, catch_exceptions=False)
        assert result.exit_code == 0 and SECRET not in result.output
        return result.stdout

    return run


@pytest.mark.parametrize(
    "content",
    [
        f"# Netscape HTTP Cookie File\n\n{LINE}\nold.test\tFALSE\t/\tFALSE\t9\tgone\tx\n".encode(),
        f"{LINE}\r\n".encode("utf-16"),
        LINE.replace("\t", "    ").encode("utf-8-sig"),
        LINE.replace("\t0\t", "\t\t").replace("a.test", "A.test:8080").encode(),
        json.dumps({"cookies": [COOKIE | {"expires": -1}], "origins": []}).encode(),
        json.dumps([COOKIE | {"sameSite": "unspecified", "session": True}]).encode(),
    ],
)
def test_every_form_of_cookie_file_reads_alike(run, store, tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    run("add", "me", "--cookies", "file")
    assert store.get("me").cookies == (COOKIE | {"expires": -1},)


def test_a_storage_state_keeps_its_local_storage(run, store, tmp_path):
    origin = {"origin": "https://a.test", "localStorage": [{"name": "token", "value": SECRET}]}
    (tmp_path / "file").write_text(json.dumps({"cookies": [], "origins": [origin]}))
    run("add", "me", "--storage-state", "file")
    assert store.get("me").origins == (origin,)


def test_a_session_is_private_listed_without_secrets_replaced_and_removed(run, store, tmp_path):
    (tmp_path / "list").write_text(f"# ours\nb.test:80:ann:{SECRET}\nsocks5://ann:p@ss/1@c.test:1080\n")
    login = ["--basic-auth", "ann", "--header", f"X-Key: {SECRET}", "--host", "A.test"]
    run("add", "me", *login, "--proxies", "list", "--cdp", f"ws://d.test/?token={SECRET}", stdin="pw\r\n")
    session = store.get("me")
    assert session.headers == {"a.test": {"X-Key": SECRET, "Authorization": "Basic YW5uOnB3"}}
    assert session.proxies == (f"http://ann:{SECRET}@b.test:80", "socks5://ann:p%40ss%2F1@c.test:1080")
    assert SECRET not in repr(session)
    assert run("list") == "me  Authorization, X-Key for a.test; 2 proxies; a remote browser\n"
    folder = tmp_path / "sessions"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())] == [0o700, 0o600]
    run("add", "me", "--proxy", "b.test:80")
    assert store.get("me").revision != session.revision and not store.get("me").headers
    run("remove", "me")
    assert run("list") == ""


@pytest.mark.parametrize(
    ("host", "url", "is_sent"),
    [
        ("a.test", "https://a.test/x", True),
        ("a.test", "http://a.test?x", True),
        ("a.test:443", "https://a.test/", True),
        ("https://a.test/docs", "http://a.test/", False),
        ("a.test", "https://a.test:8443/", False),
        ("a.test", "https://www.a.test/", False),
        ("a.test", "https://a.test@b.test/", False),
    ],
)
def test_headers_belong_to_one_host(run, store, host, url, is_sent):
    run("add", "me", "--header", "X-Key: k", "--host", host)
    assert bool(store.get("me").headers_for(url)) is is_sent


@pytest.mark.parametrize(
    ("arguments", "content", "cause"),
    [
        (["me"], "", "Give --cookies"),
        (["../me", "--proxy", "a.test:80"], "", "name is up to 64"),
        (["me", "--header", f"X-Key: {SECRET}"], "", "need --host"),
        (["me", "--header", SECRET, "--host", "a.test"], "", "--header 1 is not a header"),
        (["me", "--header", f"A: {SECRET}\r\nB: c", "--host", "a.test"], "", "on one line"),
        (["me", "--header", "A: b", "--host", f"ann:{SECRET}@a.test"], "", "--host takes one host"),
        (["me", "--basic-auth", "ann", "--host", "a.test"], "", "none came on standard input"),
        (["me", "--proxy", f"ftp://ann:{SECRET}@a.test:21"], "", "--proxy 1 is not a proxy"),
        (["me", "--cdp", SECRET], "", "--cdp takes"),
        (["me", "--cookies", "absent"], "", "Cannot read absent"),
        (["me", "--cookies", "file"], "", "holds no cookie"),
        (["me", "--cookies", "file"], f"\nsid={SECRET}", "file:2: not a line"),
        (["me", "--cookies", "file"], LINE.replace("\t0\t", "\t9\t"), "has expired"),
        (["me", "--cookies", "file"], f'[{{"name": "{SECRET}"}}]', "missing required field"),
    ],
)
def test_bad_input_names_its_cause_and_no_secret(run, store, tmp_path, arguments, content, cause):
    (tmp_path / "file").write_text(content)
    with pytest.raises(InputError, match=cause) as raised:
        run("add", *arguments)
    assert SECRET not in str(raised.value) and store.names() == []


def test_a_damaged_session_says_so(store, tmp_path):
    Storage(str(tmp_path)).write("sessions/me.json", b"{")
    with pytest.raises(SessionError, match="damaged"):
        store.get("me")


def test_crawl_refuses_a_missing_session_before_it_starts_kafka(tmp_path):
    flowstone = Flowstone(tmp_path)
    assert "no session 'NOPE'" in flowstone.run("crawl", "127.0.0.1:1", "--session", "NOPE", status=2).stderr
    assert flowstone.processes() == []
