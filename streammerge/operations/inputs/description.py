"""Learning the layout of one input: from its first records, and from the options that rename and type its fields."""

import asyncio
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from streammerge.errors import UsageError, shown
from streammerge.formats.names import FORMATS
from streammerge.formats.options import InputOptions
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import Field, Layout, check_field_count, loose
from streammerge.records.schema.shape import Shape, Slot
from streammerge.records.schema.types import BLANK, SAMPLE_SIZE, Type, declared_over, widen
from streammerge.runtime.feed import Feed

_QUIET = 0.05  # a live input's sample ends at a pause this long,
_LONGEST_SAMPLE = 0.5  # or this long after it began
_SENDERS_FIELDS = 1000  # any further ones count as late


async def take_sample(feed: Feed, *, streaming: bool, needs_a_field: bool) -> tuple[Rows | None, Rows | None]:
    """The first records, and some more if they are at hand. All stay in the channel.

    With `needs_a_field`, records that are empty or have only nulls do not count.
    """
    channel, clock = feed.channel, asyncio.get_running_loop().time
    passed = 0
    while True:
        channel.want(wanted := passed + SAMPLE_SIZE)
        deadline = None
        while len(channel) < wanted and not (channel.full or channel.ended or channel.error):
            has_layout = feed.layout and not passed and (feed.layout.fields or not needs_a_field)
            if not (channel.live and streaming and (len(channel) > passed or has_layout)):
                await channel.news(None)
                continue
            deadline, before = deadline or clock() + _LONGEST_SAMPLE, len(channel)
            await channel.news(_QUIET)
            if (len(channel) == before and not channel.working) or clock() > deadline:
                break
        head = await channel.peek(wanted) if channel.ready else None
        stop = min(len(head or ()), wanted)
        sample = head.rows.slice(max(stop - SAMPLE_SIZE, 0), stop).for_picking().defragmented() if head else None
        is_blank = needs_a_field and sample and not (feed.layout and feed.layout.fields) and _is_blank(sample, feed)
        if not is_blank or channel.full or channel.ended or channel.error:
            channel.want(0)
            return sample, head.rows.slice(wanted, min(len(head), 10 * wanted)) if head and len(head) > wanted else None
        passed = stop


def _is_blank(sample: Rows, feed: Feed) -> bool:
    nulls = feed.options.nulls if feed.options else None
    return not any(sample.column(name).first_type(nulls) for name in sample.fields()[:_SENDERS_FIELDS])


def senders_layout(feed: Feed, sample: Rows | None, reserved: Collection[str]) -> Layout:
    """Whatever a sender's first records hold, planning must not fail: it would again at each restart."""
    options = feed.options
    assert options
    layout = feed.layout or Layout(open=True)
    if sample and not options.names and layout.open:
        layout = replace(layout, fields=tuple(Field(name, json=True) for name in sample.fields()[:_SENDERS_FIELDS]))
    taken = [*reserved, *(new for old, new in options.rename.items() if layout.find(old))]
    clashes = {field.name for field in layout if loose(field.name) in map(loose, taken)}
    return layout.without(clashes - {field.name for old in options.rename if (field := layout.find(old))})


def observed_layout(declared: Layout | None, names: Iterable[str], input: str) -> Layout:
    """The declared fields, and any others among `names`."""
    layout = declared or Layout(open=True)
    fields = (*layout, *(Field(name, json=True) for name in names if name not in layout.by_name))
    check_field_count(len(fields), input)
    return replace(layout, fields=fields)


