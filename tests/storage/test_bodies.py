import hashlib
import random

import pytest
import zstandard

from flowstone.storage.bodies import BodyError, BodyStore
from flowstone.storage.files import Storage


@pytest.fixture
def store(tmp_path):
    return BodyStore(Storage(str(tmp_path)))


@pytest.mark.parametrize("size", [0, 1, 9 << 20])
@pytest.mark.parametrize("streamed_first", [True, False])
def test_a_body_is_stored_once_under_its_hash(store, tmp_path, size, streamed_first):
    body = random.Random(size).randbytes(size)

    def stream(body):
        with store.writer() as writer:
            for start in range(0, size, 100_000):
                writer.write(body[start : start + 100_000])
            assert writer.size == size
            return writer.commit()

    ways = (stream, store.put) if streamed_first else (store.put, stream)
    [sha256] = {way(body) for way in ways}
    assert sha256 == hashlib.sha256(body).hexdigest()
    assert store.get(sha256) == body
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == [f"{sha256}.zst"]


def test_nothing_is_stored_without_a_commit(store, tmp_path):
    with store.writer() as writer:
        writer.write(b"half")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda path: path.unlink(), "missing"),
        (lambda path: path.write_bytes(b""), "corrupt"),
        (lambda path: path.write_bytes(b"not zstd"), "corrupt"),
        (lambda path: path.write_bytes(path.read_bytes()[:-3]), "corrupt"),
        (lambda path: path.write_bytes(zstandard.compress(b"another")), "corrupt"),
    ],
)
@pytest.mark.parametrize("streamed", [True, False])
def test_a_damaged_body_is_never_returned_and_storing_it_repairs_it(store, tmp_path, harm, message, streamed):
    sha256 = store.put(b"a body" * 100)
    harm(next(tmp_path.rglob("*.zst")))
    with pytest.raises(BodyError, match=message):
        store.get(sha256)
    if streamed:
        with store.writer() as writer:
            writer.write(b"a body" * 100)
            writer.commit()
    else:
        store.put(b"a body" * 100)
    assert store.get(sha256) == b"a body" * 100


@pytest.mark.parametrize("name", ["", "abc", "../" * 21 + "x"])
def test_a_name_that_is_no_hash_is_refused(store, name):
    with pytest.raises(BodyError, match="not a SHA-256"):
        store.get(name)
