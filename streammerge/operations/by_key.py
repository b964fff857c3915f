"""What a group and a dedupe share: a key, a time, and a store of keyed state behind inputs that may be live."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import field
from typing import Any, TypeVar

import numpy as np

from streammerge.errors import UsageError
from streammerge.messages import say
from streammerge.operations.inputs.binding_keys import BoundKey, bind_key
from streammerge.operations.inputs.binding_times import TOO_FAR, bind_times
from streammerge.operations.inputs.input import StepInput
from streammerge.operations.inputs.intake import Horizon, Intake
from streammerge.operations.members import StepOfMembers
from streammerge.operations.operation import KeyAndTimeOptions
from streammerge.operations.step import BoundStep
from streammerge.plan.schema import Schema
from streammerge.records.keys.entries import newest
from streammerge.records.keys.keyer import Keyer
from streammerge.records.keys.matching import MatchKeyer
from streammerge.records.keys.time_keys import NO_TIME, KeyAndTimeKeyer, Times, as_times
from streammerge.records.rows.rows import Rows
from streammerge.runtime.channel import Channel
from streammerge.runtime.feed import Feed
from streammerge.runtime.keyed.store import Fold, KeyedStore
from streammerge.runtime.state import PartName
from streammerge.structs import dataclass


@dataclass(frozen=True)
class BoundByKey(BoundStep):
    families: set[bool] = field(default_factory=set, kw_only=True)  # which the inputs' `TimeKeyer`s share

    @property
    def input_keys(self) -> list[str]:
        return list(self.keys)

    def intake(self, index: int, input: Schema, keyers: Mapping[str, Keyer], horizon: Horizon | None) -> Intake:
        by_key = MatchKeyer(keyers["key"], 0, True, nulls_match=True) if "key" in keyers else None
        keyer = KeyAndTimeKeyer(keyers["time"], by_key, False, self.families) if "time" in keyers else by_key
        return super().intake(index, input, {"key": keyer} if keyer else {}, horizon)


def bind_key_and_time(options: KeyAndTimeOptions, inputs: Sequence[Schema]) -> dict[str, BoundKey]:
    keys = {}
    if options.key:
        keys["key"] = bind_key("tell apart", [options.key] * len(inputs), inputs, folding=options.folding)
    if options.time:
        needs_order = options.goes_by_time and not options.lateness
        keys["time"] = bind_times([options.time] * len(inputs), inputs, needs_order=needs_order)
    return keys


@dataclass
class Progress:
    """How far the inputs' times have come, in nanoseconds."""

    highest: dict[PartName, int] = field(default_factory=dict)  # by input
    floor: float = -math.inf  # the step has done with every time before this

    def of(self, input: PartName) -> float:
        return self.highest.get(input, -math.inf)

    def note(self, input: PartName, times: Times) -> None:
        if len(known := times[times != NO_TIME]):
            self.highest[input] = int(max(self.of(input), int(known.max())))

    def at_each(self, input: PartName, times: Times, others: float) -> Times:
        """How far all inputs have come with each of one input's next records, if the `others` have come so far."""
        before = self.highest.get(input, times[(times != NO_TIME).argmax()])
        own = np.maximum.accumulate(np.where(times == NO_TIME, as_times([before]), times))
        return np.minimum(np.maximum(own, as_times([before])), as_times([int(min(others, max(own[-1], before)))]))

    def snapshot(self) -> dict[str, Any]:
        highest = [[list(input), str(time)] for input, time in self.highest.items()]
        return {"highest": highest, "floor": None if self.floor == -math.inf else str(self.floor)}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self.highest = {tuple(input): int(time) for input, time in saved["highest"]}
        self.floor = -math.inf if saved["floor"] is None else int(saved["floor"])


Options = TypeVar("Options", bound=KeyAndTimeOptions)
B = TypeVar("B", bound=BoundByKey)


class StepByKey(StepOfMembers[Options, B]):
    def start(self) -> None:
        self.run.budget.add_sorters(1, hold_all=False)
        self.progress = self.scope.keep("progress", Progress())
        super().start()

    def keyed_store(self, name: str, fold: Fold = newest, *, among: int = 1) -> KeyedStore:
        """One of the step's stores, as the last checkpoint has it. There are `among` of them."""
        store = self.scope.keep(name, KeyedStore(self.run, self.run.budget.keyed_memory // among, fold))
        if len(store) and "key" in self.keys and self.keys["key"].is_recoded:
            raise UsageError(
                say("the type, zone or order of {-k} has changed, and the state holds keys made without that."),
                "Undo the change, or give the job a new state.",
            )
        return store

    def lowest_time(self, channels: Collection[Channel]) -> float:
        """That all these inputs have reached."""
        return min((self.progress.of(self.names[each]) for each in channels if not each.done), default=math.inf)

    def shown_time(self, channel: Channel, rows: Rows, index: int) -> str:
        keyer = next(stage.intake.keyer for stage in self.stages if stage.channel is channel)
        assert keyer
        return f"{keyer.name} {keyer.show(rows, index)}"

    def horizon(self, feed: Feed) -> Horizon | None:
        is_due = self.settings.goes_by_time and feed.schema.from_senders
        return Horizon(self.context.options.max_future, False, lambda: True, TOO_FAR) if is_due else None

    def forget(self, stage: StepInput) -> None:
        self.progress.highest.pop(stage.feed.key, None)
        super().forget(stage)
