"""`--where` and `--column`, which an input, an operation and an output all take."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from streammerge.options import values
from streammerge.options.declare import Options, option
from streammerge.structs import dataclass

ColumnOption = str | tuple[str, str | Callable[..., Any]]  # its text, or its name and its value


def _columns(value: Any) -> tuple[ColumnOption, ...]:
    if isinstance(value, Mapping):
        read = values.TEXT.read
        return tuple((read(name), item if callable(item) else read(item)) for name, item in value.items())
    return tuple(values.TEXTS.read(value))


_CONDITIONS = replace(values.TEXTS, metavar="EXPRESSION", expected="a condition such as qty > 2")
_COLUMNS = values.Value(
    "COLUMN",
    "NAME[:TYPE]=EXPRESSION, or a field",
    _columns,
    {"type": ["array", "object"], "items": {"type": "string"}, "additionalProperties": {"type": "string"}},
    repeated=True,
)


@dataclass(frozen=True, eq=False)
class Selection(Options):
    where: tuple[str, ...] = option(
        (), _CONDITIONS, "Keep the records for which this is true. After --for, it is for that input."
    )
    columns: tuple[ColumnOption, ...] | None = option(
        None,
        _COLUMNS,
        "Write only these: a field, * for all, or NAME[:TYPE]=EXPRESSION. After --for, it is for that input.",
        flag="--column",
        short="-c",
    )
    drop: tuple[str, ...] = option((), values.NAMES, "Leave out this field, or a member such as meta.seen.")

    @property
    def selects(self) -> bool:
        return bool(self.where or self.drop) or self.columns is not None

    @property
    def written_columns(self) -> list[str]:
        """As a command would have them. A caller's own function has no text."""
        columns = self.columns or ()
        return [each if isinstance(each, str) else f"{each[0]}={each[1]}" for each in columns if not callable(each[-1])]

    def selection_identity(self) -> dict[str, bool]:
        """A state holds records on their way through a selection, so it may be corrected but not added or removed."""
        return {"where or columns": True} if self.selects else {}
