"""How records are written to a table. Commands and outputs share these options."""

import dataclasses
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

from streammerge.errors import UsageError
from streammerge.messages import say
from streammerge.options import values
from streammerge.options.changes import FLAG_NAMES, QUOTA, Quota
from streammerge.options.declare import Options, option

PERIOD = "valid_from", "valid_to"
WRITES = values.choice("create", "append", "replace", "apply", "sync")
WRITE_HELP = "Make a new table (default), add to its rows, replace them, apply a diff to them, or sync them."


def _moment(value: Any) -> datetime:
    return datetime.fromisoformat(value.isoformat() if isinstance(value, date) else value)


def _two_names(value: Any) -> tuple[str, ...]:
    if len({name.casefold() for name in values.NAMES.read(value)}) != 2:
        raise ValueError
    return tuple(values.NAMES.read(value))


_MOMENT = values.Value("TIME", "a time such as 2024-01-31T18:00", _moment, {"type": "string"})
_TWO_NAMES = values.Value("FROM,TO", "two names with a comma between them", _two_names, values.NAMES.schema)


@dataclasses.dataclass(frozen=True, kw_only=True)  # as the settings that derive from it are
class TableWriting(Options):
    place = "output"

    max_deleted: Quota | None = option(None, QUOTA, "Fail if more of a table's rows would go. Default: 50%.")
    only: tuple[str, ...] | None = option(None, FLAG_NAMES, "Sync only these changes: new, deleted, changed.")
    add_columns: bool = option(False, values.SWITCH, "Add a column for each field that the table lacks.")
    history: bool = option(False, values.SWITCH, "Keep every version of a synced row, with valid_from and valid_to.")
    snapshot_time: datetime | None = option(None, _MOMENT, "When the source of a history was taken. Default: now.")
    history_fields: tuple[str, ...] | None = option(None, _TWO_NAMES, "Other names for valid_from and valid_to.")

    def __post_init__(self) -> None:
        if (self.snapshot_time or self.history_fields) and not self.history:
            raise UsageError(
                say("{--snapshot-time} and {--history-fields} are for a history."), say("Add {--history}.")
            )

    @property
    def period(self) -> Sequence[str]:
        """The columns for the start and the end of a version, if it is a history."""
        return (self.history_fields or PERIOD) if self.history else ()
