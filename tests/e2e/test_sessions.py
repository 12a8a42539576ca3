import base64
import contextlib
import json
import subprocess

import libzim
import pytest
from tests.support.command import eventually, members
from tests.support.site import Reply, Site

from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage

COOKIE, RENEWED, ISSUED, KEY, PASSWORD = "c00kie-1", "c00kie-2", "issu3d-by-site", "k3y-of-ann", "pa55-of-ann"
BASIC = base64.b64encode(f"ann:{PASSWORD}".encode()).decode()
PAGES = [f"/p{number}" for number in range(40)]
FORM = "<title>Sign in</title><form><input name=user><input type=password></form>"


class Club(Site):
    """All but /login needs a cookie, and /admin needs more than any member has."""

    def __init__(self, expires_after=None):
        super().__init__({"/login": FORM, "*": self.answer})
        self.valid, self.expires_after, self.served = {COOKIE}, expires_after, set()

    def answer(self, request):
        path, cookies = request.path, request.headers.get("Cookie", "")
        if path == "/logout" or len(self.served) == self.expires_after:
            self.valid.discard(COOKIE)
        if path == "/admin" or not any(f"sid={sid}" in cookies for sid in set(self.valid)):
            return Reply(status=302, headers={"Location": "/login"})
        if path == "/":
            links = "".join(
                f"<a href={link}>go</a>" for link in ["/logout", "/login", "/admin", "/away", *PAGES]
            )
            return Reply(
                f"<title>Club</title>{links}", headers={"Set-Cookie": f"seen={ISSUED}{len(self.requests)}"}
            )
        if path not in PAGES:
            return Reply(status=404)
        self.served.add(path)
        return f"<title>Members {path}</title><p>For members."

    def pages(self):
        return {(self.url(path),) for path in ["/", "/login", *PAGES]}


def add_session(flowstone, cookie, *more, stdin=""):
    (flowstone.folder / "cookies.txt").write_text(f"127.0.0.1\tFALSE\t/\tFALSE\t0\tsid\t{cookie}\n")
    flowstone.run("session", "add", "club", "--cookies", "cookies.txt", *more, stdin=stdin)


def kcat(settings, *arguments, stdin=None):
    command = ["kcat", "-b", settings.broker, "-q", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, check=True, timeout=60).stdout


@pytest.fixture
def two_workers(attached, settings):
    """Their logs."""
    logs = [attached.folder / f"worker-{number}.log" for number in range(2)]
    with contextlib.ExitStack() as stack:
        for log, roles in zip(logs, ([], ["--roles", "fetch"]), strict=True):
            file = stack.enter_context(log.open("w"))
            worker = attached.start("worker", "--allow-private", *roles, stdout=file, stderr=file)
            stack.enter_context(worker)
            stack.callback(worker.terminate)
        eventually(lambda: all("Running" in log.read_text() for log in logs), 120)
        eventually(lambda: members(settings, "fetch") == 2)
        yield logs


def test_seed_from_kcat_captures_a_site_behind_a_login_and_leaks_no_secret(attached, settings, two_workers):
    def consumed(topic):
        return kcat(settings, "-C", "-e", "-t", topic, "-f", "%k %h %s\n")

    prefix = settings.prefix
    with Club() as club:
        club.routes["/away"] = Reply(
            status=302, headers={"Location": club.url().replace("//", f"//ann:{PASSWORD}@")}
        )
        login = ["--basic-auth", "ann", "--header", f"X-Key: {KEY}", "--host", f"127.0.0.1:{club.port}"]
        add_session(attached, COOKIE, *login, stdin=PASSWORD)
        seeds = [{"url": club.url(), "session": "club"}]
        kcat(settings, "-P", "-t", f"{prefix}.seeds", stdin="\n".join(map(json.dumps, seeds)).encode())
        event = json.loads(eventually(lambda: kcat(settings, "-C", "-e", "-t", f"{prefix}.archives"), 120))

    assert set(attached.rows("select url from pages")) == club.pages()
    assert {(r.headers["X-Key"], r.headers["Authorization"]) for r in club.requests} == {
        (KEY, f"Basic {BASIC}")
    }
    # Both workers took part: only one has any cookie that the front page set.
    assert len({r.headers["Cookie"] for r in club.requests if r.path in PAGES}) > 1
    assert any(ISSUED in r.headers["Cookie"] for r in club.requests)
    assert "/logout" not in club.paths
    assert "does not open it" in str(attached.rows("from failures"))

    topics = [topic["topic"] for topic in json.loads(kcat(settings, "-L", "-J"))["topics"]]
    places = {t: consumed(t) for t in topics if t.startswith(prefix) and t != f"{prefix}.seeds"}
    assert b"Members /p7" in places[f"{prefix}.pages"]
    places |= {log.name: log.read_bytes() for log in two_workers}
    for (table,) in attached.rows("show tables"):
        places[table] = str(attached.rows(f"select t::varchar from {table} t")).encode()
    bodies = BodyStore(Storage(str(attached.home)))
    places["bodies"] = b"".join(bodies.get(sha256) for (sha256,) in attached.rows("select sha256 from pages"))
    archive = libzim.Archive(event["path"])
    entries = map(archive._get_entry_by_id, range(archive.all_entry_count))
    places["archive"] = b"".join(entry.path.encode() + bytes(entry.get_item().content) for entry in entries)
    assert b"For members." in places["archive"]
    secrets = [secret.encode() for secret in (COOKIE, ISSUED, KEY, PASSWORD, BASIC)]
    assert [(place, secret) for place, data in places.items() for secret in secrets if secret in data] == []


def test_a_lost_login_pauses_the_crawl_and_the_same_command_resumes_it(attached):
    with Club(expires_after=8) as club:
        command = ["crawl", club.url(), "--session", "club", "--render", "never", "--no-archive"]
        add_session(attached, COOKIE)
        assert "flowstone session add club" in attached.run(*command, status=1).stderr
        assert len(club.served) < len(PAGES)

        club.valid.add(RENEWED)
        add_session(attached, RENEWED)
        assert "Resuming" in attached.run(*command).stderr

    assert set(attached.rows("select url from pages")) == club.pages()
    assert attached.rows("select state from crawls") == [("finished",)]
    assert attached.rows("select url from failures where reason like '%login%'") == [(club.url("/admin"),)]
