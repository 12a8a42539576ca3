import pytest

from flowstone.events.errors import InputError
from flowstone.events.seed import Options
from flowstone.urls.identity import resolve
from flowstone.urls.scope import Scope, is_excluded


def at(href):
    return resolve(href, "https://site.test/")


@pytest.mark.parametrize(
    ("seed", "options", "inside", "outside"),
    [
        ("/d/a.html", {}, ["/d", "/d/x/y", "http://site.test/d/"], ["/", "/d2/", "//site.test:81/d/"]),
        ("/%7eme/é/", {}, ["/~me/%c3%a9/x"], ["/~me/"]),
        ("/d/?next=/e/", {}, ["/d/x"], ["/e/"]),
        ("/d/a/", {"scope_prefix": "d/"}, ["/d/b"], ["/e"]),
        ("/", {}, ["/x"], ["//a.site.test/"]),
        ("//www.site.test/", {"subdomains": True}, ["/", "//a.b.site.test/"], ["//mysite.test/"]),
    ],
)
def test_scope_holds_the_seeds_folder(seed, options, inside, outside):
    scope = Scope.of(at(seed), Options(**options))
    assert [href for href in (seed, *inside, *outside) if scope.holds(at(href))] == [seed, *inside]


@pytest.mark.parametrize(
    ("seed", "final_url", "shown"),
    [
        ("/", "//www.site.test/", "www.site.test/*"),
        ("/", "/en/home", "site.test/*"),
        ("/docs", "/docs/", "site.test/docs/*"),
        ("/old/", "//new.test/manual/start", "new.test/manual/*"),
    ],
)
def test_scope_follows_the_seeds_redirect(seed, final_url, shown):
    assert str(Scope.of(at(seed), Options(), at(final_url))) == shown


def test_prefix_that_is_no_path_is_refused():
    with pytest.raises(InputError, match="is not a path"):
        Scope.of(at("/"), Options(scope_prefix="ftp://site.test/"))


@pytest.mark.parametrize(
    ("glob", "href", "excluded"),
    [
        ("*.pdf", "/a/b.pdf?v=1", True),
        ("/tag/*", "/tag/a/b", True),
        ("/tag/*", "/blog/tag/a", False),
        ("*sort=*", "/list?sort=up", True),
        ("/é/*", "/%C3%A9/x", True),
        ("https://cdn.test/*", "//cdn.test/x", True),
    ],
)
def test_glob_matches_the_url_or_its_path(glob, href, excluded):
    assert is_excluded(at(href), ("/other", glob)) == excluded
