"""Shuffled, cut and nested hostile markup, judged on a second parse of the output."""

import base64
import random
import re

import pytest
import tinycss2
import turbohtml
from tests.sanitize.cleaning import pack
from tests.sanitize.hostile import MARKUP

OUTSIDE = "http://gone.test/x"
TAGS = (
    "svg math mtext mglyph foreignObject desc title textarea style noscript template table select xmp form a"
)
GLUE = [f"<{end}{tag}>" for tag in TAGS.split() for end in ("", "/")]
GLUE += ["<!--", "-->", "<![CDATA[", "]]>", '"', "'", ">", "\0", "&#0;", "\\0 ", "<p title='", "<plaintext>"]
LOADS = {"src", "srcset", "href", "xlink:href", "data", "poster", "background", "ping", "action"}


def css_faults(tokens):
    for token in tokens:
        inner = getattr(token, "arguments", None) or getattr(token, "content", [])
        loads = token.type == "url" or (token.type == "function" and token.lower_name in ("url", "image-set"))
        if loads and re.match(r"""[\w-]+\(["']?http""", token.serialize()):
            yield token.serialize()
        yield from css_faults(inner)


def faults(markup, scripting):
    document = turbohtml.parse(markup, scripting=scripting, allow_declarative_shadow_roots=False)
    for element in document.select("*"):
        if element.tag == "script":
            yield element.html
        css = element.text if element.tag == "style" else element.attr("style") or ""
        yield from css_faults(tinycss2.parse_component_value_list(css))
        if element.matches("set[attributeName=href]"):
            yield element.html
        if element.matches("meta[http-equiv=refresh]") and "http" in (element.attr("content") or ""):
            yield element.html
        for name in element.attrs:
            value = element.attr(name) or ""
            url = re.sub(r"[\0- ]", "", value).lower()
            if name == "data" and element.tag != "object":
                continue
            clicked = element.tag == "a" and name.endswith("href")
            if name.startswith("on") or (name in LOADS and url.startswith("javascript:")):
                yield name, value
            elif name == "srcdoc":
                yield from faults(value, scripting)
            elif name in LOADS and url.startswith(("data:text/html", "data:image/svg")):
                header, _, payload = value.partition("#")[0].partition(",")
                yield from faults(base64.b64decode(payload) if "base64" in header else payload, scripting)
            elif name in LOADS and not clicked and url.startswith(("http", "//")):
                yield name, value


def shuffled(rng):
    pieces = rng.choices(MARKUP, k=rng.randint(1, 3)) + rng.choices(GLUE, k=rng.randint(0, 8))
    rng.shuffle(pieces)
    text = "".join(pieces)
    for _ in range(rng.randint(0, 3)):
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(GLUE) + text[at + rng.choice((0, 0, 5)) :]
    return text.replace("OUT", OUTSIDE)


@pytest.mark.parametrize("seed", range(3))
def test_output_parses_to_no_script_and_no_outside_request(seed):
    rng = random.Random(seed)
    inputs = [shuffled(rng) for _ in range(500)]
    assert sum(any(faults(markup, True)) for markup in inputs) > 200, "the check must see real faults"
    for markup in inputs:
        output, _ = pack(markup, locate=lambda url: None)
        assert "\0" not in output
        assert not [*faults(output, True), *faults(output, False)], markup
