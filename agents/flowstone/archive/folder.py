"""A plain folder as an archive's contents. Its files are cleaned exactly as a crawl's captures are."""

import contextlib
import itertools
import os
import stat
import unicodedata
from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote, unquote_to_bytes

from flowstone.archive.contents import FOLDER_HOST, Contents, Label
from flowstone.archive.metadata import MAX_TITLE, fit
from flowstone.archive.record import LEFT_OUT
from flowstone.archive.scratch import FileBodies
from flowstone.content.media import SNIFFED_BYTES, media_type_of, media_types
from flowstone.derive.handler import answer
from flowstone.events.base import Event
from flowstone.events.derived import Document, Links
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.events.facts import Asset, Failure, Page
from flowstone.events.seed import Options
from flowstone.sanitize.clean import needs_cleaning
from flowstone.sanitize.links import is_page
from flowstone.storage.child import Child, ChildDied
from flowstone.urls.identity import seed_url, split

_UNESCAPED = "/!$&'()*+,=:@[]"
_ENDINGS = ("", ".html", ".css")  # as wget's --adjust-extension adds them

HIDDEN = f"{LEFT_OUT} as hidden"
OUTSIDE = f"{LEFT_OUT} as a link out of the folder, which --follow-symlinks would follow"
LOOP = f"{LEFT_OUT} as a link that loops"
REPEATED = f"{LEFT_OUT} as a link to a folder that is packed under another name"
DANGLING = f"{LEFT_OUT} as a link to nothing"
SPECIAL = f"{LEFT_OUT} as no regular file"

MAX_CLEANED = 32 << 20
BYTES_PER_PROCESS = 16 << 20  # of markup: less is cleaned sooner than a process starts

SCRIPT = f"{LEFT_OUT} as a script"
EMPTY = f"{LEFT_OUT} as empty"


class Addresses:
    """`base` ends in "/". A name is a path below the folder."""

    def __init__(self, base: str, names: Collection[str]) -> None:
        self._base = base
        self._host, self._prefix = split(base).host, _decoded(split(base).path)
        self._names = names
        self._alike: dict[str, str | None] = {}  # None where several names are spelled alike
        for name in names:
            key = _loosely(name)
            self._alike[key] = None if key in self._alike else name

    def url(self, name: str) -> str:
        # A crawl takes these two for one page, but two files may differ.
        is_duplicate = name.rpartition("/")[2] == "index.htm" and f"{name}l" in self._names
        return self._base + quote(os.fsencode(name), _UNESCAPED) + ("?htm" if is_duplicate else "")

    def serve(self, url: str) -> str:
        """The URL of the file that answers, or else `url` itself."""
        if "#" in url or not url.startswith(("http://", "https://")):
            return url
        _, host, path, query = split(url)
        path = _decoded(path)
        if host != self._host or not f"{path}/".startswith(self._prefix):
            return url
        name = path[len(self._prefix) :].rstrip("/")
        stems = (name, f"{name}/index.html".lstrip("/"), f"{name}/index.htm".lstrip("/"))
        # wget keeps a query in the file's name. Otherwise it only defeats caches, as in "site.css?v=2".
        tails = (f"?{_decoded(query)}", "") if query else ("",)
        wanted = [stem + tail + ending for tail in tails for ending in _ENDINGS for stem in stems]
        exact = (each for each in wanted if each in self._names)
        alike = filter(None, map(self._alike.get, map(_loosely, wanted)))
        found = next(exact, None) or next(alike, None)
        return self.url(found) if found else url


def _loosely(name: str) -> str:
    """As Windows and macOS compare names, so a site made there may link to "Logo.PNG" as "logo.png"."""
    return unicodedata.normalize("NFC", name).lower()


def _decoded(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text))


class Listing(NamedTuple):
    """Both are keyed by the path below the folder, with "/" between its parts."""

    files: dict[str, os.stat_result]
    passed_over: dict[str, str]


