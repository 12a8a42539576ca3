import hashlib
import random
import struct
import subprocess
import sys

import libzim.reader
import libzim.writer
import pytest
from tests.support.old_zim import old_zim

from flowstone.events.errors import FlowstoneError
from flowstone.zim import clusters, source
from flowstone.zim.reader import Reader
from flowstone.zim.source import ZimError
from flowstone.zim.writer import Writer

NOISE = random.Random(1).randbytes(60_000)
FILES = {
    **{f"p/{n}.html": ("text/html", f"<p>page {n}</p>".encode() * 40 * n) for n in range(1, 40)},
    "a.png": ("image/png", NOISE[:900]),
    "p/20.mp4": ("video/mp4", NOISE),
    "z/copy.mp4": ("video/mp4", NOISE),
    "é/𝄞.png": ("image/png", NOISE[:900]),
}


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(clusters, "CLUSTER_BYTES", 20_000)
    monkeypatch.setattr(clusters, "MAX_HELD", 40_000)


def write(path, files=FILES, **options):
    with Writer(path, [kind for kind, _ in files.values()], **options) as writer:
        for name, (kind, body) in sorted(files.items()):
            writer.add(name, kind, (body[at : at + 7000] for at in range(0, len(body), 7000)))
        writer.redirect("alias", min(files))
        return writer.finish(min(files))


@pytest.mark.parametrize("largest_offset", [0xFFFFFFFF, 50_000], ids=["plain", "extended"])
def test_libzim_and_our_reader_read_back_what_was_written(tmp_path, monkeypatch, largest_offset):
    monkeypatch.setattr(clusters, "MAX_OFFSET", largest_offset)
    written = write(path := tmp_path / "a.zim")
    data = path.read_bytes()
    assert (written.bytes, written.sha256) == (len(data), hashlib.sha256(data).hexdigest())
    assert (b"\x11" + struct.pack("<QQ", 16, 60_016) in data) == (largest_offset == 50_000)
    theirs = libzim.reader.Archive(path)
    assert theirs.check()
    with Reader(path) as ours:
        ours.verify()
        for name, (kind, body) in {**FILES, "alias": FILES["a.png"]}.items():
            item, entry = theirs.get_entry_by_path(name).get_item(), ours.resolve(ours.get(name))
            assert (item.mimetype, bytes(item.content)) == (kind, body)
            assert (entry.media_type, ours.blob(entry).read()) == (kind, body)
        assert [ours.get(name) for name in ("", "p/", "𝄞")] == [None] * 3


def test_media_lies_uncompressed_and_each_body_once(tmp_path):
    write(tmp_path / "a.zim")
    data = (tmp_path / "a.zim").read_bytes()
    assert (data.count(NOISE), data.count(NOISE[:900])) == (1, 2)
    assert len(data) < len(NOISE) + 10_000


def test_bytes_depend_on_the_content_and_not_on_the_threads(tmp_path):
    assert len({write(tmp_path / "a.zim", threads=threads).sha256 for threads in (1, 2, 7)}) == 1
    write(tmp_path / "b.zim", {**FILES, "p/1.html": ("text/html", b"changed")})
    with Reader(tmp_path / "a.zim") as one, Reader(tmp_path / "b.zim") as other:
        assert one.header.uuid != other.header.uuid


def test_a_failed_write_leaves_the_old_archive_and_nothing_else(tmp_path):
    def full_disk():
        yield NOISE
        raise OSError(28, "No space left on device")

    (path := tmp_path / "a.zim").write_bytes(b"old")
    with pytest.raises(FlowstoneError, match="No space left"), Writer(path, ["video/mp4"]) as writer:
        writer.add("a", "video/mp4", full_disk())
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("largest_cached", [30_000, 100], ids=["cached", "streamed"])
def test_ranges_are_read_within_a_bounded_cache(tmp_path, monkeypatch, largest_cached):
    monkeypatch.setattr(source, "MAX_CACHED", largest_cached)
    monkeypatch.setattr(source, "CACHE_BYTES", 50_000)
    write(tmp_path / "a.zim")
    with Reader(tmp_path / "a.zim") as reader:
        for name, (_, body) in FILES.items():
            for start, stop in [(0, 1), (100, 333), (400, 10**9), (10**9, 10**10)]:
                assert b"".join(reader.blob(reader.get(name)).chunks(start, stop)) == body[start:stop]
            assert reader.source.cached_bytes <= 50_000


