"""Reads PDF and DOCX files as simple HTML, in a child process, since a hostile file can hang or crash it."""

import contextlib
import ctypes
import html
import io
import re
import threading
import zipfile
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from flowstone.events.errors import FlowstoneError
from flowstone.storage.child import Child, ChildDied, time_limit

PDF = "application/pdf"
DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
MAX_FILE = 100 << 20
MAX_TEXT = 16_000_000  # characters
MAX_MEMORY = 1 << 30
CPU_SECONDS = 40
LARGER = 1.15  # than the usual letters, for a line to be a heading
MAX_HEADING = 150

_VAGUE = ("application/octet-stream", "application/zip", "application/x-pdf", "binary/octet-stream")
_RAISED = dict(zip("0123456789-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻", strict=True))
_lock = threading.Lock()
_children: list[Child] = []


class Text(NamedTuple):
    html: str  # In a PDF's, each page starts with <a id="page=N">.
    title: str = ""
    author: str = ""
    date: str = ""
    language: str = ""
    scanned: int = 0  # pages that have a picture and no text


def kind_of(media_type: str, url: str) -> str | None:
    ending = url.partition("?")[0].rpartition(".")[2].lower() if media_type in _VAGUE else ""
    return {PDF: "pdf", DOCX: "docx"}.get(media_type) or (ending if ending in ("pdf", "docx") else None)


def read(body: bytes, kind: str) -> Text:
    """Raises FlowstoneError, whose message can follow "it has no digest:"."""
    if len(body) > MAX_FILE:
        raise FlowstoneError(f"it is larger than {MAX_FILE >> 20} MiB")
    with _lock:
        if not (_children and _children[0].is_alive):
            _children[:] = [Child(__name__, max_memory=MAX_MEMORY)]
        try:
            _children[0].send((body, kind))
            found: Text | str = _children[0].receive()
        except ChildDied as death:
            _children.pop().close()
            raise FlowstoneError(f"the process that read it {death}") from None
    if isinstance(found, str):
        raise FlowstoneError(found)
    return found


def serve(requests: Iterator[Any]) -> Iterator[Text | str]:
    for body, kind in requests:
        try:
            with time_limit(10 * CPU_SECONDS, cpu=CPU_SECONDS):
                found = _pdf(body) if kind == "pdf" else _docx(body)
        except Exception as error:
            locked = "password" in str(error).lower()
            yield "it needs a password" if locked else f"it is not a readable {kind.upper()} file"
            continue
        if len(found.html) > MAX_TEXT:
            yield f"it has over {MAX_TEXT:,} characters"
        elif not re.sub(r"<[^>]*>", "", found.html).strip():
            yield "it is a scan, with no text" if found.scanned else "it has no text"
        else:
            yield found


def _docx(body: bytes) -> Text:
    import mammoth  # type: ignore[import-untyped]

    pictures = mammoth.images.img_element(lambda _: {"src": ""})
    markup = mammoth.convert_to_html(
        io.BytesIO(body), convert_image=pictures, style_map="p.Title => h1:fresh"
    ).value
    core = ""
    with zipfile.ZipFile(io.BytesIO(body)) as package, contextlib.suppress(KeyError):
        core = package.read("docProps/core.xml").decode(errors="replace")
    names = ("dc:title", "dc:creator", "dcterms:created", "dc:language")
    found = (re.search(rf"<{name}\b[^<>/]*>([^<]*)", core) for name in names)
    title, author, date, language = (html.unescape(each[1]) if each else "" for each in found)
    return Text(markup, title, author, date, language)


class _Line(NamedTuple):
    text: str
    size: float
    bottom: float


def _pdf(body: bytes) -> Text:
    import pypdfium2 as pdfium  # type: ignore[import-untyped]

    with contextlib.closing(pdfium.PdfDocument(body)) as document:
        pages, scanned = [], 0
        for page in document:
            with contextlib.closing(page):
                pages.append(lines := list(_lines(page.get_textpage())))
                scanned += not lines and any(page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE]))
        facts = document.get_metadata_dict()
    sizes: Counter[float] = Counter()
    for line in (line for lines in pages for line in lines):
        sizes[line.size] += len(line.text)
    usual = max(sizes, key=sizes.__getitem__, default=0)
    larger = sorted((size for size in sizes if size >= LARGER * usual), reverse=True)
    levels = {size: min(level, 4) for level, size in enumerate(larger, 1)}
    markup = "".join(
        f'<a id="page={n}"></a>{"".join(_blocks(lines, levels))}' for n, lines in enumerate(pages, 1)
    )
    date = re.sub(r"^(?:D:)?(\d{4})(\d\d)(\d\d).*", r"\1-\2-\3", facts["CreationDate"])
    return Text(markup, facts["Title"], facts["Author"], date, scanned=scanned)


def _lines(page: Any) -> Iterator[_Line]:
    """PDFium gives them in reading order. Raised digits are written as exponents."""
    from pypdfium2 import raw

    def size_at(index: int) -> float:
        matrix = raw.FS_MATRIX()
        raw.FPDFText_GetMatrix(page, index, matrix)
        return float(round(raw.FPDFText_GetFontSize(page, index) * abs(complex(matrix.c, matrix.d)), 1))

    def base_at(index: int) -> float:
        x, y = ctypes.c_double(), ctypes.c_double()
        raw.FPDFText_GetCharOrigin(page, index, x, y)
        return y.value

    text = "".join(
        chr(min(raw.FPDFText_GetUnicode(page, index), 0x10FFFF)) for index in range(page.count_chars())
    )
    for line in re.finditer(r"[^\s\0][^\r\n]*", text):
        letters, start = list(line[0].rstrip()), line.start()
        for digits in re.finditer(r"(?<=\S)(?=[−-]?\d)", line[0]):
            at = start + digits.start()
            size, base, end = size_at(at - 1), base_at(at - 1), digits.start()
            if (
                letters[end - 1] not in _RAISED.values()
                and size_at(at) < 0.9 * size
                and base_at(at) > base + size / 5
            ):
                while (
                    end < len(letters) and letters[end] in _RAISED and base_at(start + end) > base + size / 5
                ):
                    letters[end], end = _RAISED[letters[end]], end + 1
        # A word that a line's end has broken has one of these in it.
        words = (
            re.sub("[\x02\ufffe]", "", "".join(letters))
            .encode("utf-16", "surrogatepass")
            .decode("utf-16", "replace")
        )
        last = start + len(letters) - 1
        yield _Line(words, sorted(map(size_at, (start, min(start + 1, last), last)))[1], base_at(start))


def _blocks(lines: list[_Line], levels: dict[float, int]) -> Iterator[str]:
    """Lines stay lines, since they may be a table's rows. A gap or another size starts a paragraph."""
    blocks: list[list[_Line]] = []
    for line in lines:
        last = blocks[-1][-1] if blocks else None
        if last and abs(last.bottom - line.bottom) < last.size / 10:  # PDFium ends a line at raised text.
            blocks[-1][-1] = last._replace(text=f"{last.text} {line.text}")
            continue
        is_close = last and last.size == line.size and 0 <= last.bottom - line.bottom < 1.7 * line.size
        blocks += [] if is_close else [[]]
        blocks[-1].append(line)
    for block in blocks:
        texts, level = [html.escape(line.text) for line in block], levels.get(block[0].size)
        if level and 2 < sum(map(len, texts)) <= MAX_HEADING:
            yield f"<h{level}>{' '.join(texts)}</h{level}>"
        else:
            yield f"<p>{'<br>'.join(texts)}</p>"
