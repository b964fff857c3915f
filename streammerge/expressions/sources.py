"""What an expression can see: the two sides of a join, or one stream of records."""

from collections.abc import Collection, Mapping
from dataclasses import field, replace

from streammerge.expressions.errors import Side
from streammerge.records.schema.layout import Field, Layout
from streammerge.structs import cached_property, dataclass

# Plans from Ataccama 8 on call the sides left and right.
SIDES: dict[str, Side] = {"in_a": "a", "in_b": "b", "in_left": "a", "in_right": "b"}


@dataclass(frozen=True)
class Sources:
    layouts: Mapping[Side, Layout]  # one stream is the side A
    of_a: Collection[str] = ()  # names that both sides have, and that mean A's field
    of_either: Collection[str] = ()  # those that mean A's, or B's where A is absent
    used: set[str] = field(default_factory=set)  # the fields and paths that expressions have been checked against

    def as_joined(self, side: Side, field: Field) -> Field:
        """In a join's result, B's parts come after A's."""
        return replace(field, part=field.part + self.layouts["a"].depth) if side == "b" else field

    @cached_property
    def with_decimal_commas(self) -> set[tuple[Side, int]]:
        """The sides, each with the part of its records, of which some field has them."""
        fields = ((side, each) for side, layout in self.layouts.items() for each in layout)
        return {(side, each.part) for side, each in fields if each.type and each.type.has_decimal_commas}

    @property
    def sides(self) -> Mapping[str, Side]:
        """The words that may stand before a field."""
        return SIDES if len(self.layouts) > 1 else {}