def walk(root: Path, follow_symlinks: bool) -> Listing:
    """Each link to a folder is followed once, so links between folders cannot multiply without end."""
    root = root.resolve()
    listing = Listing({}, {})
    followed: set[Path] = set()
    pending = deque([("", root)])
    while pending:
        prefix, folder = pending.popleft()
        for path in _children(folder):
            name, real = prefix + path.name, path
            reason = HIDDEN if path.name.startswith(".") else None
            try:
                if not reason and path.is_symlink():
                    real = Path(os.path.realpath(path))
                    reason = REPEATED if path in followed else _refusal(path, real, root, follow_symlinks)
                if reason:
                    listing.passed_over[name] = reason
                elif stat.S_ISREG((status := real.stat()).st_mode):
                    listing.files[name] = status
                elif not stat.S_ISDIR(status.st_mode):
                    listing.passed_over[name] = SPECIAL
                elif real == path:
                    pending.appendleft((f"{name}/", real))
                else:  # After all real folders, so that a link is followed from its own place.
                    followed.add(path)
                    pending.append((f"{name}/", real))
            except OSError as error:
                raise unreadable(path, error) from None
    return listing


def unreadable(path: Path, error: OSError) -> InputError:
    return InputError(
        f"Cannot read {path}: {error.strerror}. Make it readable, or move it out of the folder."
    )


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError as error:
        raise unreadable(folder, error) from None


def _refusal(link: Path, real: Path, root: Path, follow_symlinks: bool) -> str | None:
    if not os.path.exists(link):
        return DANGLING
    if link.is_relative_to(real) or root.is_relative_to(real):
        return LOOP
    if follow_symlinks:
        return None
    if not real.is_relative_to(root):
        return OUTSIDE
    return HIDDEN if any(part.startswith(".") for part in real.relative_to(root).parts) else None


class _File(NamedTuple):
    path: Path
    url: str
    media_type: str
    size: int


def read_folder(
    root: Path,
    bodies: FileBodies,
    *,
    main: str | None = None,
    base_url: str | None = None,
    follow_symlinks: bool = False,
    processes: int = 1,
) -> Contents:
    base = _base(base_url)
    found, passed_over = walk(root, follow_symlinks)
    if not found:
        raise InputError(f"{root} has no file to pack. Hidden files, and links out of it, are left out.")
    addresses = Addresses(base, found)
    files = {name: _file(root / name, addresses.url(name), found[name].st_size) for name in sorted(found)}
    seed = base if main is None else _main(root, main, files).url
    date = _date(max(status.st_mtime for status in found.values()))
    for name, file in files.items():
        if needs_cleaning(file.media_type) and file.size > MAX_CLEANED:
            passed_over[name] = f"{LEFT_OUT} as markup larger than the limit of {MAX_CLEANED >> 20} MiB"
        elif not file.size and file.media_type not in ("text/html", "text/css"):
            passed_over[name] = EMPTY
    wanted = [file for name, file in files.items() if name not in passed_over]
    documents, failures, links = [], [], set[str]()
    for event in _derive_all(wanted, bodies, processes):
        if isinstance(event, Document):
            documents.append(event)
        elif isinstance(event, Failure):
            failures.append(event)
        elif isinstance(event, Links):
            links.update(event.targets)
    # Nothing loads a script any more, but a page may offer one to read.
    linked = set(map(addresses.serve, links))
    scripts = {file.url for file in wanted if file.media_type.endswith("javascript")} - linked
    reasons = {addresses.url(name): why for name, why in passed_over.items()} | dict.fromkeys(scripts, SCRIPT)
    failures += [
        Failure(id=url, crawl_id="", at=0, url=url, stage="archive", reason=why)
        for url, why in reasons.items()
    ]
    documents = [document for document in documents if document.url not in scripts]
    if not documents and reasons:
        url = min(reasons)
        raise InputError(f"{root} has no file to pack: {url.removeprefix(base)}, for one, is {reasons[url]}.")
    start = addresses.serve(seed)
    titled = any(document.title for document in documents if document.url == start)
    label = Label(title="" if titled or base_url else fit(root.resolve().name, MAX_TITLE))
    options = Options(scope_prefix=split(base).path)
    return Contents((seed,), date, documents, {}, options, failures, label=label, serve=addresses.serve)


