import contextlib
import io
import os
import plistlib
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from PIL import Image
from tests.support.archives import follow

from flowstone.events.errors import FlowstoneError, InputError
from flowstone.viewer import executable, freezer, window
from flowstone.zim.reader import Reader
from flowstone.zim.source import ZimError
from flowstone.zim.writer import Writer

FLOWSTONE = Path(sys.executable).with_name("flowstone")
TITLE = 'Caves\nExec=touch x \\n "$(y)" <b>'


def site(path, download=b"film"):
    Image.new("RGB", (48, 48), "red").save(icon := io.BytesIO(), "PNG")
    with Writer(path, ["text/html", "text/plain", "image/png", "video/mp4"]) as writer:
        writer.add("h/index.html", "text/html", [b"<p>Limestone"], title="Caves", front=True)
        writer.add("h/download", "video/mp4", [download])  # of a type that is stored uncompressed
        writer.add("Title", "text/plain", [TITLE.encode()], namespace="M")
        writer.add("Illustration_48x48@1", "image/png", [icon.getvalue()], namespace="M")
        writer.finish("h/index.html")
    return path


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return site(tmp_path_factory.mktemp("executable") / "site.zim")


@pytest.fixture(scope="module")
def program(archive):
    return executable.build(archive, archive.with_name("site.run"), base=None, app=False)[0]


@contextlib.contextmanager
def started(*command, **environment):
    with subprocess.Popen(
        command,
        env={"PATH": "", **environment},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            address = process.stdout.readline()
            assert address, process.stderr.read()
            yield process, urlsplit(address.strip()).port
        finally:
            process.terminate()


def test_a_copy_serves_its_site_with_an_empty_environment(program, tmp_path):
    with started(shutil.copy(program, tmp_path / "é copy"), "--no-browser") as (_, port):
        assert b"Limestone" in follow(port, "/h/index.html")[1].body
        assert b"<mark>Limestone</mark>" in follow(port, "/_flowstone/search?q=lime")[1].body


@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_stopping_leaves_nothing_behind(program, tmp_path, send, number):
    with started(program, "--no-browser", TMPDIR=tmp_path) as (process, _):
        send(process.pid, number)
        assert process.wait(10) == 0
        assert "Traceback" not in process.stderr.read()
    assert not list(tmp_path.iterdir())


def test_the_browser_gets_the_users_library_path_and_an_unvisited_viewer_ends(program, tmp_path):
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "$1 $LD_LIBRARY_PATH$_PYI_ARCHIVE_FILE"\n')
    browser.chmod(0o755)
    with started(program, "--idle=1", BROWSER=browser, LD_LIBRARY_PATH="/mine") as (process, port):
        assert process.stdout.readline() == f"http://127.0.0.1:{port}/ /mine\n"
        assert process.wait(20) == 0


@pytest.mark.parametrize("farthest", [executable.FARTHEST_COOKIE, 0], ids=["near", "far"])
def test_an_archive_may_hold_a_frozen_program(program, tmp_path, monkeypatch, farthest):
    monkeypatch.setattr(executable, "FARTHEST_COOKIE", farthest)
    # Cut at the front, so that it could not start in the viewer's place.
    inner = freezer.viewer().read_bytes()[-100_000:]
    [packed] = executable.build(site(tmp_path / "a.zim", inner), tmp_path / "a", base=program, app=False)
    with started(packed, "--no-browser") as (_, port):
        assert follow(port, "/h/download")[1].body == inner


def test_a_base_loses_its_earlier_archive(program, archive, tmp_path):
    [other] = executable.build(site(tmp_path / "a.zim", b"other"), tmp_path / "a", base=program, app=False)
    executable.build(archive, other, base=other, app=False)
    assert other.read_bytes() == program.read_bytes()


@pytest.mark.parametrize("lost", [1, 500])
def test_a_truncated_copy_says_so(program, tmp_path, lost):
    cut = Path(shutil.copy(program, tmp_path))
    os.truncate(cut, cut.stat().st_size - lost)
    done = subprocess.run([cut, "--no-browser"], capture_output=True, text=True, timeout=20)
    assert (done.returncode, "is truncated" in done.stderr) == (2, True)
    with pytest.raises(ZimError, match="is truncated"):
        Reader(cut)


@pytest.mark.parametrize("opener", [[], [FLOWSTONE, "open"]], ids=["itself", "open"])
def test_the_plain_archive_comes_back_out_and_overwrites_nothing(program, archive, tmp_path, opener):
    command = [*opener, program, "--extract", tmp_path / "out.zim"]
    assert [subprocess.run(command, timeout=20).returncode for _ in range(2)] == [0, 2]
    assert (tmp_path / "out.zim").read_bytes() == archive.read_bytes()


def test_an_archive_is_read_at_an_offset(archive, tmp_path):
    (tmp_path / "a").write_bytes(b"before" + archive.read_bytes() + b"after")
    with Reader(tmp_path / "a", offset=6) as reader:
        reader.verify()
        assert reader.metadata("Title") == TITLE.encode()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda viewer: b"",
        lambda viewer: viewer[: len(viewer) // 2],
        lambda viewer: b"text" + viewer,
        lambda viewer: viewer.replace(freezer.SCRIPT.encode(), freezer.SCRIPT.upper().encode()),
    ],
    ids=["empty", "truncated", "no program", "another frozen program"],
)
def test_a_base_that_is_no_viewer_is_refused(tmp_path, spoil):
    (tmp_path / "base").write_bytes(spoil(freezer.viewer().read_bytes()))
    with pytest.raises(InputError, match="not a Flowstone viewer"):
        executable.check(tmp_path / "base")


