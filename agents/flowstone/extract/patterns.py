"""Regular expressions in rules. RE2 runs them, so a search takes time in proportion to the text."""

import re
from functools import lru_cache
from typing import Any

import re2

# RE2's own classes are ASCII: \w+ would cut "José" short without a word.
_CLASSES = {r"\w": r"\pL\pN\pM_", r"\d": r"\p{Nd}", r"\s": r"\s\pZ"}
# For [^\W\d_], the usual way to say "a letter". RE2 cannot nest sets, so \W is every other category.
_OPPOSITES = {r"\W": r"\pS\pZ\pC\p{Pd}\p{Ps}\p{Pe}\p{Pi}\p{Pf}\p{Po}‿⁀⁔︳︴﹍-﹏＿", r"\D": r"\P{Nd}"}
_TOKEN = re.compile(r"\\u[0-9a-fA-F]{4}|\\.|\[:\w+:\]|\[\^?\]?|.", re.DOTALL)


@lru_cache(maxsize=512)
def compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(_with_unicode_classes(pattern), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        if re.search(r"\(\?<?[=!]|\\[1-9]", pattern):
            cause += ". There is no lookaround or backreference: put a group around the part to keep"
        raise ValueError(cause) from None


def _with_unicode_classes(pattern: str) -> str:
    out = []
    in_set = is_negated = False
    for token in _TOKEN.findall(pattern):
        if token in _CLASSES:
            out.append(_CLASSES[token] if in_set else f"[{_CLASSES[token]}]")
        elif token.lower() in _CLASSES and not in_set:
            out.append(f"[^{_CLASSES[token.lower()]}]")
        elif token in _OPPOSITES and is_negated:
            out.append(_OPPOSITES[token])
        elif token.startswith("\\u") and len(token) == 6:
            out.append(f"\\x{{{token[2:]}}}")
        else:
            out.append(token)
            if in_set:
                in_set = token not in ("]", "[]", "[^]")
                is_negated &= in_set
            else:
                in_set = token.startswith("[") and not token.startswith("[:")
                is_negated = token.startswith("[^")
    return "".join(out)
