"""The options of a group."""

from dataclasses import replace
from typing import Any, Literal

from streammerge.errors import UsageError
from streammerge.messages import say
from streammerge.operations.operation import TIME, Key, KeyAndTimeOptions, key_names, key_option
from streammerge.options import values
from streammerge.options.declare import option
from streammerge.structs import dataclass

_LONGEST = 100 * 366 * 86_400


@dataclass(frozen=True)
class GroupOptions(KeyAndTimeOptions):
    key: Key | None = key_option("What the records of a group have in common")
    time: Key | None = option(None, TIME, "Each record's time, for periods and for first and last.", fixed=True)
    every: float | None = option(None, values.DURATION, "Group by periods of this length too.", fixed=True)
    sorted: bool = option(
        False, values.SWITCH, "The inputs are in time order: write each period when they have passed it.", fixed=True
    )
    lateness: float | None = option(None, values.DURATION, "Keep a period open this much longer.")
    idle_timeout: float | None = option(None, values.DURATION, "Stop waiting for an input that is this silent.")
    late: Literal["reject", "error"] | None = option(
        None,
        values.choice("reject", "error"),
        "The fate of a record whose period has been written. Default: it is a bad record.",
    )

    @property
    def goes_by_time(self) -> bool:
        """The options for live inputs imply `sorted`."""
        return self.sorted or bool(self.lateness or self.idle_timeout)

    def for_live_inputs(self) -> "GroupOptions":
        return replace(self, sorted=True) if self.every else self

    def streams(self, input: int) -> bool:
        return self.goes_by_time

    @property
    def selects_afterwards(self) -> bool:
        """Its expressions see the records of each group."""
        return False

    @property
    def passes_records_on(self) -> bool:
        return False

    @property
    def needs_rejects(self) -> bool:
        return self.late == "reject"

    @property
    def key_of_rows(self) -> tuple[str, ...]:
        return (*key_names(self.time if self.every else None), *super().key_of_rows)

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"sorted": self.goes_by_time}

    def __post_init__(self) -> None:
        super().__post_init__()
        self.refuse_unless(bool(self.time), say("{--time}"), "every")
        self.refuse_unless(bool(self.every), say("{--every}"), "sorted", "lateness", "idle_timeout", "late")
        if callable(self.key) or callable(self.time):
            raise UsageError("a group's key and time are fields, since it writes them.", "Compute them with select.")
        if self.every and not 1e-6 <= self.every <= _LONGEST:
            raise UsageError(say("{--every} is from a microsecond to 100 years."), "Give another length.")
