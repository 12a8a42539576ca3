import uuid

import pytest
from tests.support.site import Reply, Site

from flowstone.events.work import Captured, Redirected
from flowstone.storage.sessions import Session

FORM = "<title>Sign in</title><form><input name=user><input type=password></form>"
WALLS = [
    Reply(status=302, headers={"Location": "/accounts/login/?next=/a"}),
    Reply(status=401),
    Reply(FORM),
    Reply(FORM, 403),
]


@pytest.fixture
def log_in(fetcher):
    def log_in(sid="good", **fields):
        cookies = ({"name": "sid", "value": sid, "domain": "127.0.0.1", "expires": -1},)
        fetcher.sessions.put(Session(name="me", revision=uuid.uuid4().hex, cookies=cookies, **fields))

    log_in()
    return log_in


def guarded(site, block):
    """Returns the cookies that open the site, for the test to change."""
    valid = {"sid=good"}
    site.routes["*"] = lambda request: "<p>Members" if request.headers["Cookie"] in valid else block
    return valid


def test_a_missing_session_is_a_wall_and_nothing_is_requested(get, site):
    failed = get("page", session="nope")
    assert failed.block == "session" and "flowstone session add nope" in failed.reason
    assert site.requests == []


def test_credentials_go_only_to_their_own_host(get, site, log_in):
    log_in(headers={f"127.0.0.1:{site.port}": {"X-Key": "k3y", "Accept": "mine"}})
    assert "k3y" not in repr(get(Reply("page", headers={"X-Key": "k3y"}), session="me"))
    with Site({"*": "text"}) as other:
        for target in (f"http://other.test:{site.port}/far", other.url("/far")):
            get(Reply(status=302, headers={"Location": target}), "robots", session="me")
    own, _, other_name, _ = (request.headers for request in site.requests)
    assert (own["X-Key"], own["Cookie"], own.get_all("Accept")) == ("k3y", "sid=good", ["mine"])
    assert (other_name["X-Key"], other_name["Cookie"], other.requests[0].headers["X-Key"]) == (None,) * 3


@pytest.mark.parametrize("block", WALLS)
def test_a_wall_on_the_seed_is_a_lost_login(get, site, log_in, block):
    failed = get(block, session="me")
    assert failed.block == "session" and "flowstone session add me" in failed.reason


@pytest.mark.parametrize("block", [*WALLS, Reply(status=302, headers={"Location": "/welcome"})])
def test_a_lost_login_is_confirmed_and_adding_the_session_again_cures_it(get, site, log_in, block):
    site.routes["/"] = "<p>A public front page"
    valid = guarded(site, block)
    assert get(path="/a", session="me", referrer=site.url("/")).is_page
    valid.clear()
    assert get(path="/b", session="me", referrer=site.url("/")).block == "session"
    valid.add("sid=new")
    log_in("new")
    assert get(path="/b", session="me", referrer=site.url("/")).is_page


@pytest.mark.parametrize("block", WALLS)
def test_a_page_that_the_login_never_opened_fails_alone(get, site, log_in, block):
    guarded(site, block)
    failed = get(block, path="/admin", session="me", referrer=site.url("/"))
    assert (failed.block, failed.retry) == (None, False) and "does not open it" in failed.reason
    assert site.paths == ["/admin", "/"]


def test_a_wall_that_cannot_be_checked_is_retried(get, site, log_in):
    site.routes["/"] = Reply(status=502)
    failed = get(Reply(status=401), session="me", referrer=site.url("/"))
    assert (failed.block, failed.retry) == (None, True)


@pytest.mark.parametrize(
    ("path", "html"),
    [
        ("/login", FORM),
        ("/index.php?title=Special:UserLogin", FORM),
        ("/", "<h1>News</h1>" + "<p>Something happened in the town today." * 20 + "<input type=password>"),
        ("/settings", "<input type=password><input type=password>"),
        ("/confirm", "<input type=password><a href=/logout>Leave</a>"),
    ],
)
def test_a_linked_login_page_or_a_password_box_is_a_page(get, log_in, path, html):
    assert isinstance(get(html, path=path, session="me"), Captured)


def test_an_ordinary_redirect_stays_one(get, site, log_in):
    get("<p>Members", path="/", session="me")
    moved = Reply(status=301, headers={"Location": "/new"})
    assert isinstance(get(moved, session="me", referrer=site.url("/")), Redirected)


def test_without_a_session_a_redirect_to_a_login_page_stays_one(get):
    assert isinstance(get(WALLS[0]), Redirected)
