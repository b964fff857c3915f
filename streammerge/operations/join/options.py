"""The options of a join."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from streammerge.errors import UsageError
from streammerge.messages import say
from streammerge.operations.operation import SORTED_HELP, TIME, FoldingOptions, Key, key_option
from streammerge.options import values
from streammerge.options.declare import option
from streammerge.options.ranges import RANGE, Range
from streammerge.structs import dataclass

How = Literal["inner", "left", "right", "outer", "semi", "anti"]


@dataclass(frozen=True)
class JoinOptions(FoldingOptions):
    key: Key | None = key_option("The key of both sides")
    key_a: Key | None = option(None, values.KEY, "A's key, where the sides name it differently.", fixed=True)
    key_b: Key | None = option(None, values.KEY, "B's key.", fixed=True)
    how: How | None = option(
        None,
        values.choice("inner", "left", "right", "outer", "semi", "anti"),
        "The type of join. Default: inner.",
        fixed=True,
    )
    sorted: bool = option(False, values.SWITCH, f"{SORTED_HELP} With --time, in time order.", fixed=True)
    lookup: bool = option(False, values.SWITCH, "Hold B in memory, and stream A in its own order.", fixed=True)
    refresh: float | None = option(None, values.DURATION, "Lookup: load B again this often, if it has changed.")
    time: Key | None = option(None, TIME, "Pair by time too: a datetime, a date, or a number of seconds.", fixed=True)
    time_a: Key | None = option(None, TIME, "A's time, where the sides name it differently.", fixed=True)
    time_b: Key | None = option(None, TIME, "B's time.", fixed=True)
    asof: bool = option(False, values.SWITCH, "Pair with the latest record of B at or before A's time.", fixed=True)
    direction: Literal["backward", "forward", "nearest"] = option(
        "backward",
        values.choice("backward", "forward", "nearest"),
        "As of: B's latest record at or before A's time (default), its first at or after it, or the nearer of the two.",
    )
    within: Range | None = option(
        None, RANGE, "Pair with the records of B that are this near in time, or this long after A.", fixed=True
    )
    lateness: float | None = option(None, values.DURATION, "Time: repair disorder of up to this much.")
    idle_timeout: float | None = option(
        None, values.DURATION, "Time: let the time of an input that is this silent run on with the clock."
    )
    late: Literal["emit", "reject", "error"] = option(
        "emit", values.choice("emit", "reject", "error"), "Time: the fate of a record whose time has gone by."
    )
    validate: Literal["1:1", "1:m", "m:1", "m:m"] = option(
        "m:m", values.choice("1:1", "1:m", "m:1", "m:m"), "Fail if a key repeats on a side marked 1."
    )
    step: str | None = option(None, values.PATH, "Take the type, keys and columns from an Ataccama plan's Join step.")

    @property
    def times(self) -> tuple[Key, Key] | None:
        a, b = self.time_a or self.time, self.time_b or self.time
        return (a, b) if a and b else None

    @property
    def in_order(self) -> bool:
        """The options for live inputs imply `sorted`."""
        return self.sorted or bool(self.lateness or self.idle_timeout)

    @property
    def needs_rejects(self) -> bool:
        return self.late == "reject"

    def identity(self) -> dict[str, Any]:
        within = {"within": str(self.within)} if self.within else {}
        return super().identity() | within | ({} if self.direction == "backward" else {"direction": self.direction})

    def for_live_inputs(self) -> "JoinOptions":
        return replace(self, sorted=True) if self.times else self

    def streams(self, input: int) -> bool:
        return self.in_order or (self.lookup and input == 0)

    def rereads(self, input: int) -> bool:
        return self.lookup and input == 1

    @property
    def selects_afterwards(self) -> bool:
        """Its expressions see both sides."""
        return False

    def __post_init__(self) -> None:
        if self.sorted and self.lookup:
            raise UsageError(say("{--sorted} and {--lookup} cannot be combined."), "Give one of them.")
        self.refuse_unless(not self.key, say("{-k} to be left out"), "key_a", "key_b")
        if bool(self.key_a) != bool(self.key_b):
            raise UsageError(
                say("{--key-a} and {--key-b} go together."), say("Give both, or {-k} if the sides name the key alike.")
            )
        self.refuse_unless(self.lookup, say("{--lookup}"), "refresh")
        self.refuse_unless(self.how not in ("right", "outer"), "a join that writes no unpaired record of B", "refresh")
        self.refuse_unless(not self.time, say("{--time} to be left out"), "time_a", "time_b")
        if bool(self.time_a) != bool(self.time_b):
            raise UsageError(
                say("{--time-a} and {--time-b} go together."), say("Give both, or {--time} if the sides name it alike.")
            )
        self.refuse_unless(bool(self.times), say("{--time}"), "asof", "within", "lateness", "idle_timeout", "late")
        self.refuse_unless(self.asof, say("{--asof}"), "direction")
        if self.times:
            self._check_time(self.times)

    def _check_time(self, times: Sequence[Key]) -> None:
        if not (self.asof or self.within):
            raise UsageError(
                say("{--time} needs a way to pair."), say("Add {--asof}, or {--within} and a duration such as 10m.")
            )
        self.refuse_unless(False, say("a join without {--time}"), "lookup", "validate")
        if any(isinstance(time, tuple) and (len(time) > 1 or time[0].descending) for time in times):
            raise UsageError("a join's time is one ascending field.", "Give any other field in the key.")
        if self.asof and self.how in ("right", "outer"):
            raise UsageError(
                say("{--asof} cannot be combined with {--how:{}}.", self.how), "It takes inner, left, semi and anti."
            )
        low, high = self.within or (0, 0)
        if self.asof and {"backward": low > 0, "forward": high < 0}.get(self.direction):
            when, other = ("after", "forward") if low > 0 else ("before", "backward")
            raise UsageError(
                say("{--within} is all {} A's time, and {--asof} looks the other way.", when),
                say("Give {--direction:{}}, or another range.", other),
            )
