"""Reversible compression for language models. Importing the package loads none of its parts."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flowstone.compress.api import compress, retrieve
    from flowstone.compress.html.content import main_content

__all__ = ["compress", "main_content", "retrieve"]


def __getattr__(name: str) -> object:
    if name in __all__:
        return getattr(
            import_module(f"{__name__}.{'html.content' if name == 'main_content' else 'api'}"), name
        )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
