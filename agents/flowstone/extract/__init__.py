"""Rows from pages, by rule files. Importing the package loads none of its parts."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flowstone.extract.relocation import relocate, remember

__all__ = ["relocate", "remember"]


def __getattr__(name: str) -> object:
    if name in __all__:
        return getattr(import_module("flowstone.extract.relocation"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
