"""A table's column: what its declared type means, as far as a value's exactness depends on that."""

import re
from dataclasses import replace
from typing import Literal

from streammerge.records.schema.measures import Measures
from streammerge.records.schema.types import Kind, Type
from streammerge.structs import dataclass

_DECLARED = re.compile(r"([a-z]+)([a-z ]*?) ?(?:\(([0-9]+)(?:, ?(-?[0-9]+))?\))?([a-z ]*)")
_KINDS: dict[Kind, str] = {
    "int": "tinyint smallint mediumint int integer bigint year",
    "decimal": "numeric decimal money",
    "float": "real float double",
    "bool": "bool boolean",
    "date": "date",
    "time": "time",
    "datetime": "timestamp datetime",
    "binary": "bytea binary varbinary tinyblob blob mediumblob longblob",
}
_KIND_OF = {word: kind for kind, words in _KINDS.items() for word in words.split()}


@dataclass(frozen=True)
class TableColumn:
    name: str
    declared: str
    kind: Kind | None = "text"  # None if each value has its own
    size: int | None = None  # in characters, or in digits
    scale: int | None = None  # the digits after the point, also of seconds; None for any number of them
    single: bool = False  # a float of four bytes
    padded: bool = False  # it fills a value up to its size
    zoned: bool = False
    floats: bool = False  # whatever looks like a number is kept as an integer or a float
    pattern: str | None = None  # of the only values that it takes as they are meant
    # Of a type that `fitting` does not know, only the database can say what becomes of a value. It must give back the
    # same text, or the same words and numbers, or else it has its own words for what was meant, as for an interval.
    returns: Literal["text", "words", "meaning"] | None = None
    loses: str | None = None  # the pattern of a part of a value that it would drop
    usual: str | None = None  # the pattern of values that are known to come back as they are
    loose: bool = False  # values that are spelt differently in it may be equal
    collation: str | None = None  # that it is unique by, if a comparison would not use that by itself
    is_sized: bool = False  # its type has sizes that round or cut, and an equality to show that
    cast: str | None = None  # the types that lead from text to its own, without its sizes
    counts: bool = False  # it is called a boolean, but holds any small integer
    generated: bool = False
    has_default: bool = False
    numbered: bool = False  # it gives each new row a number
    sequence: str | None = None  # that those numbers come from
    stamps: bool = False  # it takes the time of any update that does not name it
    watched: bool = False  # an update that names it has an effect, even if the value stays

    @property
    def word(self) -> str:
        return re.split(r"[ (]", self.declared.lower())[0]

    @property
    def type(self) -> Type | None:
        """Of the field that it is read as."""
        if not self.kind:
            return None
        type = Type(self.kind, basis="stored", measures=Measures(zoned=self.zoned))
        if self.kind == "decimal":
            scale = 18 if self.scale is None else max(self.scale, 0)
            digits = self.size - (self.scale or 0) if self.size else 20
            return type.measured(
                digits=digits, scale=scale, least_scale=scale * bool(self.size), long=digits + scale > 15
            )
        return type.measured(digits=20 * (self.word == "bigint" and "unsigned" in self.declared), scale=self.scale or 0)


def declared_column(name: str, declared: str) -> TableColumn:
    """As PostgreSQL and MySQL spell a type, such as numeric(10,2) or timestamp(3) with time zone. Any other is text."""
    if not (found := _DECLARED.fullmatch(declared.lower())):
        return TableColumn(name, declared, returns="meaning", loose=True)
    word, rest, size = found[1], found[2] + found[5], int(found[3]) if found[3] else None
    column = TableColumn(name, declared, _KIND_OF.get(word, "text"), zoned="with time zone" in rest)
    match column.kind:
        case "text" if word in ("char", "character", "varchar"):
            if word == "varchar" or "varying" in rest:
                return replace(column, size=size)
            return replace(column, size=size, padded=True, returns="meaning", usual="(?s:.*[^ ])?")
        case "text" if word == "uuid":
            return replace(column, returns="meaning", usual="[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
        case "text" if not word.endswith("text"):
            return replace(column, returns="meaning", loose=True)
        case "binary" if word == "binary":
            return replace(column, size=size, padded=True)
        case "int":
            return replace(column, scale=0)
        case "decimal":
            return replace(column, size=size, scale=2 if word == "money" else int(found[4] or 0) if size else None)
        case "float":
            return replace(column, single=word != "double", scale=int(found[4]) if found[4] else None)
        case "time" if column.zoned:
            return TableColumn(name, declared, returns="meaning", loose=True)
        case "time" | "datetime":
            return replace(column, scale=6 if size is None else size)
    return column