def with_types(layout: Layout, found: Mapping[str, Type | None], feed: Feed) -> Layout:
    """Type the fields by what their values have shown. A type that the feed has given only gains their notation.

    A step gives the notations that its inputs showed. Those stand, as what it passes on may not show them.
    """
    given = feed.layout

    def typed(field: Field) -> Field:
        own, seen = given.by_name.get(field.name, Field("")).type if given else None, found.get(field.name)
        if own is None or (seen and own.basis == "blank"):
            return replace(field, type=seen)
        if seen is None or own.format or own.is_of_a_table or (own.basis == "declared" and own.family != seen.family):
            return replace(field, type=own)
        is_pooled = feed.is_one_input and own.way == "ambiguous" and seen.way == "read" and not seen.strays
        if own.family and (own.mixed or own.way == "read") and not is_pooled:
            return replace(field, type=own)
        kind, mixed = own.kind if own.certain else (widen(own, seen) or own).kind, own.mixed and not seen.family
        return replace(
            field, type=replace(own.spelt_like(seen), kind=kind, zone=own.zone, nulls=own.nulls, mixed=mixed)
        )

    return replace(layout, fields=tuple(map(typed, layout)))


def without_values(layout: Layout) -> Layout:
    """An input with no records still has its fields, but its types give way to those of any other."""
    return replace(layout, fields=tuple(replace(f, type=f.type and replace(f.type, basis="blank")) for f in layout))


def with_input_options(type: Type | None, options: InputOptions) -> Type | None:
    """A field with no type still needs one to carry the zone and the null markers, if those are not the usual."""
    if type is None and options.nulls is None and options.timezone == "UTC":
        return None
    return replace(type or BLANK, zone=options.timezone, nulls=options.nulls)


def with_options(as_read: Layout, feed: Feed) -> tuple[Layout, Shape]:
    """Apply --rename, --type, --null and --timezone. A field may be typed under its old name or its new."""
    options = feed.options
    assert options
    names = {field.name: new for old, new in options.rename.items() if (field := as_read.find(old))}
    renamed = [replace(field, name=names.get(field.name, field.name)) for field in as_read]
    layout = Layout(tuple(renamed), as_read.open)
    if len(layout.by_name) < len(renamed):
        clash = next(field.name for field in renamed if layout.by_name[field.name] is not field)
        raise UsageError(f"--rename: {feed.name} would have two fields named {shown(clash)}.", "Rename the other too.")
    declared = {}
    for name, given in options.types.items():
        if field := layout.find(name) or as_read.find(name):
            declared[field.name if layout.find(name) else names[field.name]] = given
    fields, in_cells = [], any(FORMATS[later.now() or "csv"].cells for later in feed.formats)
    for field in renamed:
        known = declared_over(declared[field.name], field.type) if field.name in declared else field.type
        type = with_input_options(known, options)
        fields.append(replace(field, type=replace(type, cells=True) if type and in_cells else type))
    slots = [Slot(field.name, old.name, field.type) for field, old in zip(fields, as_read, strict=True)]
    if as_read.open:  # the field may yet turn up
        slots += [Slot(new, old) for old, new in options.rename.items() if not (as_read.find(old) or layout.find(new))]
    return replace(layout, fields=tuple(fields)), Shape(tuple(slots), extras=True, pad=False).interned()


def refuse_ambiguous_numbers(layout: Layout, input: str) -> None:
    """For an output that writes each field of a declared number type as numbers."""
    for field in layout:
        if (type := field.type) and type.certain and type.family == "number" and type.way == "ambiguous":
            one, other = (shlex.quote(f"{field.name}={type.kind}({mark})") for mark in ".,")
            raise UsageError(
                f"{input}: {shown(field.name)} has numbers such as {shown(type.example)}, "
                "in a notation that is ambiguous.",
                f"Give its decimal mark, as in --type {one} or {other}.",
            )


def declarations(feeds: Sequence[Feed]) -> list[str]:
    """What the job says of these inputs' fields. A layout that was saved for them stands for as long as this does."""
    given = (feed.options for feed in feeds if feed.options)
    said = ((each.names, each.nulls, dict(each.rename), {n: str(t) for n, t in each.types.items()}) for each in given)
    return sorted(set(map(repr, said)))
