import dataclasses
import functools
import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from flowstone.broker import jars
from flowstone.events.errors import FlowstoneError, InputError

CONTENT = {f"lib{n}": bytes([n]) * 100_000 for n in range(3)}
JARS = [jars.Jar("org.x", name, "1", len(d), hashlib.sha256(d).hexdigest()) for name, d in CONTENT.items()]


@pytest.fixture
def mirror(tmp_path):
    root, asked = tmp_path / "mirror", []
    for jar in JARS:
        (root / jar.path).parent.mkdir(parents=True)
        (root / jar.path).write_bytes(CONTENT[jar.artifact])

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        server.url, server.root, server.asked = f"http://127.0.0.1:{server.server_port}/", root, asked
        yield server
        server.shutdown()


def test_simultaneous_starts_download_each_jar_once(mirror, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: jars.obtain(JARS, tmp_path / "c", mirror.url), range(4)))
    assert all([path.read_bytes() for path in paths] == list(CONTENT.values()) for paths in results)
    assert sorted(mirror.asked) == [f"/org/x/{name}/1/{name}-1.jar" for name in CONTENT]


def test_only_the_damaged_jar_is_downloaded_again(mirror, tmp_path):
    first = jars.obtain(JARS, tmp_path / "c", mirror.url)[0]
    first.write_bytes(b"x" * JARS[0].size)
    jars.obtain(JARS, tmp_path / "c", mirror.url)
    assert first.read_bytes() == CONTENT["lib0"]
    assert mirror.asked[3:] == [f"/{JARS[0].path}"]


def test_mirror_may_be_a_folder(mirror, tmp_path):
    assert jars.obtain(JARS, tmp_path / "c", str(mirror.root))[2].read_bytes() == CONTENT["lib2"]


@pytest.mark.parametrize(
    ("served", "cause"),
    [(None, "not found"), (b"x", "SHA-256"), (b"x" * 10**6, "SHA-256")],
    ids=["missing", "short", "long"],
)
def test_failed_download_keeps_nothing_and_offers_the_ways_out(mirror, tmp_path, served, cause):
    (mirror.root / JARS[1].path).unlink()
    if served:
        (mirror.root / JARS[1].path).write_bytes(served)
    with pytest.raises(FlowstoneError) as caught:
        jars.obtain(JARS, tmp_path / "c", mirror.url)
    for words in ("lib1-1.jar", cause, "--broker", "FLOWSTONE_KAFKA_MIRROR", "FLOWSTONE_KAFKA_HOME"):
        assert words in str(caught.value)
    assert not list((tmp_path / "c").glob("lib1*"))


def test_unpacked_kafka_replaces_the_download(local_settings, tmp_path):
    settings = dataclasses.replace(local_settings, kafka_home=tmp_path)
    with pytest.raises(InputError, match="has no libs/kafka_2"):
        jars.classpath(settings)
    (tmp_path / "libs").mkdir()
    (tmp_path / "libs/kafka_2.13-4.0.2.jar").touch()
    assert jars.classpath(settings) == [tmp_path / "libs/kafka_2.13-4.0.2.jar"]
