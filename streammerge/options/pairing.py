"""The options of diff and join."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from streammerge.errors import UsageError
from streammerge.options import values
from streammerge.options.declare import option
from streammerge.options.operations import Key, LayoutOptions, OperationOptions, key_option

FLAGS = ("new", "deleted", "changed", "identical")
How = Literal["inner", "left", "right", "outer", "semi", "anti"]
ColumnOption = str | tuple[str, str | Callable[[Any, Any], Any]]  # its text, or its name and its value

_SORTED_HELP = "The inputs are in key order: check that, and stream in constant memory."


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


def _columns(value: Any) -> tuple[ColumnOption, ...]:
    if isinstance(value, Mapping):
        read = values.TEXT.read
        return tuple((read(name), item if callable(item) else read(item)) for name, item in value.items())
    items = value if isinstance(value, Sequence) and not isinstance(value, str) else [value]
    return tuple(map(values.TEXT.read, items))


_SHARE = values.Value("N|N%", "a count or a percentage, such as 100 or 5%", _share, {"type": ["string", "integer"]})
_FLAG_NAMES = values.Value("FLAGS", f"some of {', '.join(FLAGS)}", _flags, values.NAMES.schema, repeated=True)
_COLUMNS = values.Value(
    "COLUMN",
    "NAME[:TYPE]=EXPRESSION, or a field",
    _columns,
    {"type": ["array", "object"], "items": {"type": "string"}, "additionalProperties": {"type": "string"}},
    repeated=True,
)


@dataclass(frozen=True)
class DiffOptions(LayoutOptions):
    key: Key | None = key_option("What identifies a record")
    sorted: bool = option(False, values.SWITCH, _SORTED_HELP)
    compare: tuple[str, ...] | None = option(None, values.NAMES, "Compare only these fields.")
    ignore: tuple[str, ...] = option((), values.NAMES, "Compare all fields but these.")
    tolerance: Mapping[str, Decimal] = option({}, values.TOLERANCES, "Numbers this close, or closer, are equal.")
    duplicates: Literal["error", "first", "last", "pair"] = option(
        "error",
        values.choice("error", "first", "last", "pair"),
        "What to do with a repeated key: fail (default), keep one, or pair them in order.",
    )
    only: tuple[str, ...] = option(FLAGS, _FLAG_NAMES, "Write only these: new, deleted, changed, identical.")
    flag_field: str = option("flag", values.FIELD, "The name of the flag. Default: flag.")
    changes: str | None = option(None, values.FIELD, "Add this field, with each changed value's from and to.")
    max_deleted: Share | None = option(None, _SHARE, "Fail if more of OLD's records than this are deleted.")
    allow_empty: bool = option(False, values.SWITCH, "Take a zero-byte NEW to mean that everything was deleted.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.compare is not None and self.ignore:
            raise UsageError("--compare and --ignore cannot be combined.", "Give one of them.")


@dataclass(frozen=True)
class JoinOptions(OperationOptions):
    key: Key | None = key_option("The key of both sides")
    key_a: Key | None = option(None, values.KEY, "A's key, where the sides name it differently.")
    key_b: Key | None = option(None, values.KEY, "B's key.")
    how: How | None = option(
        None, values.choice("inner", "left", "right", "outer", "semi", "anti"), "The type of join. Default: inner."
    )
    columns: tuple[ColumnOption, ...] | None = option(
        None,
        _COLUMNS,
        "Write only these: NAME[:TYPE]=EXPRESSION, a field such as in_a.id, or in_a.* for one side's.",
        flag="--column",
        short="-c",
    )
    sorted: bool = option(False, values.SWITCH, _SORTED_HELP)
    lookup: bool = option(False, values.SWITCH, "Hold B in memory, and stream A in its own order.")
    validate: Literal["1:1", "1:m", "m:1", "m:m"] = option(
        "m:m", values.choice("1:1", "1:m", "m:1", "m:m"), "Fail if a key repeats on a side marked 1."
    )
    step: str | None = option(None, values.PATH, "Take the type, keys and columns from an Ataccama plan's Join step.")

    def __post_init__(self) -> None:
        if self.sorted and self.lookup:
            raise UsageError("--sorted and --lookup cannot be combined.", "Give one of them.")
        self.refuse_unless(not self.key, "-k to be left out", "key_a", "key_b")
        if bool(self.key_a) != bool(self.key_b):
            raise UsageError("--key-a and --key-b go together.", "Give both, or -k if the sides name the key alike.")
