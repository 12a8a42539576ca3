"""Compresses an HTML page or fragment to its main content, as Markdown. A template is source, not a page."""

import re

from flowstone.compress import prose
from flowstone.compress.html.content import main_content
from flowstone.compress.html.markdown import headed
from flowstone.compress.options import Ask, Shrunk

_GLANCE = 20_000  # characters
_SOURCE_ENDINGS = (
    ".vue", ".svelte", ".astro", ".jsx", ".tsx", ".php", ".erb", ".ejs", ".hbs", ".j2", ".jinja", ".twig",
    ".md", ".xml", ".svg",
)  # fmt: skip
_PROLOGUE = re.compile(r"(?:[\s\ufeff]|<\?xml[^>]*>|<!--.*?-->)*+", re.DOTALL)
_PAGE = re.compile(r"<(?:!doctype\s+html|html|head|body)[\s>]", re.IGNORECASE)
_FRAGMENT = re.compile(
    r"<(?:div|p|section|article|main|header|nav|table|[uod]l|li|h[1-6]|span|a|form|blockquote|meta|title)[\s>]",
    re.IGNORECASE,
)
_QUOTED = re.compile(r"<(script|style|pre|code|textarea|template)\b.*?(?:</\1|\Z)", re.DOTALL | re.IGNORECASE)
_STATEMENT = re.compile(r"\{%|<%|<\?(?:php|=)|\{\{[#/>]|\{[#:](?:if|each|else)|\s(?:className|on[A-Z]\w+)=\{")
_PLACEHOLDER = re.compile(r"\{\{|\$\{")
_MARKDOWN = re.compile(r"^(?:#{1,6} |```)", re.MULTILINE)


def recognizes(text: str, ask: Ask) -> bool:
    if ask.url is None and ask.name.lower().endswith(_SOURCE_ENDINGS):
        return False
    start = prologue.end() if (prologue := _PROLOGUE.match(text, 0, _GLANCE)) else 0
    page = _PAGE.match(text, start)
    if not page and not _FRAGMENT.match(text, start):
        return False
    if page and ask.url:
        return True
    markup = _QUOTED.sub("", text[start : start + _GLANCE])
    # A served page may keep a placeholder or two for its scripts.
    signs = 3 * len(_STATEMENT.findall(markup)) + len(_PLACEHOLDER.findall(markup))
    if signs * 20 > markup.count("<"):
        return False
    # A README often opens with a centred logo in HTML.
    return bool(page) or (
        "</" in text and text[-200:].rstrip().endswith(">") and not _MARKDOWN.search(markup)
    )


def shrink(text: str, ask: Ask) -> Shrunk | None:
    if ask.lossless:
        return None
    content = main_content(text, ask.url)
    if not (markdown := content.markdown):
        return None  # All that the page has is in its scripts and attributes.
    if not _MARKDOWN.search(markdown, 0, 500):
        markdown = headed(content.title, markdown)
    if part := prose.shrink(markdown, ask):
        return Shrunk(part.text, f"markup and {part.omitted}")
    return Shrunk(markdown, "markup and all but the main content")
