"""Finds remembered elements again after a page has changed, and says nothing when unsure."""

from flowstone.extract.relocation.fingerprints import (
    Mark,
    Match,
    relocate,
    relocate_in,
    remember,
    remember_elements,
)

__all__ = ["Mark", "Match", "relocate", "relocate_in", "remember", "remember_elements"]
