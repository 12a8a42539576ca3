import random

import pytest

from flowstone.events.errors import InputError
from flowstone.urls.identity import is_logout, plain_escapes, resolve, seed_url, site_of, url_key

BASE = "https://site.test/d/"
PIECES = [
    *["a", "B", "é", "日", " ", "/", "/", "..", "?", "&", "=", "+", "#", "@", "\\", "~", "4", "1"],
    *["%", "%34", "%31", "%7e", "%2f", "%25", "%c3%a9", "/index.html", "utm_x=1", ";jsessionid=9"],
]


def key(href):
    return url_key(resolve(href, BASE))


def random_urls(seed):
    chance = random.Random(seed)
    return [BASE + "".join(chance.choices(PIECES, k=chance.randrange(9))) for _ in range(3000)]


@pytest.mark.parametrize(
    "variants",
    [
        ["/", "/index.html", "/index.htm", "//site.test//", "http://site.test", "HTTPS://SITE.test:443/#x"],
        ["/a", "/a/", "/b/../a", "/%61", "/a?", "/a?utm_source=x&fbclid=y", "/a;jsessionid=1"],
        ["/é", "/%c3%a9", "/%C3%A9"],
        ["/a?x=1", "/a?gclid=2&x=1", "https://me:secret@site.test/a?x=1"],
        ["//bücher.test/", "//xn--bcher-kva.test/"],
    ],
)
def test_twins_share_a_key(variants):
    assert len(set(map(key, variants))) == 1


def test_different_things_keep_different_keys():
    hrefs = ["/a", "/A", "/a/b", "/a%2Fb", "/a//b", "/a+b", "/a%20b", "/a?x=1&y=2", "/a?y=2&x=1"]
    hrefs += ["/a?x=1%26y=2", "/a?gclid2=1", "/a/myindex.html", "//site.test:8443/a", "//www.site.test/a"]
    assert len(set(map(key, hrefs))) == len(hrefs)


@pytest.mark.parametrize(
    "href", ["mailto:a@b.test", "javascript:go()", "file:///etc/x", "http://[", "data:,"]
)
def test_only_web_links_resolve(href):
    assert resolve(href, BASE) is None


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        (" example.org ", "https://example.org/"),
        ("example.org:80/a", "http://example.org/a"),
        ("example.org:443", "https://example.org/"),
        ("example.org/a:80", "https://example.org/a:80"),
        ("localhost:8000/a#b", "http://localhost:8000/a"),
        ("127.0.0.1", "http://127.0.0.1/"),
        ("[::1]:81", "http://[::1]:81/"),
        ("HTTP://Example.org/a b", "http://example.org/a%20b"),
    ],
)
def test_seed_is_read_as_typed(typed, url):
    assert seed_url(typed) == url


@pytest.mark.parametrize(
    "typed", ["", "./a.html", "ftp://a.test/", "http://", "https://me:secret@a.test/", "a.test/" + "x" * 8000]
)
def test_bad_seed_is_refused_without_showing_a_password(typed):
    with pytest.raises(InputError) as raised:
        seed_url(typed)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("host", "site"),
    [("a.b.co.uk", "b.co.uk"), ("me.github.io", "me.github.io"), ("10.0.0.1:81", "10.0.0.1"), ("box", "box")],
)
def test_site_is_the_registrable_domain(host, site):
    assert site_of(f"http://{host}/") == site


@pytest.mark.parametrize("seed", range(3))
def test_normalising_twice_changes_nothing(seed):
    for text in random_urls(seed):
        url = seed_url(text)
        assert seed_url(url) == resolve(url, BASE) == url
        assert plain_escapes(plain_escapes(url)) == plain_escapes(url)
        # A key drops the slash that tells a folder named index.html from the file.
        address, sign, route = url_key(url).partition("#")
        path, _, query = address.partition("?")
        assert url_key(f"https://{path}/?{query}{sign}{route}") == url_key(url)


def test_scheme_and_tracking_never_change_a_key():
    for url in (seed_url(text).partition("#")[0] for text in random_urls(9)):
        tracked = url.replace("https", "http", 1) + ("&" if "?" in url else "?") + "utm_medium=mail#top"
        assert url_key(tracked) == url_key(url)


@pytest.mark.parametrize(
    "path",
    [
        "/logout", "/Account/LogOff", "/log-out/", "/users/sign_out", "/signout.aspx?next=/", "/?logout",
        "/wp-login.php?action=logout&_wpnonce=1", "/index.php?title=Special:UserLogout", "/session/destroy",
        "/ucp.php?mode=logout&sid=1", "/#/logout", "/doLogout.do", "/index.php?task=user.logout",
    ],
)  # fmt: skip
def test_link_that_ends_a_login_is_known(path):
    assert is_logout(f"https://example.org{path}")


@pytest.mark.parametrize(
    "rest", ["/", "/catalog-outlet", "/blog/how-to-log-out-of-mail", "/logout.png", "/login", "/api#logout"]
)
def test_page_that_only_mentions_logging_out_is_no_logout(rest):
    assert not is_logout(f"http://logout{rest}")
