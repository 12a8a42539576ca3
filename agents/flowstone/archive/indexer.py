"""The child process of `index`. Nothing else imports it, since it loads libzim."""

import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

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


_at_work: list[Path] = []


def serve(requests: Iterator[Any]) -> Iterator[None]:
    """Takes a folder and a language, then pages until None. Replies once FOLDER/index.zim has the indexes."""
    for folder, language in requests:
        _at_work.append(Path(folder))
        creator = Creator(Path(folder, "index.zim")).config_compression(Compression.none)
        # With a second worker, the order of the documents would be left to chance.
        with creator.config_nbworkers(1).config_indexing(True, language):
            for path, title, *words in itertools.takewhile(bool, requests):
                creator.add_item(Page(path, title, Words(*words)))
        _at_work.clear()
        yield None


def tidy_up() -> None:
    for folder in _at_work:
        folder.with_suffix(".lock").unlink(missing_ok=True)
        # Renamed first, or libzim's thread could add a file while the others are being removed.
        shutil.rmtree(folder.rename(folder.with_stem(f"{folder.stem}-left")))
