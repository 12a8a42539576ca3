"""Compresses an HTML page or fragment to its main content, as Markdown. A template is source, not a page."""

import re

from flowstone.compress import prose
from flowstone.compress.html.content import main_content
from flowstone.compress.html.markdown import headed
from flowstone.compress.options import Options, Shrunk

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


def recognizes(text: str, options: Options) -> bool:
    if options.url is None and options.name.lower().endswith(_SOURCE_ENDINGS):
        return False
    start = prologue.end() if (prologue := _PROLOGUE.match(text, 0, _GLANCE)) else 0
    page = _PAGE.match(text, start)
    if not page and not _FRAGMENT.match(text, start):
        return False
    if page and options.url:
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


def shrink(text: str, options: Options) -> Shrunk | None:
    if options.lossless:
        return None
    content = main_content(text, options.url)
    if not (markdown := content.markdown):
        return None  # All that the page has is in its scripts and attributes.
    if not _MARKDOWN.search(markdown, 0, 500):
        markdown = headed(content.title, markdown)
    if part := prose.shrink(markdown, options):
        return Shrunk(part.text, f"markup and {part.omitted}")
    return Shrunk(markdown, "markup and all but the main content")
