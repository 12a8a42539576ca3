"""The child process of `index`. It imports nothing of Flowstone, and nothing imports it.

Run as `indexer.py FOLDER LANGUAGE`, it reads a JSON line for each page, then `null`, and writes
FOLDER/index.zim, which has empty pages and their indexes. If its input closes, the parent is gone:
it removes the folder and exits.
"""

import contextlib
import json
import os
import shutil
import sys
import threading
from pathlib import Path
from typing import NoReturn

from libzim.writer import Compression, Creator, Hint, IndexData, Item, StringProvider


class Words(IndexData):  # type: ignore[misc]  # libzim is not marked as typed
    """Given these, libzim neither parses HTML nor folds accents, which is most of its usual work."""

    def __init__(self, title: str, keywords: str, text: str, length: int) -> None:
        self._title, self._keywords, self._text, self._length = title, keywords, text, length

    def has_indexdata(self) -> bool:
        return True

    def get_title(self) -> str:
        return self._title

    def get_content(self) -> str:
        return self._text

    def get_keywords(self) -> str:
        return self._keywords

    def get_wordcount(self) -> int:
        return self._length


class Page(Item):  # type: ignore[misc]
    def __init__(self, path: str, title: str, words: Words) -> None:
        super().__init__()
        self._path, self._title = path, title
        self.get_indexdata = lambda: words

    def get_path(self) -> str:
        return self._path

    def get_title(self) -> str:
        return self._title

    def get_mimetype(self) -> str:
        return "text/html"

    def get_contentprovider(self) -> StringProvider:
        return StringProvider(b"")

    def get_hints(self) -> dict[Hint, int]:
        return {Hint.FRONT_ARTICLE: True, Hint.COMPRESS: False}


def main(folder: Path, language: str) -> None:
    creator = Creator(folder / "index.zim").config_compression(Compression.none)
    # With a second worker, the order of the documents would be left to chance.
    with creator.config_nbworkers(1).config_indexing(True, language):
        while (line := sys.stdin.buffer.readline()) != b"null\n":
            if not line.endswith(b"\n"):
                _leave(folder)
            path, title, *words = json.loads(line)
            creator.add_item(Page(path, title, Words(*words)))
        threading.Thread(target=_watch, args=[folder], daemon=True).start()


def _watch(folder: Path) -> NoReturn:
    """Finishing a large index takes minutes, in which the parent may die too."""
    os.read(sys.stdin.fileno(), 1)
    _leave(folder)


def _leave(folder: Path) -> NoReturn:
    with contextlib.suppress(OSError):
        # Renamed first, or libzim's thread could add a file while the others are being removed.
        shutil.rmtree(folder.rename(folder.with_stem(f"{folder.stem}-left")))
    folder.with_suffix(".lock").unlink(missing_ok=True)
    os._exit(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
