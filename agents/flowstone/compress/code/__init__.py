"""Compresses source code to its imports, types and signatures. The result parses as the source did."""

from flowstone.compress.code.braces import Folding
from flowstone.compress.code.python import Outline
from flowstone.compress.code.source import candidates, parsed
from flowstone.compress.options import Ask, Shrunk


def recognizes(text: str, ask: Ask) -> bool:
    return bool(candidates(text, ask))


def shrink(text: str, ask: Ask) -> Shrunk | None:
    source = None if ask.lossless else parsed(text, ask)
    if source is None:
        return None
    is_python = source.language == "python"
    try:
        folded = Outline(source).text() if is_python else Folding(source).text()
    except RecursionError:
        return None
    if not folded:
        return None
    return Shrunk(folded, "comments and the numbered lines", "# {}" if is_python else "// {}")
