"""Packing with the search index, beside zimwriterfs on the same files.

    python -m tests.benchmarks.packing /usr/share/doc/python3.11/html [--keep FOLDER]

Each packer runs as a new process, and its CPU time includes its children's. Sanitizing, which a crawl
does as pages arrive and zimwriterfs never does, is timed by itself.
"""

import argparse
import mimetypes
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

SITE = "https://example.org/"


def pack(work, target, no_index):
    from flowstone.archive.contents import Contents
    from flowstone.archive.pack import pack
    from flowstone.events.seed import Options
    from flowstone.storage.bodies import BodyStore
    from flowstone.storage.files import Storage

    documents = pickle.loads((work / "documents").read_bytes())
    contents = Contents((SITE,), 1_700_000_000, documents, {}, Options(no_index=no_index))
    packed = pack(contents, BodyStore(Storage(str(work / "store"))), target)
    if packed.unindexed:
        sys.exit(f"No index: {packed.unindexed}")


def capture(work):
    from tests.support.archives import Captures

    captures, site = Captures(work), work / "site"
    for file in sorted(path for path in site.rglob("*") if path.is_file()):
        media_type = mimetypes.guess_type(file)[0] or "application/octet-stream"
        captures.add(SITE + quote(file.relative_to(site).as_posix()), file.read_bytes(), media_type)
    (work / "documents").write_bytes(pickle.dumps(captures.documents))
    return len(captures.documents)


def measure(name, command, target):
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed.")
    cpu, block, size = usage.ru_utime + usage.ru_stime, time.monotonic() - start, target.stat().st_size
    print(f"{name:24} {cpu:6.1f} CPU s {block:6.1f} s {size / 1e6:7.2f} MB", flush=True)
    return cpu, size


def compare(source, work):
    from PIL import Image

    # Links become files, and what a crawl never stores is given to neither packer.
    unused = shutil.ignore_patterns("*.js", ".*")
    shutil.copytree(source, work / "site", ignore=unused, ignore_dangling_symlinks=True)
    Image.new("RGB", (48, 48)).save(work / "site/illustration.png")
    start = time.process_time()
    files = capture(work)
    print(f"{files:,} files, sanitized and stored in {time.process_time() - start:.1f} CPU s")
    ours = [sys.executable, "-m", __spec__.name, work, "--pack"]
    measure("Flowstone, --no-index", [*ours, work / "plain.zim", "--no-index"], work / "plain.zim")
    cpu, size = measure("Flowstone", [*ours, work / "ours.zim"], work / "ours.zim")
    labels = [f"--{name}=site" for name in ("name", "title", "description", "creator", "publisher")]
    flags = ["--welcome=index.html", "--illustration=illustration.png", "--language=eng", *labels]
    theirs = work / "theirs.zim"
    their_cpu, their_size = measure("zimwriterfs", ["zimwriterfs", *flags, work / "site", theirs], theirs)
    print(f"Flowstone takes {cpu / their_cpu:.0%} of the CPU time, for {size / their_size - 1:+.1%} bytes.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a site with an index.html")
    parser.add_argument("--keep", type=Path, help="a new folder for the archives")
    parser.add_argument("--pack", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--no-index", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.pack:
        pack(given.folder, given.pack, given.no_index)
    else:
        with tempfile.TemporaryDirectory() as work:
            compare(given.folder, given.keep or Path(work))


if __name__ == "__main__":
    main()
