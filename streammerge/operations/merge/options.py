"""The options of a merge, and which of them go together."""

from typing import Any, ClassVar, Literal, get_args

from streammerge.errors import UsageError
from streammerge.messages import say
from streammerge.operations.operation import SEQUENCE_NUMBER, Key, LayoutOptions, key_option, newest_option
from streammerge.options import values
from streammerge.options.declare import option
from streammerge.structs import dataclass

MergeStrategy = Literal["greedy", "left-to-right", "round-robin", "sorted", "sequence"]


@dataclass(frozen=True)
class MergeOptions(LayoutOptions):
    functions: ClassVar = {"strategy": {name: f"sm.merge_{name.replace('-', '_')}" for name in get_args(MergeStrategy)}}

    strategy: MergeStrategy | None = option(
        None,
        values.choice("greedy", "left-to-right", "round-robin", "sorted", "sequence"),
        "How to interleave the inputs. Default: greedy, or sorted with a key.",
        short="-s",
    )
    key: Key | None = key_option("The order of a sorted or sequence merge")
    label: str | None = option(None, values.FIELD, "Add each record's input name as this last field.", fixed=True)
    duplicates: Literal["keep", "error", "first", "last"] | None = option(
        None,
        values.choice("keep", "error", "first", "last"),
        "What to do with a repeated key. Sorted: keep (default), error, first or last. Sequence: error or first.",
    )
    newest: Key | None = newest_option()
    per: Key | None = option(
        None, values.KEY, "Sequence: keep a count for each value of this. Records may come in any order.", fixed=True
    )
    start: int = option(0, SEQUENCE_NUMBER, "Sequence: the first number. Default: 0.")
    expect: int | None = option(None, values.integer(0), "Sequence: fail unless there are this many numbers.")
    drop_key: bool = option(False, values.SWITCH, "Sequence: leave the number out of the output.", fixed=True)
    idle_timeout: float | None = option(None, values.DURATION, "Sorted: stop waiting for an input this silent.")
    window: int | None = option(None, values.integer(1), "Repair disorder of up to N records within an input.")
    lateness: float | None = option(None, values.DURATION, "Sorted: repair disorder of up to this much key time.")
    late: Literal["emit", "reject", "error"] | None = option(
        None,
        values.choice("emit", "reject", "error"),
        "The fate of a record whose place has gone by. Default: emit, but under --duplicates it is a bad record.",
    )
    gaps: Literal["error", "skip"] = option(
        "error", values.choice("error", "skip"), "Sequence: what to do when every input has passed a number."
    )
    gap_timeout: float | None = option(None, values.DURATION, "Sequence: skip a number after waiting this long.")

    @property
    def chosen(self) -> MergeStrategy:
        return self.strategy or ("sorted" if self.key else "greedy")

    @property
    def needs_every_input(self) -> bool:
        return self.chosen == "sorted"

    @property
    def forgives_disorder(self) -> bool:
        return bool(self.window or self.lateness)

    @property
    def may_be_late(self) -> bool:
        return bool(self.forgives_disorder or self.idle_timeout or self.gap_timeout or self.gaps == "skip")

    @property
    def needs_rejects(self) -> bool:
        return self.late == "reject"

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"strategy": self.chosen}

    def __post_init__(self) -> None:
        super().__post_init__()
        is_sorted, is_sequence = self.chosen == "sorted", self.chosen == "sequence"
        self.refuse_unless(is_sorted, say("{-s:sorted}"), "newest")
        self.refuse_unless(not self.duplicates, say("{--duplicates} to be left out"), "newest")
        self.refuse_unless(
            is_sorted or is_sequence, say("{-s:sorted} or {-s:sequence}"), "key", "duplicates", "window", "late"
        )
        self.refuse_unless(is_sorted, say("{-s:sorted}"), "idle_timeout", "lateness")
        self.refuse_unless(
            is_sequence, say("{-s:sequence}"), "per", "start", "expect", "drop_key", "gaps", "gap_timeout"
        )
        if not is_sequence:
            return
        self.refuse_unless(self.duplicates in ("error", "first"), "to be error or first in a sequence", "duplicates")
        self.refuse_unless(not self.per, say("{--per} to be left out, as that takes any order"), "window")
        self.refuse_unless(isinstance(self.key, tuple), "a key that is a field", "drop_key")
        if isinstance(self.key, tuple):
            part = self.key[0]
            if len(self.key) > 1 or part.descending or (part.type and part.type.kind != "int"):
                raise UsageError(
                    "a sequence's key is one ascending integer field.", say("Use {-s:sorted} for other keys.")
                )
