"""The options of a dedupe."""

from typing import Any, Literal

from streammerge.messages import say
from streammerge.operations.operation import TIME, Key, KeyAndTimeOptions, LayoutOptions, key_option
from streammerge.options import values
from streammerge.options.declare import option
from streammerge.structs import dataclass


@dataclass(frozen=True)
class DedupeOptions(LayoutOptions, KeyAndTimeOptions):
    key: Key | None = key_option("What a repeat has in common with an earlier record (default: every field)")
    within: float | None = option(
        None, values.DURATION, "A record is a repeat only this near in time to its key's last that was passed on."
    )
    time: Key | None = option(None, TIME, "Each record's time. Default: the clock, while the job runs.", fixed=True)
    lateness: float | None = option(None, values.DURATION, "Remember a key this much longer, for records that lag.")
    idle_timeout: float | None = option(None, values.DURATION, "Forget keys without an input that is this silent.")
    late: Literal["emit", "reject", "error"] = option(
        "emit",
        values.choice("emit", "reject", "error"),
        "The fate of a record so late that its key may have been forgotten. Default: emit.",
    )
    label: str | None = option(None, values.FIELD, "Add each record's input name as this last field.", fixed=True)

    @property
    def goes_by_time(self) -> bool:
        return bool(self.time)

    @property
    def needs_every_input(self) -> bool:
        return False

    @property
    def needs_rejects(self) -> bool:
        return self.late == "reject"

    def identity(self) -> dict[str, Any]:
        """The length of `within` may be corrected."""
        return super().identity() | {"within": bool(self.within)}

    def __post_init__(self) -> None:
        LayoutOptions.__post_init__(self)
        KeyAndTimeOptions.__post_init__(self)
        self.refuse_unless(bool(self.within), say("{--within}"), "time")
        self.refuse_unless(bool(self.time), say("{--time}"), "lateness", "idle_timeout", "late")