def _base(url: str | None) -> str:
    parts = split(seed_url(f"http://{FOLDER_HOST}/" if url is None else url))
    return f"{parts.origin}{parts.path.rstrip('/')}/"


def _main(root: Path, main: str, files: dict[str, _File]) -> _File:
    starts = (main, os.path.relpath(main, root)) if main else ()
    for start, index in itertools.product(starts, ("", "index.html", "index.htm")):
        file = files.get(Path(os.path.normpath(os.path.join(start, index))).as_posix())
        if file and is_page(file.media_type):
            return file
    page = next((name for name, file in files.items() if is_page(file.media_type)), None)
    cure = f"Give its path below the folder, such as {page}" if page else "It has none, so leave the flag out"
    raise InputError(f"--main {main!r} is no page of {root}. {cure}.")


def _date(newest: float) -> float:
    given = os.environ.get("SOURCE_DATE_EPOCH")
    if given and not (given.isdecimal() and len(given) < 12):
        raise InputError(f"SOURCE_DATE_EPOCH is {given!r}. Set it to a Unix time in seconds, or unset it.")
    return int(given) if given else newest


def _file(path: Path, url: str, size: int) -> _File:
    try:
        with path.open("rb") as file:
            head = file.read(SNIFFED_BYTES)
    except OSError as error:
        raise unreadable(path, error) from None
    return _File(path, url, media_type_of(_named_type(path.name), head, url, "page"), size)


def _named_type(name: str) -> str:
    """wget keeps a query in the name, as in "site.css?v=2", and may add ".html", as in "a.c?log.html"."""
    names = (name,) if name.endswith(".html") else (name.partition("?")[0], name)
    return next(filter(None, (media_types().get(PurePosixPath(each).suffix.lower()) for each in names)), "")


def _derive_all(files: list[_File], bodies: FileBodies, processes: int) -> Iterator[Event]:
    markup = [file for file in files if needs_cleaning(file.media_type)]
    processes = min(processes, sum(file.size for file in markup) // BYTES_PER_PROCESS)
    for file in files:
        if processes < 2 or not needs_cleaning(file.media_type):
            yield from _derive(file, bodies)
        else:
            bodies.lend(file.path)  # XML that is not well-formed is packed as it is.
    if processes >= 2:
        left, scratch = iter(markup), bodies.storage.location
        # The children end first, so that after an error or Ctrl-C no thread waits for one.
        with ThreadPoolExecutor(processes) as threads, contextlib.ExitStack() as stack:
            children = [stack.enter_context(Child(__name__, scratch)) for _ in range(processes)]
            for events in threads.map(_derive_in, children, itertools.repeat(left)):
                yield from events


def _derive_in(child: Child, files: Iterator[_File]) -> list[Event]:
    events = []
    for file in files:
        try:
            child.send(file)
            events += child.receive()
        except ChildDied as cause:
            raise FlowstoneError(f"Cannot pack {file.path}: the process that read it {cause}.") from None
    return events


def serve(files: Iterator[_File], scratch: str) -> Iterator[list[Event]]:
    bodies = FileBodies(Path(scratch))
    return (_derive(file, bodies) for file in files)


def _derive(file: _File, bodies: FileBodies) -> list[Event]:
    is_plain = file.media_type.startswith("text/") and not needs_cleaning(file.media_type)
    fields: dict[str, Any] = {
        "id": file.url,
        "crawl_id": "",
        "at": 0,
        "url": file.url,
        "referrer": None,
        "depth": 0,
        "status": 200,
        "headers": (),
        "media_type": file.media_type,
        "charset": "utf-8" if is_plain else None,
        "sha256": bodies.lend(file.path) if file.size else bodies.put(b""),
        "bytes": file.size,
        "no_digests": True,
    }
    return answer(Page(**fields, title="") if is_page(file.media_type) else Asset(**fields), "", bodies)
