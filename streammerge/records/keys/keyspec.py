"""The key syntax: FIELD[:TYPE][:desc][:nulls-first|nulls-last][:ignore-case], separated by commas."""

import re

from streammerge.errors import UsageError, shown
from streammerge.messages import say
from streammerge.records.schema.folding import Folding
from streammerge.records.schema.types import Type, is_type_name, parse_type
from streammerge.structs import dataclass

SYNTAX = "A key is FIELD[:TYPE][:desc][:nulls-first|nulls-last][:ignore-case][:trim][:normalize]."
_BRACKETED = r"\[[^\[\],:]*[,:][^\[\]]*\]"  # a name that holds a separator
_CHOICES = {
    "asc": "direction",
    "desc": "direction",
    "nulls-first": "nulls",
    "nulls-last": "nulls",
    "ignore-case": "case",
    "trim": "trimming",
    "normalize": "Unicode form",
}


@dataclass(frozen=True, slots=True)
class KeyPart:
    field: str
    type: Type | None = None
    descending: bool = False
    nulls_first: bool = True  # in the output, whatever the direction
    folding: Folding = Folding()
    flag: str = say("{-k}")  # the option that gave it

    def __str__(self) -> str:
        words = [
            f"[{self.field}]" if re.fullmatch(_BRACKETED, f"[{self.field}]") else self.field,
            str(self.type or ""),
            "desc" * self.descending,
            ("nulls-first" if self.nulls_first else "nulls-last") * (self.nulls_first == self.descending),
            *self.folding.names,
        ]
        return ":".join(word for word in words if word)


def split_outside_brackets(text: str, separator: str) -> list[str]:
    """Split where the separator is in no (round) or [square] brackets."""
    pieces = [""]
    for token in re.findall(r"(?s)\([^()]*\)|\[[^\[\]]*\]|.", text):
        if token == separator:
            pieces.append("")
        else:
            pieces[-1] += token
    return pieces


def parse_key(text: str) -> list[KeyPart]:
    return [_parse_part(piece) for piece in split_outside_brackets(text, ",")]


def _parse_part(text: str) -> KeyPart:
    # Modifiers are taken from the right, so a field's own name may hold a colon.
    words = split_outside_brackets(text, ":")
    chosen: dict[str, str] = {}
    while len(words) > 1:
        word = words[-1].strip()
        choice = "type" if is_type_name(word) else _CHOICES.get(word.lower())
        if choice is None:
            break
        if choice in chosen:
            raise UsageError(f"the key {shown(text)} gives its {choice} twice.", SYNTAX)
        chosen[choice] = word if choice == "type" else word.lower()
        words.pop()
    field = ":".join(words).strip()
    if not field:
        raise UsageError(f"the key {shown(text)} names no field.", SYNTAX)
    descending = chosen.get("direction") == "desc"
    return KeyPart(
        field[1:-1] if re.fullmatch(_BRACKETED, field) else field,
        parse_type(chosen["type"]) if "type" in chosen else None,
        descending,
        chosen["nulls"] == "nulls-first" if "nulls" in chosen else not descending,
        Folding("trimming" in chosen, "case" in chosen, "Unicode form" in chosen),
    )
