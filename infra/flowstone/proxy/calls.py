"""What a tool's call says of its result: whether it may be shortened, and for what. Pure."""

import re
from collections.abc import Collection
from urllib.parse import urlsplit

from flowstone.compress.options import Options
from flowstone.proxy.dialect import Call
from flowstone.proxy.splice import dumped
from flowstone.urls.identity import is_address

MAX_QUERY = 1000

_QUERY_KEYS = ("prompt", "question", "query", "q")
_FILE_KEYS = ("file_path", "filePath", "target_file", "absolute_path", "notebook_path", "filename", "file")
_COMMAND_KEYS = ("command", "commands", "cmd", "script", "input")
_READS = re.compile(
    r"(?<![a-z])(?:read|view|open|cat|skill|edit|editor|write|patch|contents?|flowstone)(?![a-z])"
)
_LISTS = re.compile(r"grep|glob|search|find|list|(?<![a-z])ls")
_PRINTS = re.compile(
    r"(?:^|[;&(\n\"'`]|-l?c|xargs(?: -\S+)*|-exec|sudo) *(?:\S*/)?"
    r"(cat|bat|head|tail|sed|nl|less|more|type|Get-Content|git (?:show|blame|cat-file)) "
    r"((?:[^;&|\n'\"]|'[^'\n]*'|\"[^\"\n]*\")*)"
    r"(\|(?!\|| *(?:head|tail|sed|nl|cat)\b))?"
)
_LOG = re.compile(r"\.(?:log|out|jsonl)\b|/logs?/|syslog")
_REF = re.compile(r"[0-9a-f]{16}")


def options_for(call: Call, question: str, refs: Collection[str], lossless: bool) -> Options | None:
    """None where the model, or a program, needs the very text."""
    written = dumped(call.arguments)
    is_original = "flowstone retrieve" in written or any(ref in refs for ref in _REF.findall(written))
    is_original |= call.name.endswith("retrieve") and "ref" in call.arguments
    if call.is_for_code or is_original or _is_read(call):
        return None
    url = next((each for each in _strings(call, ("url",)) if _is_published(each)), None)
    asked = " ".join(_strings(call, _QUERY_KEYS))[:MAX_QUERY]
    return Options(
        # Only a page is cut for a query. What a search finds has been chosen for it already.
        query=asked if url and asked and not _LISTS.search(_words(call.name)) else None,
        hint=" ".join([*_strings(call, ("pattern", "search")), asked, question]).strip()[: 2 * MAX_QUERY]
        or None,
        is_result=True,
        lossless=lossless,
        name=url or "",
        url=url,
    )


def _is_read(call: Call) -> bool:
    name = _words(call.name)
    if _READS.search(name) and not re.search(r"dir|folder|logs?\b", name):
        return True
    if _strings(call, _FILE_KEYS) or (_strings(call, ("path",)) and re.search(r"file(?!s)", name)):
        return not _LISTS.search(name)
    command = "\n".join(_strings(call, _COMMAND_KEYS))[:20_000]
    return any(not (found[3] or _LOG.search(found[2])) for found in _PRINTS.finditer(command))


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower()


def _is_published(url: str) -> bool:
    """A page on the developer's own machine is one that they are working on."""
    try:
        host = urlsplit(url).hostname or ""
    except ValueError:
        return False
    return (
        url.startswith("http")
        and "." in host
        and not (is_address(host) or host.endswith((".localhost", ".test")))
    )


def _strings(call: Call, keys: tuple[str, ...]) -> list[str]:
    values = (call.arguments.get(key) for key in keys)
    return [
        each
        for value in values
        for each in (value if isinstance(value, list) else [value])
        if isinstance(each, str)
    ]
