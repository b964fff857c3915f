"""The descriptor of an operation, and the options that operations share."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from streammerge.errors import UsageError
from streammerge.messages import mention, say
from streammerge.options import values
from streammerge.options.declare import declared, fixed_values, flag_of, option
from streammerge.options.registry import Registry
from streammerge.options.selection import Selection
from streammerge.options.urls import public
from streammerge.plan.uses import Uses
from streammerge.records.keys.keyspec import KeyPart
from streammerge.records.schema.folding import Folding
from streammerge.records.schema.layout import Field, Policy
from streammerge.structs import dataclass

Key = tuple[KeyPart, ...] | Callable[[Any], Any]
SEQUENCE_NUMBER = values.integer(-(2**62))
TIME = replace(values.KEY, metavar="FIELD", expected="a field such as time or at:datetime(epoch-ms)")
SORTED_HELP = "The inputs are in key order: check that, and stream in constant memory."
_KEY_HELP = "FIELD[:TYPE][:desc][:nulls-first|nulls-last][:ignore-case]; repeat it or use commas for several."


def key_names(key: Key | None) -> list[str]:
    return [part.field for part in key] if isinstance(key, tuple) else []


def key_option(purpose: str) -> Any:
    return option(None, values.KEY, f"{purpose}: {_KEY_HELP}", short="-k", fixed=True)


def report_option(subject: str) -> Any:
    def read(value: Any) -> str:
        if not re.search(r"(?i)\.html?$", public(path := values.PATH.read(value))):
            raise ValueError
        return str(path)

    page = replace(values.PATH, expected="the name of a file that ends in .html", read=read)
    return option(None, page, f"Write a page of {subject} to this .html file.")


def newest_option() -> Any:
    help = "Of the records with one key, keep the one in which this is greatest, or of equals the last."
    return option(None, replace(values.KEY, metavar="FIELD"), help)


def uses_of_keys(keys: Iterable[Key | None]) -> Uses:
    parts = [part for key in keys if isinstance(key, tuple) for part in key]
    # Such a type says all there is to know. Any other leaves the notation to be detected.
    detected = (part for part in parts if not (part.type and (part.type.spelling.format or not part.type.family)))
    return Uses(frozenset(part.field for part in parts), frozenset(part.field for part in detected))


@dataclass(frozen=True)
class OperationOptions(Selection):
    """An operation adds its own options, and overrides what they imply. The defaults suit a streaming merge."""

    buffer: int = option(1024, values.integer(1), "How many records of a Python input to read ahead.", flag="")
    spool: bool | None = option(None, values.SWITCH, "Let Python inputs spill to disk rather than wait.", flag="")

    def uses(self, input: int) -> Uses:
        """The fields of an input that it uses. Those of every option that is a key count without more ado."""
        keys = (getattr(self, name) for name, each in declared(self).items() if each.value.read is values.KEY.read)
        return uses_of_keys(keys)

    @property
    def selects_afterwards(self) -> bool:
        """Whether its result goes through a selection. An operation may instead see to that itself."""
        return self.selects

    @property
    def passes_records_on(self) -> bool:
        """Else it needs only the fields that it `uses`."""
        return True

    @property
    def needs_every_input(self) -> bool:
        """Whether it needs to hear from every input before it can use the records of any."""
        return True

    def for_live_inputs(self) -> "OperationOptions":
        """With what it implies that some input is live."""
        return self

    def streams(self, input: int) -> bool:
        """Whether it can write before it has all of this input. An operation that streams its first can resume."""
        return True

    def rereads(self, input: int) -> bool:
        """Whether this input is read whole at each start, rather than resumed or followed."""
        return False

    @property
    def needs_all(self) -> bool:
        """Whether it writes nothing before its inputs have ended."""
        return not self.streams(0)

    @property
    def needs_rejects(self) -> bool:
        return False

    def identity(self) -> dict[str, Any]:
        """What a state rests on. Of a key that is its fields, since held records can be keyed anew by any type."""
        values = fixed_values(self).items()
        own = {name: [part.field for part in v] if name.startswith(("key", "time", "per")) else v for name, v in values}
        return own | (self.selection_identity() if self.selects_afterwards or self.drop else {})

    @property
    def key_of_rows(self) -> tuple[str, ...]:
        """The fields by which its records find their rows in a table."""
        return tuple(key_names(getattr(self, "key", None)))

    def output_paths(self, paths: Sequence[str]) -> Sequence[str]:
        """The paths of the outputs, given those that the user gave."""
        return paths or ["-"]

    @property
    def part_size(self) -> int | None:
        """The records in each file of an output that has {n} in its path."""
        return None

    def refuse_unless(self, allowed: bool, needs: str, *names: str) -> None:
        """An option that would be ignored is a mistake to report."""
        for name in () if allowed else names:
            if getattr(self, name) != getattr(type(self), name, {}):
                raise UsageError(
                    say("{} needs {}.", mention(flag_of(name, declared(self)[name])), needs), "Change one or the other."
                )


@dataclass(frozen=True)
class LayoutOptions(OperationOptions):
    layout: Policy | None = option(
        None,
        values.choice("union", "common", "strict", "keep"),
        "The output's fields: all (default), those in every input, the same in every input, or each record's own.",
    )
    missing: Literal["null", "default"] = option(
        "null", values.choice("null", "default"), "Fill a field that a record lacks with null, or its type's default."
    )
    defaults: Mapping[str, str] = option({}, values.DEFAULTS, "Fill one field with this.", flag="--default")

    def __post_init__(self) -> None:
        self.refuse_unless(self.layout != "keep", "another layout than keep", "missing", "defaults")

    @property
    def generated(self) -> Sequence[tuple[Field, str]]:
        """The last fields that the step adds, each with the option that asks for it."""
        return ()

    @property
    def needs_every_field(self) -> bool:
        """Whether what becomes of a record depends on the fields of all the others."""
        return self.layout in ("common", "strict") or self.missing != "null"

    @property
    def shapes(self) -> bool:
        """Whether it asks for anything, so that even Python objects do not pass as they are."""
        return bool(self.layout or self.defaults or self.missing != "null")

    def uses(self, input: int) -> Uses:
        own = Uses(every_name=self.needs_every_field, every_type=self.missing == "default")
        return super().uses(input) | Uses.of_values(self.defaults) | own


@dataclass(frozen=True)
class FoldingOptions(OperationOptions):
    trim: bool = option(False, values.SWITCH, "Match and compare text without its outer spaces.")
    ignore_case: bool = option(False, values.SWITCH, "Match and compare text in any letter case.")
    normalize: bool = option(False, values.SWITCH, "Match and compare text in any Unicode normal form.")

    @property
    def folding(self) -> Folding:
        return Folding(self.trim, self.ignore_case, self.normalize)


@dataclass(frozen=True)
class KeyAndTimeOptions(FoldingOptions):
    """Those that a group and a dedupe both have. Each declares them again, with its own help."""

    key: Key | None = None
    time: Key | None = None
    lateness: float | None = None

    @property
    def goes_by_time(self) -> bool:
        """Whether what it does with a record depends on how far the inputs' time has come."""
        raise NotImplementedError

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"trim": self.trim, "ignore_case": self.ignore_case, "normalize": self.normalize}

    def __post_init__(self) -> None:
        if isinstance(self.time, tuple) and (len(self.time) > 1 or self.time[0].descending):
            raise UsageError(say("{--time} is one ascending field."), "Give any other field in the key.")


