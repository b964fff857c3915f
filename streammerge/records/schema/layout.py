"""Layouts: the named, typed fields of an input, and how those of several inputs combine."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from streammerge.errors import DataError, UsageError, listed, shown, suggest
from streammerge.messages import say
from streammerge.records.schema.diff_fields import DiffFields
from streammerge.records.schema.types import Type, together, type_from_json, type_to_json
from streammerge.structs import cached_property, dataclass

if TYPE_CHECKING:
    from streammerge.kernel.binding import Mask
    from streammerge.records.schema.column import Column

Policy = Literal["union", "common", "strict", "keep"]
MAX_FIELDS = 100_000
# Is given a column's values and a source's. Tells which of those the column would have again, if these were written.
HoldsAlready = Callable[["Column", "Column"], "Mask"]


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    type: Type | None = None  # None until a value has been seen
    json: bool = False  # its values carry their own types, as JSON's do
    late: bool = False  # it first comes after the sample of a JSON file, so no record that lacks it is given it
    guessed: bool = False  # its type is only that of a sender's first values, which no expression may rely on
    part: int = 0  # after a join, which of the records that were joined it comes from
    members: tuple["Field", ...] | None = None  # by path: those that are used, and their siblings. None if unknown
    verbatim: bool = False  # it keeps each value as that is spelt, so another spelling is another value
    role: Literal["key", "generated", "flag", "measure", "changes"] | None = None  # in a table, a match or a diff
    numbered: bool = False  # a table's column that gives a number in the place of a null
    respelt: Literal["values", "keys"] | None = None  # only its database can say which of those are the same
    holds_already: HoldsAlready | None = None  # of a typed column of a table that is synced
    is_column: bool = False  # of a table or a sheet, whose name holds in any letter case though it is `json`

    @property
    def has_exact_name(self) -> bool:
        return self.json and not self.is_column

    @property
    def holds_values(self) -> bool:
        """Whether some of its values come from a format that stores them, such as JSON or Parquet, and not as text."""
        return self.json or bool(self.type and (self.type.is_stored or self.type.by_value))

    def beside_decimal_commas(self) -> "Field":
        """Only text is in a notation. A stored number is not."""
        if not self.type or (self.holds_values and self.type.kind != "text"):
            return self
        return replace(self, type=self.type.beside_decimal_commas())

    def member(self, path: Sequence[str]) -> "Field | None":
        return next((each for each in self.members or () if each.name == ".".join(path)), None)


@dataclass(frozen=True)
class Layout:
    fields: tuple[Field, ...] = ()
    open: bool = False  # records may have further fields
    tentative: bool = False  # a field that no record has had may yet come
    beyond: tuple[Field, ...] = ()  # further fields that a live input has shown, as far as options name them
    ragged: bool = False  # --layout keep has left each record its own fields, under its own names
    label: str | None = None  # the field that holds each record's input name
    diff: DiffFields | None = None  # if the records are a diff's

    @cached_property
    def by_name(self) -> dict[str, Field]:
        return {field.name: field for field in self.fields}

    @cached_property
    def _by_loose_name(self) -> dict[str, Field]:
        return {loose(field.name): field for field in reversed((*self.fields, *self.beyond))}

    @property
    def names(self) -> list[str]:
        return list(self.by_name)

    @property
    def depth(self) -> int:
        """Of how many records each of its own is made, as far as its fields tell."""
        return 1 + max((field.part for field in self.fields), default=0)

    def __iter__(self) -> Iterator[Field]:
        return iter(self.fields)

    def find(self, name: str) -> Field | None:
        """The field that a user means by `name`."""
        return self.by_name.get(name) or self._by_loose_name.get(loose(name))

    def require(self, name: str, option: str, where: str = "any input") -> Field:
        if field := self.find(name):
            return field
        raise UsageError(say("{}: there is no field {} in {}.", option, shown(name), where), suggest(name, self.names))

    def with_generated(self, field: Field, option: str) -> "Layout":
        """Add a last field that an option asks for."""
        if self.find(field.name):
            raise UsageError(
                f"the data already has a field {shown(field.name)}.", say("Choose another name with {}.", option)
            )
        return replace(self, fields=(*self.fields, field))

    def mapped(self, change: Callable[[Field], Field]) -> "Layout":
        return replace(self, fields=tuple(map(change, self.fields)), beyond=tuple(map(change, self.beyond)))

    def only(self, names: Iterable[str]) -> "Layout":
        return replace(self, fields=tuple(self.by_name[name] for name in names))

    def without(self, names: Iterable[str]) -> "Layout":
        unwanted = set(names)
        return self.only(name for name in self.by_name if name not in unwanted)


def layout_to_json(layout: Layout) -> dict[str, Any]:
    """For checkpoints. Stored types are not kept: their file declares them again."""
    fields = [[field.name, field.json, type_to_json(field.type)] for field in layout]
    return {"fields": fields, "open": layout.open}


def layout_from_json(saved: Mapping[str, Any]) -> Layout:
    fields = (Field(name, type and type_from_json(type), json) for name, json, type in saved["fields"])
    return Layout(tuple(fields), saved["open"])


def check_field_count(count: int, input: str) -> None:
    if count > MAX_FIELDS:
        raise DataError(
            f"the records have more than {MAX_FIELDS:,} different fields.",
            "If their names are data, such as ids, nest them under one field.",
            input=input,
        )


def loose(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().casefold())


def match(own: Layout, shared: Layout) -> dict[str, str]:
    """For each field of `shared` that `own` has, the name that it has there."""
    found = {field.name: field.name for field in own if field.name in shared.by_name}
    for field in own:
        other = None if field.name in shared.by_name else shared.find(field.name)
        are_apart = other and field.has_exact_name and other.has_exact_name
        if other and other.name in shared.by_name and other.name not in found and not are_apart:
            found[other.name] = field.name
    return found


def union(layouts: Iterable[Layout]) -> Layout:
    """Every field, in order of first appearance, under its first spelling and its widest type."""
    shared = Layout()
    for own in dict.fromkeys(layouts):
        found = match(own, shared)
        fields = [in_both(field, own.by_name[found[field.name]]) if field.name in found else field for field in shared]
        fields += own.without(found.values())
        beyond = {field.name: field for field in shared.beyond}
        beyond |= {f.name: in_both(beyond[f.name], f) if f.name in beyond else f for f in own.beyond}
        fields = [in_both(f, beyond.pop(f.name)) if f.name in beyond else f for f in fields]
        shared = Layout(
            tuple(fields), shared.open or own.open, shared.tentative or own.tentative, tuple(beyond.values())
        )
    return shared


def in_both(a: Field, b: Field) -> Field:
    """The field that has the values of two inputs."""
    type, members = together(a.type, b.type), None
    if a.members is not None or b.members is not None:
        members = union([Layout(a.members or ()), Layout(b.members or ())]).fields
    if type and any(
        f.holds_values and f.type and f.type.family == "number" and not f.type.spelling.quoted for f in (a, b)
    ):
        type = replace(type, by_value=True)
    # A type that a file has shown is no guess, unless a sender's has changed it.
    is_sure = any(not f.guessed and f.type and type and f.type.family == type.family for f in (a, b))
    guessed, part = (a.guessed or b.guessed) and not is_sure, a.part if a.part == b.part else 0
    is_column = a.is_column or b.is_column
    return Field(a.name, type, a.json and b.json, a.late and b.late, guessed, part, members, is_column=is_column)


def paths_in(layout: Layout) -> Iterator[str]:
    for field in (*layout, *layout.beyond):
        yield field.name
        yield from (path_of_steps([field.name, member.name]) for member in field.members or ())


def steps_of(path: str) -> list[str]:
    """`items[0].sku` has the steps `items`, `[0]` and `sku`."""
    return re.sub(r"(?<=[^.])(?=\[[0-9]+\](?:$|[.[]))", ".", path).split(".")


def path_of_steps(steps: Iterable[str]) -> str:
    return re.sub(r"\.(?=\[[0-9]+\](?:$|\.))", "", ".".join(steps))


def path_in_brackets(steps: Iterable[str]) -> str:
    """As [meta].[rev], which tells it from a field or a member that has a dot in its own name."""
    return ".".join(f"[{step}]" for step in steps)


def locate(name: str, layout: Layout) -> tuple[Field | None, list[str]]:
    """The field that an option names, and the path within it."""
    if field := layout.find(name):
        return field, []
    steps = steps_of(name)
    for count in range(len(steps), 0, -1):
        if field := layout.find(".".join(steps[:count])):
            return field, steps[count:]
    return None, []


def locate_member(name: str, layout: Layout, option: str, *, is_sure: bool) -> tuple[str, list[str]]:
    """As `locate`, for an option that names a field or a member. If the layout `is_sure`, it must have that."""
    field, path = locate(name, layout)
    if any(step.startswith("[") for step in path):
        raise UsageError(say("{}: {} is in a list, which counts as one value.", option, shown(name)), "Name the list.")
    if is_sure and layout.fields and not (field and (not path or field.member(path) or field.members is None)):
        raise UsageError(
            say("{}: there is no field {} in any input.", option, shown(name)), suggest(name, paths_in(layout))
        )
    if is_sure and field and path and field.members is None and not field.holds_values:
        raise UsageError(
            say("{}: {} has no members.", option, shown(field.name)), "Only an object of JSON or Parquet has."
        )
    first, *rest = name.split(".")
    return (field.name, path) if field else (first, rest)


def combine(layouts: Sequence[tuple[str, Layout]], policy: Policy) -> Layout:
    """The output layout for these named inputs."""
    shared = union(layout for _, layout in layouts)
    if policy == "common":
        matches = [match(layout, shared) for _, layout in layouts]
        names = [name for name in shared.names if all(name in found for found in matches)]
        if layouts and not names:
            raise DataError(
                "the inputs have no field in common.",
                say("Compare them with streammerge inspect, then use {--rename} or {--layout:union}."),
            )
        return Layout(shared.only(names).fields)
    if policy == "strict":
        if problems := differences(layouts, types=True):
            raise DataError(
                say("the layouts differ, and {--layout:strict} allows no difference:\n  ") + "\n  ".join(problems),
                say("Align them with {--rename} or {--type}, or use {--layout:union|common}."),
            )
        return Layout(shared.fields)
    return shared


def differences(layouts: Sequence[tuple[str, Layout]], *, types: bool, most: int = 10) -> list[str]:
    """How each input differs from the first, one line an input."""
    lines = []
    for name, own in layouts[1:]:
        first_name, first = layouts[0]
        found = match(own, first)
        lacks, adds = first.without(found).names, own.without(found.values()).names
        notes = [f"{verb} {listed(names)}" for verb, names in (("lacks", lacks), ("adds", adds)) if names]
        notes += [f"{shown(a)} nearly matches {shown(b)}" for a, b in near_matches(lacks, adds).items()]
        for shared_name, own_name in found.items() if types else ():
            expected, actual = first.by_name[shared_name].type, own.by_name[own_name].type
            if expected and actual and types_conflict(expected, actual):
                notes.append(f"has {shown(own_name)} as {actual.stored or actual}, not {expected.stored or expected}")
        if notes:
            lines.append(f"{name}, beside {first_name}: {'; '.join(notes)}")
    return lines[:most] + ([f"and {len(lines) - most} more inputs"] if len(lines) > most else [])


def types_conflict(a: Type, b: Type) -> bool:
    """Whether two types that were declared or stored, and so are no guess, disagree."""
    if not (a.certain and b.certain):
        return False
    if a.stored is not None and b.stored is not None and a.kind not in ("text", "binary"):
        return bool(a.stored != b.stored)
    return a.kind != b.kind


def near_matches(lacks: Sequence[str], adds: Sequence[str]) -> Mapping[str, str]:
    """For each added name, a lacking one that is nearly the same."""

    def bare(name: str) -> str:
        return re.sub(r"[\W_]", "", loose(name))

    candidates = {bare(name): name for name in lacks[:100]}
    close = {name: difflib.get_close_matches(bare(name), candidates, 1, 0.8) for name in adds[:100]}
    return {name: candidates[found[0]] for name, found in close.items() if found}
