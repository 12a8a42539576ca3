"""Formulas as TeX, and raised and lowered text in a form that plain text can hold."""

import re

from turbohtml import Element, Text

# These enclose TeX on its way through the writer, which would escape it.
OPEN, CLOSE = "\ue0f0", "\ue0f1"
MAX_DEPTH = 50

_HOLDERS = ".katex-display, .katex, mjx-container, .mwe-math-element"
_DRAWN = ".MathJax, .MathJax_Preview, .MathJax_Display, .MathJax_CHTML, .MathJax_SVG, .MathJax_SVG_Display"
_FORMS = {
    "mfrac": r"\frac{@0}{@1}",
    "mroot": r"\sqrt[@1]{@0}",
    "msup": "{@0}^{@1}",
    "msub": "{@0}_{@1}",
    "msubsup": "{@0}_{@1}^{@2}",
    "munderover": "{@0}_{@1}^{@2}",
    "mover": r"\overset{@1}{@0}",
    "munder": r"\underset{@1}{@0}",
    "semantics": "@0",
    "maction": "@0",
}
_AROUND = {
    "msqrt": (r"\sqrt{", "", "}"),
    "mfenced": ("(", ",", ")"),
    "mtable": (r"\begin{matrix}", r" \\ ", r"\end{matrix}"),
    "mtr": ("", " & ", ""),
}
_SPECIAL = str.maketrans({c: f"\\{c}" for c in "{}%#&_$"} | dict.fromkeys("\u2061\u2062\u2063", " "))
_SHIFTED = {
    "sup": ("^", dict(zip("0123456789+-−=()n", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾ⁿ", strict=True))),
    "sub": ("_", dict(zip("0123456789+-−=()", "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎", strict=True))),
}
_NO_EXPONENT = re.compile(r"st|nd|rd|th|e|er|re|[oa]|TM|SM|[\W_]*|[.,]\d+|\[.*\]|.{20,}")


def write_formulas(root: Element) -> None:
    if sources := root.select("script[type^='math/tex']"):  # MathJax 2 draws each beside its source.
        root.remove(_DRAWN)
    for source in sources:
        source.replace_with(_formula(source.text, "display" in (source.attr("type") or "")))
    for math in root.find_all("math"):
        given = math.select_one("annotation[encoding*=tex i]")
        tex = given.text if given is not None else math.attr("alttext") or _tex(math, 0)
        holder = math
        while (
            isinstance(holder.parent, Element)
            and (wider := holder.parent.closest(_HOLDERS))
            and wider != root
        ):
            holder = wider
        if holder.parent is not None:
            holder.replace_with(_formula(tex, math.attr("display") == "block"))
    for element in reversed(root.find_all(["sup", "sub"])):
        text, (mark, letters) = element.text.strip(), _SHIFTED[element.tag]
        if (
            element.select_one("a, code")
            or element.closest("a")
            or (mark == "^" and _NO_EXPONENT.fullmatch(text))
        ):
            continue
        is_plain = all(letter in letters for letter in text)
        element.replace_with(Text("".join(letters[each] for each in text) if is_plain else f"{mark}({text})"))


def _formula(tex: str, is_block: bool) -> Element:
    """With nothing in it that Markdown would take for a tag or a link."""
    tex = " ".join(
        tex.replace("`", "'").replace("<", r"\lt ").replace("](", "] (").replace("]:", "] :").split()
    )
    fence = "$$" if is_block else "$"
    return Element("code", children=[Text(f"{OPEN}{fence}{tex}{fence}{CLOSE}")] if tex else [])


def _tex(element: Element, depth: int) -> str:
    inner = [child for child in element if isinstance(child, Element)]
    if not inner or depth > MAX_DEPTH:
        text = element.text.strip().translate(_SPECIAL)
        return rf"\text{{{element.text.translate(_SPECIAL)}}}" if element.tag == "mtext" else text
    parts = [_tex(child, depth + 1) for child in inner if child.tag != "mphantom"]
    if form := _FORMS.get(element.tag):
        written = re.sub(r"@(\d)", lambda slot: "".join(parts[int(slot[1]) : int(slot[1]) + 1]), form)
        return re.sub(r"^\{(.)\}", r"\1", written)
    before, between, after = _AROUND.get(element.tag, ("", "", ""))
    return before + between.join(parts) + after


def released(text: str) -> str:
    """Of the writer's output."""
    return re.sub(f"`?{OPEN}([^<`{OPEN}{CLOSE}]*){CLOSE}`?", _released, text) if OPEN in text else text


def _released(found: re.Match[str]) -> str:
    return found[1].replace("](", "] (")
