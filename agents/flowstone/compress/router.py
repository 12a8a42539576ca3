"""Recognizes content and hands it to its compressor."""

from importlib import import_module

from flowstone.compress import tokens
from flowstone.compress.ask import Ask

KINDS = {"json": "data", "html": "markup", "search": "grep", "code": "code", "log": "logs", "prose": "prose"}


def route(text: str, ask: Ask, ref: str, kind: str | None = None) -> tuple[str, str]:
    for name in [kind] if kind else KINDS:
        try:
            module = import_module(f"flowstone.compress.{KINDS[name]}")
            if not kind and not module.recognizes(text, ask):
                continue
            shrunk = module.shrink(text, ask)
        except Exception:
            continue
        if shrunk:
            marker = f"[omitted {shrunk.omitted or 'layout'}; flowstone retrieve {ref[:16]}]"
            output = f"{shrunk.text.rstrip()}\n{(shrunk.comment or '{}').format(marker)}\n"
            if len(output) < len(text) and tokens.count(output) < tokens.count(text):
                return output, name
        return text, name
    return text, "prose"
