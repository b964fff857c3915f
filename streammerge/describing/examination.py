"""What the records of one input have shown so far. Any method that is given rows blocks."""

from collections.abc import Iterator
from dataclasses import replace

from streammerge.describing.detection import (
    fits,
    reads_alike,
    sampled_layout,
    typed_by,
    types_in,
    was_misread,
    with_fields,
    with_objects,
    without_values,
)
from streammerge.describing.input import Input
from streammerge.describing.wanted import Wanted
from streammerge.errors import UsageError, shown
from streammerge.messages import say
from streammerge.plan.description import Description, Pace
from streammerge.plan.names import is_slip
from streammerge.plan.uses import Uses
from streammerge.records.rows.json_rows import at_path
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import Field, Layout, loose, steps_of
from streammerge.records.schema.tally import Tally
from streammerge.records.schema.types import SAMPLE_SIZE, Type
from streammerge.records.survey import Survey
from streammerge.structs import dataclass

_UNNAMED = 100  # the most fields that are remembered for being a slip away from one that is named


@dataclass
class Examination:
    description: Description
    given: Layout | None  # of the input's header or schema
    wanted: Wanted
    sample: Survey  # empty if the description is from the state
    passed: Survey  # the records that have fitted the sample, as far as they have been counted
    guesses_columns: bool = False  # an output has taken every field's type from the sample

    @staticmethod
    def of_sample(declared: Description, input: Input, rows: Rows | None, is_all: bool, uses: Uses) -> "Examination":
        given, is_all = input.layout, is_all and declared.pace < Pace.ENDLESS
        found = Examination.of_saved(replace(declared, silent=False, layout=given, complete=is_all), given, uses)
        if rows:
            found._take_sample(rows, knows_its_types=input.knows_its_types)
        elif not (is_all or (given and given.fields)):
            found.description = replace(found.description, silent=True, layout=None)
        elif given and is_all:
            found.description = replace(found.description, layout=without_values(given))
        return found

    @staticmethod
    def of_saved(description: Description, given: Layout | None, uses: Uses) -> "Examination":
        wanted = Wanted.of(uses, description)
        return Examination(
            description, given, wanted, wanted.survey(every_field=True), wanted.survey(every_field=uses.compared)
        )

    def for_uses(self, uses: Uses) -> "Examination":
        """They may have become fewer, now that the inputs' formats are known."""
        return replace(self, wanted=Wanted.of(uses, self.description))

    def _take_sample(self, rows: Rows, *, knows_its_types: bool) -> None:
        description = self.description
        layout = sampled_layout(description, self.given, rows)
        if knows_its_types:
            self.description = replace(description, sampled=len(rows), complete=True)
            return
        if description.objects:
            layout = layout.mapped(lambda field: replace(field, type=field.type or rows.detect(field.name)))
            if description.complete and self.sample.nests:
                self.sample.add(rows)
                layout = with_objects(layout, self.sample)
        else:
            self.sample = replace(self.sample, only=set(map(loose, layout.names)), skips_others=True)
            self.sample.add(rows)
            layout = typed_by(self.sample, layout, self.given, is_whole=description.complete)
        if description.complete and not description.objects:
            layout = replace(layout, open=False)
        # Records that are empty or have only nulls are no sample of a sender, so the next ones are.
        is_blank = description.id.sender and not (self.given and self.given.fields) and not any(f.type for f in layout)
        is_blank |= description.pace > Pace.PIPED and not (layout.fields or description.objects)
        if is_blank and len(rows) < SAMPLE_SIZE:
            self.description = replace(description, silent=True, layout=None)
        else:
            self.description = replace(description, layout=layout, sampled=len(rows))

    def described(self, *, is_live: bool) -> Description:
        description, layout = self.description, self.description.layout
        if layout and is_live and not (description.complete or description.objects):
            has_own_header = description.id.sender and not (description.options and description.options.names)
            layout = replace(layout, tentative=layout.open or has_own_header)
            if description.id.sender:
                layout = layout.mapped(lambda field: replace(field, guessed=not (field.type and field.type.certain)))
            self.description = replace(description, layout=layout, live=True)
        return self.description

    @property
    def _layout(self) -> Layout:
        return self.description.layout or Layout()

    # An input whose records can all be looked at

    @property
    def needs_every_type(self) -> bool:
        return not self.description.objects and self.wanted.needs_every_type(self._layout, self.sample)

    def guessing_columns(self) -> "Examination | None":
        """One that checks every field in the place of a survey, if the sample leaves no doubt of any.

        A key or an expression may depend on more of the measures than a column does.
        """
        wanted, layout = self.wanted, self._layout
        if (
            wanted.values
            or wanted.uses.digits
            or wanted.uses.compared
            or layout.open
            or any(f.holds_values for f in layout)
        ):
            return None
        guessing = replace(self, wanted=replace(wanted, values=frozenset(layout.names)), guesses_columns=True)
        return None if guessing.is_in_doubt or any(f.type and f.type.certain for f in layout) else guessing

    @property
    def is_in_doubt(self) -> bool:
        if self.description.objects:
            return self.wanted.uses.every_name or bool(self.wanted.missing(self._layout))
        return self.wanted.is_in_doubt(self._layout)

    @property
    def has_guesses(self) -> bool:
        return not self.description.objects and any(self.wanted.typed_fields(self._layout))

    @property
    def is_ambiguous(self) -> bool:
        layout = self._layout
        used = layout if self.wanted.uses.compared else (field for field, _ in self.wanted.typed_fields(layout))
        return any(field.type and field.type.spelling.way == "ambiguous" for field in used)

    def check(self, rows: Rows, *, counts_all: bool) -> bool:
        """Whether these records fit the sample. With `counts_all`, those that do will not be seen again."""
        if self.description.objects:
            return True
        rows, fitting = rows.defragmented(), self.passed.blank()
        typed = list(self.wanted.typed_fields(self._layout))
        rows.prepare([field.name for field, _ in typed])
        for field, path in typed:
            column, name = at_path(rows.column(field.name), path), ".".join(path)
            sampled = self.sample.members.get(field.name, {}).get(name) if path else self.sample.tallies.get(field.name)
            tallies = fitting.members.setdefault(field.name, {}) if path else fitting.tallies
            if not fits(
                column,
                sampled or Tally(),
                tallies.setdefault(name or field.name, Tally()),
                self.sample.nulls,
                measured=self.guesses_columns,
            ):
                return False
        if counts_all:
            self.passed.add(rows)
        else:
            self.passed.merge(fitting)
        return True

    def take_whole(self, survey: Survey) -> None:
        description = self.description
        layout = with_fields(self._layout, survey.tallies, description.id.name, late=True)
        layout = (
            with_objects(layout, survey) if description.objects else typed_by(survey, layout, self.given, is_whole=True)
        )
        self.description = replace(description, layout=replace(layout, open=False), complete=survey.only is None)

    def differs_from(self, guessed: Description) -> bool:
        return self.guesses_columns or not reads_alike(guessed.layout or Layout(), self._layout)

    def refuse_if_misread(self, guessed: Description, true: Description) -> None:
        """Records have gone on under the guess, and cannot be called back."""
        before, after = (dict(types_in(each.layout or Layout())) for each in (guessed, true))
        for field, path in self.wanted.typed_fields(guessed.layout or Layout()):
            name = ".".join([field.name, *path])
            tallies = self.passed.members.get(field.name, {}) if path else self.passed.tallies
            if was_misread(tallies.get(".".join(path) or name, Tally()), before.get(name), type := after.get(name)):
                raise misread(true.id.name, name, type)

    # A live input

    @property
    def expects_more(self) -> bool:
        """Whether a field has yet to show a value, or a name to be seen."""
        layout = self._layout
        return bool(self.wanted.missing(layout)) or any(self._untyped(layout))

    def _untyped(self, layout: Layout) -> Iterator[Field]:
        for field in (*layout, *layout.beyond):
            members = [
                field.member(path) for named, path in self.wanted.typed_fields(layout) if path and named is field
            ]
            if not (field.type and field.type.basis != "blank") or not all(each and each.type for each in members):
                yield field

    def watch(self, rows: Rows) -> Description:
        """Add the fields that are named, or nearly so, and give each that has no type that of its first value."""
        layout, nulls = self._layout, self.sample.nulls
        missing = self.wanted.missing(layout)
        for name in rows.fields() if missing else ():
            is_named = any(loose(name) in (loose(each), loose(steps_of(each)[0])) for each in missing)
            is_near = len(layout.beyond) < _UNNAMED and any(is_slip(name, steps_of(each)[0]) for each in missing)
            if (is_named or is_near) and not layout.find(name):
                layout = replace(layout, beyond=(*layout.beyond, Field(name, json=True)))
        survey = replace(self.sample.blank(), only=(), skips_others=True, nests=False)
        survey.add(rows)

        def typed(field: Field) -> Field:
            if not (field.type and field.type.basis != "blank"):
                field = replace(field, type=rows.column(field.name).first_type(nulls) or field.type)
            if field.name in survey.members:
                members = {member.name: member.type for member in field.members or ()}
                members |= {
                    path: members.get(path) or tally.type() for path, tally in survey.members[field.name].items()
                }
                field = replace(field, members=tuple(Field(path, type, json=True) for path, type in members.items()))
            return field

        self.description = replace(self.description, layout=layout.mapped(typed))
        return self.described(is_live=True)

    def ended(self, given: Layout | None) -> Description:
        """A name that a pipe has not shown by its end is a mistake, as it would be in a file."""
        description, layout = self.description, self.description.layout or given
        if description.objects or description.complete:
            return description
        if layout and description.pace == Pace.PIPED:
            layout = replace(layout, tentative=False)
        return replace(description, silent=False, layout=layout, complete=True)


def misread(input: str, name: str, true: Type | None) -> UsageError:
    family = true and true.family
    return UsageError(
        f"{input}: most values of {shown(name)} are {f'{family}s' if family else 'text'}"
        f"{f' in the notation of {true.spelling.notation}' if true and true.spelling.way != 'plain' else ''}, "
        "but the first ones are not, and have been used as they seemed.",
        say("Give its type, as in {--type:{}=text|{}=decimal}.", name, name, about=input),
    )
