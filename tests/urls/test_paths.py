from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowstone.urls.identity import resolve, url_key
from flowstone.urls.paths import archive_path, href, variant_paths


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("https://a.test/", "a.test/index.html"),
        ("http://a.test//", "a.test/index.html"),
        ("http://a.test/index.html?utm_source=x", "a.test/index.html"),
        ("https://a.test:8443/", "a.test:8443/index.html"),
        ("https://a.test/docs/", "a.test/docs"),
        ("https://a.test/docs/index.html", "a.test/docs"),
        ("https://a.test/caf%c3%a9%20menu.pdf", "a.test/café menu.pdf"),
        ("https://a.test/c++/Talk:A,b.html", "a.test/c++/Talk:A,b.html"),
    ],
)
def test_ordinary_urls_keep_a_readable_decoded_path(url, path):
    assert archive_path(url) == path


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("p?a=1", "p?a=2"),
        ("p?a=+", "p?a=%2B"),
        ("#/a", "#/b"),
        ("#/a", "?a"),
        ("#/a", "#!/a"),
        ("#/a", ""),
        ("Page", "page"),
        ("a%23b", "a%2523b"),
        ("a%2Fb", "a/b"),
        ("a//b", "a/b"),
        ("a%FF", "a%FE"),
        ("a+b", "a%2Bb"),
        ("index.html/", ""),
        ("x" * 300 + "1.css", "x" * 300 + "2.css"),
    ],
)
def test_lookalike_urls_get_distinct_paths(one, other):
    assert archive_path(f"http://a.test/{one}") != archive_path(f"http://a.test/{other}")


def test_a_url_cannot_take_the_marked_path_of_another():
    marked = archive_path("http://a.test/p?a=1")
    assert archive_path(f"http://{marked}") != marked


@pytest.mark.parametrize(
    ("name", "media_type", "ending"),
    [
        ("photo", "image/png", ".png"),
        ("get.php?id=1", "application/gzip", ".gz"),
        ("photo.html", "image/jpeg", ".jpg"),
        ("photo.jpeg", "image/jpeg", "/photo.jpeg"),
        ("%C3%A9" * 300 + ".css?v=1", "text/css", ".css"),
    ],
)
def test_a_file_ends_in_an_extension_that_suits_its_type(name, media_type, ending):
    assert archive_path(f"http://a.test/{name}", media_type).endswith(ending)


PIECES = ["/", "/", "?", ".", "..", "a", "A", "é", " ", "+", ":", "%", "%2B", "%2F", "%25", "%23", "%3F"]
PIECES += ["#", "#/", "#!"]
PIECES += ["%00", "%FF", "%5C", "%2e", "index.html", "/index.html", ".css", "http://b/", "x" * 190]
URLS = st.builds(
    lambda host, pieces: resolve(f"http://{host}/{''.join(pieces)}", "http://base.test/"),
    st.sampled_from(["a.test", "a.test:81", "[::1]"]),
    st.lists(st.sampled_from(PIECES), max_size=9),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(st.tuples(URLS, st.sampled_from(["text/html", "image/png"])), min_size=2, max_size=12))
def test_any_paths_are_safe_distinct_and_reach_each_other(captures):
    owners = {}
    paths = [archive_path(*capture) for capture in captures]
    for (url, _), path in zip(captures, paths, strict=True):
        assert not {"", ".", ".."} & set(path.split("/"))
        assert not set("?#%\\\0") & set(path)
        assert len(path.encode()) <= 800
        assert max(len(segment.encode()) for segment in path.split("/")) <= 200
        for name in [path, *variant_paths(url)]:
            assert owners.setdefault(name, url_key(url)) == url_key(url)
        page = resolve(href("Index.html", paths[0]), "http://reader.test/book/")
        assert unquote(resolve(href(paths[0], path), page)) == f"http://reader.test/book/{path}"
