"""The media type of each file extension, for a folder's files and for `--skip-type` alike."""

import mimetypes
from functools import cache

_OFFICE = "application/vnd.openxmlformats-officedocument"
_OPEN_DOCUMENT = "application/vnd.oasis.opendocument"
# Judged by content, these would pass for HTML, for a ZIP file, or for the wrong one of audio and video.
_ADDED = {
    ".md": "text/plain",
    ".rst": "text/plain",
    ".xhtml": "application/xhtml+xml",
    ".epub": "application/epub+zip",
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".odp": f"{_OPEN_DOCUMENT}.presentation",
    ".ods": f"{_OPEN_DOCUMENT}.spreadsheet",
    ".odt": f"{_OPEN_DOCUMENT}.text",
    ".flac": "audio/flac",
    ".m4a": "audio/mp4",
    ".mkv": "video/x-matroska",
    ".ogv": "video/ogg",
}


@cache
def media_types() -> dict[str, str]:
    """By extension, with its dot. From Python's own table, so that every machine packs alike."""
    return mimetypes.MimeTypes().types_map[True] | _ADDED