@dataclass(frozen=True)
class Operation:
    """All that the command line, job files, `check` and the state know of an operation."""

    name: str
    options: type[OperationOptions]
    step: str  # its `Step` class, as "module:name", which is imported only when it runs
    usage: str  # its arguments, as the usage line shows them
    help: str
    roles: tuple[str, ...] = ()  # of its inputs, if their number is fixed; a glob then counts as one
    ahead: str | None = None  # the class of a node that its inputs go through first, named as `step` is
    rewrite: str | None = None  # a function that may change the plan around it, having looked at its inputs
    several_outputs: bool = False  # it deals its records to them; else each output gets them all
    needs_every_record: bool = False  # a rejected one changes the answer for others
    if_endless: str = ""  # the remedy for an endless input that it does not stream
    exit_code: Callable[[Any, Any], int] = lambda options, summary: 0
    closing: Callable[[Any], str] = lambda summary: ""  # what the command line says at the end, from a step's summary

    def check_count(self, inputs: int) -> None:
        if inputs != (count := len(self.roles) or max(inputs, 1)):
            wanted = (
                f"{('one input', 'two inputs')[count - 1]}, {' and '.join(self.roles)}" if self.roles else "an input"
            )
            remedy = "To read several files as one input, quote a glob: 'part-*.csv'." * (inputs > count)
            raise UsageError(f"{self.name} takes {wanted}, and has {inputs}.", remedy)


OPERATIONS = Registry[Operation](
    None,
    {
        "merge": "streammerge.operations.merge:MERGE",
        "split": "streammerge.operations.split:SPLIT",
        "sort": "streammerge.operations.sort:SORT",
        "diff": "streammerge.operations.diff:DIFF",
        "join": "streammerge.operations.join:JOIN",
        "match": "streammerge.operations.match:MATCH",
        "group": "streammerge.operations.group:GROUP",
        "dedupe": "streammerge.operations.dedupe:DEDUPE",
    },
)
