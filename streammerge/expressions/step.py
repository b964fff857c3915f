"""Read the Join step of an Ataccama plan."""

import re
from typing import Literal, cast, get_args
from xml.etree.ElementTree import Element
from xml.parsers.expat import ErrorString

from defusedxml import DefusedXmlException, ElementTree

from streammerge.errors import UsageError, listed, shown, suggest, system_error
from streammerge.expressions.columns import ColumnSpec
from streammerge.messages import say
from streammerge.options.values import size_text
from streammerge.records.keys.keyspec import KeyPart
from streammerge.records.schema.types import parse_type
from streammerge.structs import dataclass

MAX_SIZE = 16 * 2**20

How = Literal["inner", "left", "right", "outer"]

_KEY = re.compile(r"(?i:in_(?:a|b|left|right)\.)?(?:([^\W0-9]\w*)|\[([^\[\]]+)\])")


@dataclass(frozen=True)
class Step:
    """Keys are in the syntax of -k."""

    how: How
    key_a: list[str]
    key_b: list[str]
    columns: list[ColumnSpec]


def read_step(path: str) -> Step:
    plan = _load(path)
    try:
        properties = _join(plan).find("{*}properties")
        if properties is None:
            raise UsageError("the Join step has no properties.", "It needs keyA, keyB and columnDefinitions.")
        definitions = properties.iterfind("{*}columnDefinitions/*")
        return Step(
            _how(properties),
            _key(properties, "keyA", "leftKey"),
            _key(properties, "keyB", "rightKey"),
            [_column(definition, number) for number, definition in enumerate(definitions, 1)],
        )
    except UsageError as error:
        raise UsageError(say("{}: {}", path, error.problem), error.remedy) from None


def _load(path: str) -> Element:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_SIZE + 1)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise UsageError(
            f"cannot read the plan {path}: {error.strerror}.", say("Check the path of {--step}.")
        ) from None
    except OSError as error:
        raise system_error(f"read the plan {path}", error) from None
    if len(data) > MAX_SIZE:
        raise UsageError(f"{path} is larger than {size_text(MAX_SIZE)}.", "Copy the Join step to a file of its own.")
    try:
        return ElementTree.fromstring(data, forbid_dtd=True)
    except ElementTree.ParseError as error:
        problem = f"{path}, line {error.position[0]}: malformed XML: {ErrorString(error.code)}."
        raise UsageError(problem, "Correct the plan, or export it again.") from None
    except DefusedXmlException:
        raise UsageError(
            f"{path} has a DOCTYPE, which could define entities.", "Remove it; a plan needs none."
        ) from None
    except (LookupError, ValueError) as error:
        raise UsageError(f"{path}, line 1: {error}.", "Save the plan as UTF-8.") from None


def _join(plan: Element) -> Element:
    steps = [element for element in plan.iter() if element.tag.rpartition("}")[2] == "step"]
    joins = [step for step in steps if (_property(step, "className") or "").endswith(".Join")]
    if not joins:
        raise UsageError("the plan has no step whose className ends in .Join.", "Give the plan that has the join.")
    joins = [step for step in joins if _property(step, "disabled") != "true"] or joins
    if len(joins) > 1:
        names = listed(_property(step, "id") or "unnamed" for step in joins)
        raise UsageError(f"the plan has {len(joins)} Join steps: {names}.", "Copy the one to run to a file of its own.")
    return joins[0]


def _property(element: Element, *names: str) -> str | None:
    """The first of these that is given, as an attribute or as a child element."""
    given = ((element.get(name) or element.findtext(f"{{*}}{name}") or "").strip() for name in names)
    return next((text for text in given if text), None)


def _how(properties: Element) -> How:
    name = _property(properties, "joinType") or "inner"
    if name.lower() not in get_args(How):
        raise UsageError(f"{shown(name)} is not a joinType.", suggest(name, get_args(How), "join types"))
    return cast(How, name.lower())


def _key(properties: Element, *names: str) -> list[str]:
    text = _property(properties, *names)
    if text is None:
        raise UsageError(f"the Join step has no {names[0]}.", "Give keyA and keyB in its properties.")
    fields = [_KEY.fullmatch(part.strip()) for part in re.findall(r"(?:\[[^\]]*\]|[^,])+", text)]
    if not fields or not all(fields):
        raise UsageError(
            f"{names[0]} is {shown(text)}, but only fields can be keys.",
            "Name fields, with commas between them. A name with spaces or signs goes in [brackets].",
        )
    return [str(KeyPart(field[1] or field[2])) for field in fields if field]


def _column(definition: Element, number: int) -> ColumnSpec:
    name, type, expression = (_property(definition, key) for key in ("name", "type", "expression"))
    if name is None or expression is None:
        raise UsageError(f"columnDefinition {number} has no {'expression' if name else 'name'}.", "Each needs both.")
    return ColumnSpec(name, parse_type(type) if type else None, expression)
