"""The options of a diff."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any, Literal

from streammerge.errors import UsageError
from streammerge.formats.options import InputOptions
from streammerge.messages import say
from streammerge.operations.operation import (
    SORTED_HELP,
    FoldingOptions,
    Key,
    LayoutOptions,
    key_option,
    newest_option,
    report_option,
)
from streammerge.options import values
from streammerge.options.changes import FLAG_NAMES, FLAGS, HALF, QUOTA, Quota
from streammerge.options.declare import Option, declared, mentioned, option, read_values
from streammerge.plan.uses import Uses
from streammerge.records.schema.layout import Field, Policy
from streammerge.records.schema.types import TEXT
from streammerge.report.findings import MOST_RECORDS
from streammerge.structs import dataclass

log = logging.getLogger("streammerge")


_OF_ALL_TABLES = {"tables", "per_table", "report", "exit_code", "flag_field", "follow", "lost", "buffer", "spool"}


def _of_a_table() -> dict[str, Option]:
    every = declared(InputOptions) | declared(DiffOptions)
    return {name: each for name, each in every.items() if name not in _OF_ALL_TABLES}


def _per_table(value: Any) -> dict[str, dict[str, Any]]:
    if not (isinstance(value, Mapping) and all(isinstance(each, Mapping) for each in value.values())):
        raise ValueError
    return {values.TEXT.read(table): read_values(_of_a_table(), own, mentioned) for table, own in value.items()}


_PER_TABLE = values.Value(
    "NAME",
    'the options of each table, such as {orders = {key = "no"}}',
    _per_table,
    {"type": "object", "additionalProperties": {"type": "object"}},
    section=_of_a_table,
)


@dataclass(frozen=True)
class DiffOptions(FoldingOptions, LayoutOptions):
    key: Key | None = key_option("What identifies a record, if not a table's primary key or the whole record")
    sorted: bool = option(False, values.SWITCH, SORTED_HELP, fixed=True)
    compare: tuple[str, ...] | None = option(None, values.NAMES, "Compare only these fields.", fixed=True)
    ignore: tuple[str, ...] = option((), values.NAMES, "Compare all fields but these.", fixed=True)
    tolerance: Mapping[str, Decimal] = option({}, values.TOLERANCES, "Numbers this close, or closer, are equal.")
    duplicates: Literal["error", "first", "last", "pair"] = option(
        "error",
        values.choice("error", "first", "last", "pair"),
        "What to do with a repeated key: fail (default), keep one, or pair them, identical ones first.",
    )
    newest: Key | None = newest_option()
    only: tuple[str, ...] = option(FLAGS, FLAG_NAMES, "Write only these: new, deleted, changed, identical.", fixed=True)
    flag_field: str | None = option("flag", values.FIELD, "The name of the flag. Default: flag.", fixed=True)
    changes: str | None = option(
        None, values.FIELD, "Add this field, with each changed value's from and to.", fixed=True
    )
    max_deleted: Quota | None = option(None, QUOTA, "Fail if more of OLD's records than this are deleted.")
    allow_empty: bool = option(False, values.SWITCH, "Take a zero-byte OLD or NEW as a snapshot with no records.")
    report: str | None = report_option("the differences")
    exit_code: bool = option(False, values.SWITCH, "Exit with 1 if any record is new, deleted or changed.")
    tables: tuple[str, ...] = option((), values.NAMES, "Of two sets, compare only these tables.")
    per_table: Mapping[str, Mapping[str, Any]] = option(
        {}, _PER_TABLE, "The options after this are for this table of the sets alone.", flag="--table"
    )
    most_listed: int = MOST_RECORDS  # of each kind of record, in the report
    shared: frozenset[str] = frozenset()  # the options that are for every table of a set, as far as it has their fields

    @property
    def generated(self) -> Sequence[tuple[Field, str]]:
        changes = [(Field(self.changes, TEXT, json=True, role="changes"), say("{--changes}"))] if self.changes else []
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

    def tell_of_no_key(self, inputs: Sequence[str], flags: Mapping[str, int], key: Sequence[str] | None) -> None:
        """The diff has compared whole records. `key` is one that it has found to be unique on both sides."""
        advice = say(" {-k:{}} is unique on both sides, and would tell what has changed.", ",".join(key)) if key else ""
        told = "{} and {} have no key, so whole records were compared, and none counts as changed.{}"
        log.warning("%s", say(told, *inputs, advice))

    def streams(self, input: int) -> bool:
        return self.sorted

    def uses(self, input: int) -> Uses:
        reads_all = bool(self.report) or not self.key or "key" in self.shared or self.duplicates == "pair"
        named = Uses(
            frozenset([*(self.compare or ()), *self.ignore]), every_name=reads_all, every_type=reads_all, compared=True
        )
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

    def tell_of_no_key(self, inputs: Sequence[str], flags: Mapping[str, int], key: Sequence[str] | None) -> None:
        """Records can be added without a key, but no row can be found."""
        if flags["deleted"] and "deleted" in self.only:
            problem = f"{inputs[0]} has no primary key, and has rows that {inputs[1]} lacks or has changed."
            raise UsageError(
                problem, say("Give that table's key, as in {--table:NAME} {-k:{}}.", ",".join(key or ["id"]))
            )

    def without_flag(self) -> "SyncOptions":
        """If only the table gets the records, no flag need take a name that a column may have."""
        return replace(self, flag_field=None)
