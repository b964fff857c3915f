"""Which of an input's fields have to be examined, by the names that they are read under."""

from collections.abc import Iterator

from streammerge.describing.detection import is_open_to_doubt, is_unusual
from streammerge.plan.description import Description
from streammerge.plan.uses import Uses
from streammerge.records.schema.layout import Field, Layout, locate, loose, steps_of
from streammerge.records.schema.tally import Tally
from streammerge.records.survey import Survey
from streammerge.structs import dataclass


@dataclass(frozen=True)
class Wanted:
    """`Uses`, with the input's own options taken into account."""

    uses: Uses
    named: frozenset[str]  # fields and paths that must be found
    values: frozenset[str]  # those whose detected types count
    input: Description

    @staticmethod
    def of(uses: Uses, input: Description) -> "Wanted":
        def as_read(name: str) -> str:
            first = steps_of(name)[0]
            return olds.get(loose(name)) or olds.get(loose(first), first) + name[len(first) :]

        renames, types = (input.options.rename, input.options.types) if input.options else ({}, {})
        olds = {loose(new): old for old, new in renames.items()}
        # Such a type says all there is to know. Any other leaves the notation to be detected.
        settled = {as_read(name) for name, type in types.items() if type.spelling.format or not type.family}
        named = frozenset(
            [
                *map(as_read, (*uses.named, *types)),
                *renames,
                *map(as_read, input.options.explode if input.options else ()),
            ]
        )
        return Wanted(uses, named, frozenset(map(as_read, uses.values)) - settled, input)

    def survey(self, *, every_field: bool) -> Survey:
        input, only = (
            self.input,
            None if every_field or (self.uses.nested and self.input.objects) else set(map(loose, self.values)),
        )
        paths = sorted(name for name in self.named if len(steps_of(name)) > 1)
        return Survey(
            input.id.name,
            input.options.nulls if input.options else None,
            only,
            paths,
            measures=self.uses.digits,
            nests=self.uses.nested,
        )

    def typed_fields(self, layout: Layout) -> Iterator[tuple[Field, list[str]]]:
        """The fields whose values are read, and the paths into them, as far as further values may change a type."""
        for name in sorted(self.values):
            field, path = locate(name, layout)
            if field and (path or is_open_to_doubt(field.type)):
                yield field, path

    def missing(self, layout: Layout) -> list[str]:
        """The names that later records may yet show."""

        def is_missing(name: str) -> bool:
            field, path = locate(name, layout)
            return bool(path and field.json and not field.member(path)) if field else layout.open

        return list(filter(is_missing, self.named))

    def needs_every_type(self, layout: Layout, sample: Survey) -> bool:
        def is_known(field: Field) -> bool:
            if self.uses.digits and field.type and field.type.kind == "decimal":
                return False
            has_values = sample.tallies.get(field.name, Tally()).stored
            return bool(field.type and field.type.certain and (has_values or field.type.stored is None))

        return self.uses.every_type and (layout.open or not all(map(is_known, layout)))

    def is_in_doubt(self, layout: Layout) -> bool:
        """Whether the sample leaves too much open to go on with, even as a guess."""
        if (self.uses.every_name and layout.open) or self.missing(layout):
            return True
        used = [
            (field.member(path) or Field("")).type if path else field.type for field, path in self.typed_fields(layout)
        ]
        compared = [field.type for field in layout] if self.uses.compared else []
        return None in used or any(map(is_unusual, (*used, *compared)))
