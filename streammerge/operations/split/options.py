"""The options of a split, and the names of its parts."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from streammerge.errors import UsageError
from streammerge.messages import say
from streammerge.operations.operation import SEQUENCE_NUMBER, Key, LayoutOptions, key_option
from streammerge.options import values
from streammerge.options.declare import option
from streammerge.records.schema.layout import Field
from streammerge.records.schema.types import Type
from streammerge.runtime.places import NUMBER_MARK, numbered
from streammerge.structs import dataclass

MAX_PARTS = 100_000


@dataclass(frozen=True)
class SplitOptions(LayoutOptions):
    functions: ClassVar = {"strategy": {"grouped": "sm.split_grouped", "blocks": "the split command's blocks"}}

    strategy: Literal["round-robin", "blocks", "grouped", "greedy"] = option(
        "round-robin",
        values.choice("round-robin", "blocks", "grouped", "greedy"),
        "How to deal the records. Default: round-robin.",
        short="-s",
        fixed=True,
    )
    key: Key | None = key_option("Grouped: the records that stay together")
    parts: int | None = option(
        None, values.integer(1), "How many parts to make of an output with {n}.", short="-n", fixed=True
    )
    size: int | None = option(None, values.integer(1), "Blocks: the records in each part.", fixed=True)
    number: str | None = option(None, values.FIELD, "Add a sequence number as this last field.", fixed=True)
    start: int = option(0, SEQUENCE_NUMBER, "The first number. Default: 0.", fixed=True)

    @property
    def generated(self) -> Sequence[tuple[Field, str]]:
        return [(Field(self.number, Type("int")), say("{--number}"))] if self.number else []

    def __post_init__(self) -> None:
        super().__post_init__()
        self.refuse_unless(self.strategy == "grouped", say("{-s:grouped}"), "key")
        self.refuse_unless(self.strategy == "blocks", say("{-s:blocks}"), "size")
        self.refuse_unless(bool(self.number), say("{--number}"), "start")
        if self.strategy == "blocks" and not self.size:
            raise UsageError(say("{-s:blocks} needs a size."), say("Give the records in each part with {--size:N}."))
        if self.parts and self.parts > MAX_PARTS:
            raise UsageError(
                f"a split has at most {MAX_PARTS:,} parts.", say("Split in two steps, or use {-s:blocks}.")
            )

    def output_paths(self, paths: Sequence[str]) -> Sequence[str]:
        """With {n} filled in. Blocks without -n keep their one pattern."""
        pattern = len(paths) == 1 and NUMBER_MARK in paths[0]
        if pattern and (self.parts or self.size):
            width = 5 if self.size else len(str((self.parts or 1) - 1))
            return [numbered(paths[0], n, width) for n in range(self.parts)] if self.parts else paths
        if any(NUMBER_MARK in path for path in paths) or not paths or self.parts not in (None, len(paths)):
            raise UsageError(
                "a split needs to know its parts.", say("Give {-o} for each part, or {-n:N} {-o:{}}.", "part-{n}.csv")
            )
        return paths

    @property
    def part_size(self) -> int | None:
        return self.size