def test_a_desktop_entry_keeps_title_and_path_as_text(program, archive, tmp_path):
    target = tmp_path / 'a "b" $c 100% \\=.run'
    _, entry, icon = executable.build(archive, target, base=program, app=True)
    lines = [line.replace("\\\\", "\\").split("=", 1) for line in entry.read_text().splitlines()[1:]]
    assert [key for key, _ in lines] == ["Type", "Name", "Exec", "Terminal", "Icon"]
    fields = dict(lines)
    assert (fields["Name"], fields["Icon"]) == (TITLE.replace("\n", " "), str(icon))
    assert shlex.split(re.sub(r"%(%)|\\(\$)", r"\1\2", fields["Exec"]))[-1] == str(target)


def pack_for(magic, archive, folder):
    """Only a base's first bytes tell its system, so this one stands in for a foreign one."""
    (base := folder / "base").write_bytes(magic + freezer.viewer().read_bytes()[4:])
    return executable.build(archive, folder / executable.default_name("a.org", base), base=base, app=True)


def test_a_macos_base_gets_a_bundle(archive, tmp_path):
    packed, bundle = pack_for(b"\xcf\xfa\xed\xfe", archive, tmp_path)
    info = plistlib.loads((bundle / "Contents/Info.plist").read_bytes())
    assert (bundle.name, info["CFBundleName"]) == ("a.org.app", TITLE.replace("\n", " "))
    assert (bundle / "Contents/MacOS" / info["CFBundleExecutable"]).read_bytes() == packed.read_bytes()
    assert (bundle / "Contents/Resources" / info["CFBundleIconFile"]).read_bytes().startswith(b"icns")


def test_a_windows_base_gets_an_exe_and_an_icon(archive, tmp_path):
    assert [path.name for path in pack_for(b"MZ\x90\0", archive, tmp_path)] == ["a.org.exe", "a.org.ico"]


@pytest.mark.parametrize(
    ("module", "check", "cure"),
    [
        ("PyInstaller", freezer.check, "flowstone[executable]"),
        ("webview", window.toolkit, "flowstone[window]"),
        ("qtpy", window.toolkit, "pywebview[qt6]"),
    ],
)
def test_what_is_missing_prints_its_install_command(monkeypatch, module, check, cure):
    monkeypatch.setenv("DISPLAY", ":0")
    for name in (module, "gi"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(FlowstoneError, match=re.escape(f"pip install '{cure}'")):
        check()


@pytest.mark.parametrize(
    ("url", "admitted"),
    [
        ("http://127.0.0.1:80/h/page", True),
        ("http://127.0.0.1:8080/", False),
        ("http://127.0.0.1:80@example.org/", False),
        ("file:///home/", False),
    ],
)
def test_the_window_loads_only_the_archive(url, admitted):
    assert window.admit("http://127.0.0.1:80/", url, clicked=False) is admitted


@pytest.mark.parametrize("place", [None, 5000, -60])
def test_verify_notices_a_damaged_program(program, tmp_path, place):
    content = bytearray(program.read_bytes())
    if place:
        content[place] ^= 1
    (copy := tmp_path / "copy.run").write_bytes(content)
    said = subprocess.run([FLOWSTONE, "verify", copy, "--no-browser"], capture_output=True, text=True)
    assert ("does not match its checksum" in said.stderr) == bool(place) == (said.returncode == 2)
