"""Compresses source code to its imports, types and signatures. The result parses as the source did."""

from flowstone.compress.code.braces import Folding
from flowstone.compress.code.python import Outline
from flowstone.compress.code.source import candidates, parsed
from flowstone.compress.options import Options, Shrunk


def recognizes(text: str, options: Options) -> bool:
    return bool(candidates(text, options))


def shrink(text: str, options: Options) -> Shrunk | None:
    source = None if options.lossless else parsed(text, options)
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
