"""From counts of an input's values to its layout, and whether further values agree with that."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from streammerge.plan.description import Description
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Field, Layout, check_field_count, loose
from streammerge.records.schema.meaning import looks_typed
from streammerge.records.schema.measures import Measures
from streammerge.records.schema.notations import NOTATIONS
from streammerge.records.schema.tally import Tally
from streammerge.records.schema.types import Spelling, Type
from streammerge.records.survey import Survey

_SENDERS_FIELDS = 1000  # any further ones count as late


def sampled_layout(input: Description, given: Layout | None, sample: Rows) -> Layout:
    """The fields of a header or schema, and any others of the sample. No value has been looked at."""
    layout, names = given or Layout(open=True), sample.fields()
    if input.id.sender and input.options:
        # Whatever a sender's first records hold, binding must not fail: it would again at each restart.
        names = names[:_SENDERS_FIELDS] if layout.open and not input.options.names else ()
        layout = with_fields(layout, names, input.id.name)
        renamed = {field.name: new for old, new in input.options.rename.items() if (field := layout.find(old))}
        taken = set(map(loose, renamed.values()))
        return layout.without(
            field.name for field in layout if loose(field.name) in taken and field.name not in renamed
        )
    return with_fields(layout, names, input.id.name)


def with_fields(layout: Layout, names: Iterable[str], input: str, *, late: bool = False) -> Layout:
    fields = (*layout, *(Field(name, json=True, late=late) for name in names if name not in layout.by_name))
    check_field_count(len(fields), input)
    return replace(layout, fields=fields)


def typed_by(survey: Survey, layout: Layout, given: Layout | None, *, is_whole: bool) -> Layout:
    """Type the fields that the survey covers, and those that have no type yet. `given` has any stored types."""

    def typed(field: Field) -> Field:
        if field.name in survey.members and (survey.members[field.name] or field.json):
            members = (
                Field(path, _if_whole(tally.type(), is_whole), json=True)
                for path, tally in survey.members[field.name].items()
            )
            field = replace(field, members=tuple(members))
        if field.type and not survey.covers(field.name):
            return field
        stored = given.by_name.get(field.name, Field("")).type if given else None
        tally = survey.tallies.get(field.name, Tally())
        return replace(field, type=_type_of(tally, tally.type(), stored, is_whole=is_whole))

    layout = layout.mapped(typed)
    has_commas = any(field.type and field.type.has_decimal_commas for field in layout)
    return layout.mapped(Field.beside_decimal_commas) if has_commas else layout


def _if_whole(type: Type | None, is_whole: bool) -> Type | None:
    """Objects are structs only if all of them have been seen, since a struct could not take one more member."""
    return replace(type, nested=None) if type and type.nested and not is_whole else type


def with_objects(layout: Layout, survey: Survey) -> Layout:
    """For Python objects, whose values show their types themselves, but for what is nested in them."""
    types = {name: type for name, type in survey.of_objects.items() if type}
    types |= {name: type for name, tally in survey.tallies.items() if (type := tally.type()) and type.nested}
    return layout.mapped(lambda field: replace(field, type=types.get(field.name, field.type)))


def _type_of(tally: Tally, seen: Type | None, stored: Type | None, *, is_whole: bool) -> Type | None:
    """A stored type stands, but text in it gains its notation. A column without values decides no type."""
    seen = _if_whole(seen, is_whole)
    if stored is None or stored.basis == "blank":
        has_fractions = stored and stored.stored is None and stored.kind == "decimal" and seen and seen.kind == "int"
        return replace(seen, kind="decimal", reads="decimal") if seen and has_fractions else seen or stored
    if stored.basis == "declared" or stored.is_of_a_table:
        return stored
    if not (seen or tally.stored):
        return replace(stored, basis="blank") if is_whole else stored
    if seen and stored.kind == "decimal":
        return stored.measured(long=seen.measures.long)
    return stored.spelt_like(seen) if seen else stored


def without_values(layout: Layout) -> Layout:
    """An input with no records still has its fields, but its types give way to those of any other."""
    return layout.mapped(lambda field: replace(field, type=field.type and replace(field.type, basis="blank")))


def is_open_to_doubt(type: Type | None) -> bool:
    """Whether further values may change it. One that is declared or stored stays, but for the notation of text."""
    return not (type and type.certain) or (type.stored is not None and type.kind == "text")


def is_unusual(type: Type | None) -> bool:
    """Whether a sample's values may mean something else once the rest of their field is known."""
    return bool(
        type
        and (
            type.spelling.way != "plain"
            or type.spelling.example
            or (type.spelling.strays and type.spelling.notation != "007")
        )
    )


def fits(column: Column, sampled: Tally, passed: Tally, nulls: tuple[str, ...] | None, *, measured: bool) -> bool:
    """Whether more values leave the type that a sample gave as it is. If so, they are added to those `passed`.

    If it is `measured`, they must also leave a typed column as it is.
    """
    is_mostly_filled = 2 * sampled.fillers > sampled.forms.total()  # so that a few probes would show nothing
    if not (sampled.has_only_integers or is_mostly_filled) and (type := sampled.type()) and not type.family:
        return not looks_typed(column.with_type(Type("text", Spelling(nulls=nulls))))
    column.count(tally := Tally(), nulls)
    both = Tally()
    both.merge(sampled)
    both.merge(tally)
    are_integers = sampled.has_only_integers and both.has_only_integers  # as most keys are, which is quick to see
    is_fit = are_integers or _reading(both.type()) == _reading(sampled.type())
    if is_fit := is_fit and (not measured or _column_of(both.measures) == _column_of(sampled.measures)):
        passed.merge(tally)
    return is_fit


def reads_alike(a: Layout, b: Layout) -> bool:
    """Whether the fields and paths that two layouts of one input both have are read in the same way."""
    types = dict(types_in(b))
    return all(_reading(type) == _reading(types[name]) for name, type in types_in(a) if name in types)


def types_in(layout: Layout) -> Iterator[tuple[str, Type | None]]:
    for field in (*layout, *layout.beyond):
        yield field.name, field.type
        yield from ((f"{field.name}.{member.name}", member.type) for member in field.members or ())


def _reading(type: Type | None) -> Type | None:
    return type and replace(type, nested=None, measures=Measures(zoned=type.measures.zoned))


def _column_of(measures: Measures) -> Measures:
    """Numbers of up to 19 digits all get the same."""
    return replace(measures, digits=max(measures.digits, 19), long=measures.long and bool(measures.scale))


def was_misread(passed: Tally, guessed: Type | None, true: Type | None) -> bool:
    """Whether the values that have passed under the type that a sample gave mean something else under the true one."""
    if not (guessed and true):
        return False
    if (guessed.family, guessed.spelling.quoted) != (true.family, true.spelling.quoted):
        return True
    if passed.markers and guessed.has_markers != true.has_markers:
        return True
    if true.spelling.notation == guessed.spelling.notation or not true.spelling.notation:
        return False
    return not set(+passed.forms) <= set(NOTATIONS[true.spelling.notation].forms)