def test_an_archive_made_by_libzim_is_read(tmp_path):
    class Page(libzim.writer.Item):
        get_path = lambda _: "wiki/Café"  # noqa: E731
        get_title = lambda _: "Café"  # noqa: E731
        get_mimetype = lambda _: "text/html"  # noqa: E731
        get_contentprovider = lambda _: libzim.writer.StringProvider("<p>hot</p>")  # noqa: E731
        get_hints = lambda _: {libzim.writer.Hint.FRONT_ARTICLE: True}  # noqa: E731

    with libzim.writer.Creator(tmp_path / "a.zim") as creator:
        creator.add_item(Page())
        creator.set_mainpath("wiki/Café")
        creator.add_metadata("Title", "Drinks")
    with Reader(tmp_path / "a.zim") as reader:
        main = reader.main_page()
        assert (main.title, reader.blob(main).read()) == ("Café", b"<p>hot</p>")
        assert reader.metadata("Title") == b"Drinks"


def test_an_old_archive_with_xz_is_read_and_its_redirect_chains_are_capped(tmp_path):
    (tmp_path / "a.zim").write_bytes(old_zim(b"old"))
    assert subprocess.check_output(["zimdump", "show", "--idx=0", tmp_path / "a.zim"]) == b"old"
    with Reader(tmp_path / "a.zim") as reader:
        assert reader.link_path(reader.main_page()) == "A/00"
        assert reader.blob(reader.get("A/16")).read() == b"old"
        with pytest.raises(ZimError, match="redirects more than 16 times"):
            reader.blob(reader.get("A/17"))


@pytest.mark.parametrize(("kept", "cause"), [(0, "not a ZIM"), (40, "truncated"), (-1, "truncated")])
def test_a_short_file_is_refused_on_opening(tmp_path, kept, cause):
    write(path := tmp_path / "a.zim")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ZimError, match=cause):
        Reader(path)


def test_damage_to_any_byte_ends_in_a_clear_error(tmp_path):
    write(path := tmp_path / "a.zim", {"a": ("text/html", b"page " * 50), "b": ("image/png", b"png")})
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x85]) + whole[at + 1 :])
        with pytest.raises(ZimError, match=r"a\.zim"), Reader(path) as reader:
            reader.main_page()
            for entry in reader:
                reader.blob(entry).read()
            reader.verify()


def test_the_viewer_and_the_format_need_only_zstandard():
    code = (
        "import sys; before = set(sys.modules); import flowstone.viewer.server, flowstone.zim.writer;"
        "print(*sorted({m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"flowstone", b"zstandard"]


@pytest.mark.parametrize("seed", range(6))
def test_cluster_offsets_ascend_whatever_the_mix_and_the_threads(tmp_path, seed):
    rng = random.Random(seed)
    kinds, sizes = ["text/html", "image/png"], [10, 900, 9000, 19_000, 50_000]
    files = {f"{n:02}": (rng.choice(kinds), rng.randbytes(rng.choice(sizes))) for n in range(60)}
    assert len({write(tmp_path / "a.zim", files, threads=threads).sha256 for threads in (1, 2, 16)}) == 1
    data = (tmp_path / "a.zim").read_bytes()
    with Reader(tmp_path / "a.zim") as reader:
        offsets = struct.unpack_from(f"<{reader.header.clusters}Q", data, reader.header.clusters_at)
    assert len(offsets) > 10 and list(offsets) == sorted(set(offsets))
    theirs = libzim.reader.Archive(tmp_path / "a.zim")
    assert all(bytes(theirs.get_entry_by_path(n).get_item().content) == files[n][1] for n in files)


def cut_up(path, size):
    subprocess.run(["split", "-b", str(size), path, path], check=True)
    path.unlink()


@pytest.mark.parametrize("name", ["a.zimaa", "a.zimac", "a.zim"])
def test_a_split_archive_is_read_by_any_of_its_names(tmp_path, name):
    write(tmp_path / "a.zim")
    cut_up(tmp_path / "a.zim", 1001)
    with Reader(tmp_path / name) as reader:
        reader.verify()
        assert all(reader.blob(reader.get(path)).read() == body for path, (_, body) in FILES.items())


@pytest.mark.parametrize("missing", ["a.zimaa", "a.zimab", "a.zimac"])
def test_a_missing_part_is_named(tmp_path, missing):
    cut_up(tmp_path / "a.zim", write(tmp_path / "a.zim").bytes // 3 + 1)
    (tmp_path / missing).unlink()
    with pytest.raises(ZimError, match=missing):
        Reader(min(tmp_path.iterdir()))
