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
from streammerge.options.declare import option
from streammerge.options.urls import public
from streammerge.plan.uses import Uses
from streammerge.records.schema.layout import Field, Policy
from streammerge.records.schema.types import TEXT
from streammerge.structs import dataclass

FLAGS = ("new", "deleted", "changed", "identical")


@dataclass(frozen=True)
class Share:
    """A number of records, or a percentage of them."""

    amount: Decimal
    percent: bool

    def __str__(self) -> str:
        return f"{self.amount}{'%' * self.percent}"


def _share(value: Any) -> Share:
    if not (match := re.fullmatch(r"([0-9]+)|([0-9]+(?:\.[0-9]+)?) ?%", str(value))):
        raise ValueError
    return Share(Decimal(match[1] or match[2]), match[1] is None)


def _flags(value: Any) -> tuple[str, ...]:
    if not (names := values.NAMES.read(value)):
        raise ValueError
    return tuple(map(values.choice(*FLAGS).read, names))


def _page(value: Any) -> str:
    if not re.search(r"(?i)\.html?$", public(path := values.PATH.read(value))):
        raise ValueError
    return str(path)


_PAGE = replace(values.PATH, expected="the name of a file that ends in .html", read=_page)
_SHARE = values.Value("N|N%", "a count or a percentage, such as 100 or 5%", _share, {"type": ["string", "integer"]})
_FLAG_NAMES = values.Value("FLAGS", f"some of {', '.join(FLAGS)}", _flags, values.NAMES.schema, repeated=True)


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
    only: tuple[str, ...] = option(
        FLAGS, _FLAG_NAMES, "Write only these: new, deleted, changed, identical.", fixed=True
    )
    flag_field: str | None = option("flag", values.FIELD, "The name of the flag. Default: flag.", fixed=True)
    changes: str | None = option(
        None, values.FIELD, "Add this field, with each changed value's from and to.", fixed=True
    )
    max_deleted: Share | None = option(None, _SHARE, "Fail if more of OLD's records than this are deleted.")
    allow_empty: bool = option(False, values.SWITCH, "Take a zero-byte OLD or NEW as a snapshot with no records.")
    report: str | None = option(None, _PAGE, "Write a page of the differences to this .html file.")
    exit_code: bool = option(False, values.SWITCH, "Exit with 1 if any record is new, deleted or changed.")

    @property
    def generated(self) -> Sequence[tuple[Field, str]]:
        changes = [(Field(self.changes, TEXT, json=True), say("{--changes}"))] if self.changes else []
        return [*changes, (Field(self.flag_field, TEXT), say("{--flag-field}"))] if self.flag_field else changes

    @property
    def deletion_limit(self) -> Share | None:
        return self.max_deleted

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
    only: tuple[str, ...] = option(FLAGS[:3], _FLAG_NAMES, "Make only these changes: new, deleted, changed.")
    max_deleted: Share | None = option(None, _SHARE, "Fail if more rows than this would be deleted. Default: 50%.")
    dry_run: bool = option(False, values.SWITCH, "Count the changes and check the values, but leave the table alone.")

    @property
    def deletion_limit(self) -> Share | None:
        return self.max_deleted or (Share(Decimal(50), percent=True) if "deleted" in self.only else None)

    @property
    def note(self) -> str:
        if self.dry_run:
            return "It is a dry run, so the table was left as it was."
        left = [flag for flag in FLAGS[:3] if flag not in self.only]
        return f"The {' and '.join(left)} records were not applied to the table." if left else ""

    def without_flag(self) -> "SyncOptions":
        """If only the table gets the records, no flag need take a name that a column may have."""
        return replace(self, flag_field=None)
