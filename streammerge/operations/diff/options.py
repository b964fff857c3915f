"""The options of a diff."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any, Literal

from streammerge.errors import UsageError
from streammerge.messages import say
from streammerge.operations.operation import SORTED_HELP, Key, LayoutOptions, MatchOptions, key_option, newest_option
from streammerge.options import values
from streammerge.options.changes import FLAG_NAMES, FLAGS, HALF, QUOTA, Quota
from streammerge.options.declare import option
from streammerge.options.urls import public
from streammerge.plan.uses import Uses
from streammerge.records.schema.layout import Field, Policy
from streammerge.records.schema.types import TEXT
from streammerge.structs import dataclass


def _page(value: Any) -> str:
    if not re.search(r"(?i)\.html?$", public(path := values.PATH.read(value))):
        raise ValueError
    return str(path)


_PAGE = replace(values.PATH, expected="the name of a file that ends in .html", read=_page)


@dataclass(frozen=True)
class DiffOptions(MatchOptions, LayoutOptions):
    key: Key | None = key_option("What identifies a record")
    sorted: bool = option(False, values.SWITCH, SORTED_HELP, fixed=True)
    compare: tuple[str, ...] | None = option(None, values.NAMES, "Compare only these fields.", fixed=True)
    ignore: tuple[str, ...] = option((), values.NAMES, "Compare all fields but these.", fixed=True)
    tolerance: Mapping[str, Decimal] = option({}, values.TOLERANCES, "Numbers this close, or closer, are equal.")
    duplicates: Literal["error", "first", "last", "pair"] = option(
        "error",
        values.choice("error", "first", "last", "pair"),
        "What to do with a repeated key: fail (default), keep one, or pair them in order.",
    )
    newest: Key | None = newest_option()
    only: tuple[str, ...] = option(FLAGS, FLAG_NAMES, "Write only these: new, deleted, changed, identical.", fixed=True)
    flag_field: str | None = option("flag", values.FIELD, "The name of the flag. Default: flag.", fixed=True)
    changes: str | None = option(
        None, values.FIELD, "Add this field, with each changed value's from and to.", fixed=True
    )
    max_deleted: Quota | None = option(None, QUOTA, "Fail if more of OLD's records than this are deleted.")
    allow_empty: bool = option(False, values.SWITCH, "Take a zero-byte OLD or NEW as a snapshot with no records.")
    report: str | None = option(None, _PAGE, "Write a page of the differences to this .html file.")
    exit_code: bool = option(False, values.SWITCH, "Exit with 1 if any record is new, deleted or changed.")

    @property
    def generated(self) -> Sequence[tuple[Field, str]]:
        changes = [(Field(self.changes, TEXT, json=True), say("{--changes}"))] if self.changes else []
        return [*changes, (Field(self.flag_field, TEXT), say("{--flag-field}"))] if self.flag_field else changes

    @property
    def deletion_limit(self) -> Quota | None:
        return self.max_deleted

    @property
    def is_upsert(self) -> bool:
        """Whether NEW's records are only laid over OLD's, so that what they lack is to be left alone."""
        return "deleted" not in self.only

    @property
    def flags_what_is_left_alone(self) -> bool:
        return True

    @property
    def note(self) -> str:
        """For the reader of its report."""
        return ""

    def streams(self, input: int) -> bool:
        return self.sorted

    def uses(self, input: int) -> Uses:
        named = Uses(frozenset([*(self.compare or ()), *self.ignore]), compared=True)
        return super().uses(input) | named | Uses.of_values(self.tolerance)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.compare is not None and self.ignore:
            raise UsageError(say("{--compare} and {--ignore} cannot be combined."), "Give one of them.")
        self.refuse_unless(self.duplicates == "error", say("{--duplicates} to be left out"), "newest")


@dataclass(frozen=True)
class SyncOptions(DiffOptions):
    """Of a diff whose OLD is a table that the result is applied to. Only NEW's fields are compared."""

    layout: Policy | None = "common"
    only: tuple[str, ...] = option(FLAGS[:3], FLAG_NAMES, "Make only these changes: new, deleted, changed.")
    max_deleted: Quota | None = option(None, QUOTA, "Fail if more rows than this would be deleted. Default: 50%.")
    dry_run: bool = option(False, values.SWITCH, "Count the changes and check the values, but leave the table alone.")

    @property
    def deletion_limit(self) -> Quota | None:
        return self.max_deleted or (HALF if "deleted" in self.only else None)

    @property
    def flags_what_is_left_alone(self) -> bool:
        return False

    @property
    def note(self) -> str:
        if self.dry_run:
            return "It is a dry run, so the table was left as it was."
        left = [flag for flag in FLAGS[:3] if flag not in self.only]
        return f"The {' and '.join(left)} records were not applied to the table." if left else ""

    def without_flag(self) -> "SyncOptions":
        """If only the table gets the records, no flag need take a name that a column may have."""
        return replace(self, flag_field=None)
