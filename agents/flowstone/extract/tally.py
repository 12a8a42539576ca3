"""Counts of what a rule found. They add up across pages, to the same sum in any order."""

import msgspec


class Problem(msgspec.Struct, frozen=True, order=True):
    field: str
    value: str
    message: str


class FieldTally(msgspec.Struct, omit_defaults=True):
    seen: int = 0  # the rows, or the nested objects, that could have had a value
    filled: int = 0  # a default does not count
    failed: int = 0
    healed: int = 0
    example: Problem | None = None

    def __add__(self, other: "FieldTally") -> "FieldTally":
        return FieldTally(
            self.seen + other.seen,
            self.filled + other.filled,
            self.failed + other.failed,
            self.healed + other.healed,
            min(filter(None, (self.example, other.example)), default=None),
        )


class Tally(msgspec.Struct, omit_defaults=True):
    rows: int = 0  # before `where`
    fields: dict[str, FieldTally] = {}  # by dotted path
    kept: int = 0  # after `where`
    pages: int = 0
    incomplete: int = 0  # rows that were dropped for want of a required field
    no_details: int = 0  # rows whose detail page is missing

    def __add__(self, other: "Tally") -> "Tally":
        none = FieldTally()
        fields = {
            path: self.fields.get(path, none) + other.fields.get(path, none)
            for path in self.fields | other.fields
        }
        return Tally(
            self.rows + other.rows,
            fields,
            self.kept + other.kept,
            self.pages + other.pages,
            self.incomplete + other.incomplete,
            self.no_details + other.no_details,
        )
