"""The records whose values do not fit the types that their fields are declared with."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from streammerge.errors import shown
from streammerge.messages import say
from streammerge.records.batch import Batch
from streammerge.records.keys.keyspec import KeyPart
from streammerge.records.origin import BadRecord
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import Field
from streammerge.records.schema.remedies import advice_on_filler, type_that_reads
from streammerge.records.schema.types import FAMILIES, Type

if TYPE_CHECKING:
    from streammerge.kernel.texts import Texts
    from streammerge.records.schema.column import Column


def with_declared_types(fields: Iterable[Field]) -> list[Field]:
    """Those that the user has given a type which not every value fits."""
    return [field for field in fields if field.type and _can_refuse(field.type)]


def _can_refuse(type: Type) -> bool:
    return type.basis == "declared" and type.kind in FAMILIES and type.spelling.way != "ambiguous"


def misfits(batch: Batch, fields: Iterable[Field]) -> dict[int, BadRecord]:
    """By index. Each record is held to the type that it was read with. This blocks."""
    return {
        index: batch.bad(index, problem, remedy, part=field.part)
        for field in fields
        for index, problem, remedy in unfit(batch.rows, field)
    }


def unfit(rows: Rows, field: Field) -> Iterator[tuple[int, str, str]]:
    """The index of each record whose value does not fit, with the problem and a remedy."""
    assert field.type
    values: Texts = rows.convert(field.name, _unfit_values)
    for index in (~values.is_null()).nonzero()[0].tolist():
        value = (values[index] or b"").decode()
        if field.type.kind == "int" and re.fullmatch(r"-?[0-9]+\.0+", value):  # as pandas writes them beside a null
            continue
        fitting = f"{field.name}={type_that_reads(value, field.type) or 'text'}"
        problem = f"{shown(field.name)} {shown(value)} does not fit the type {field.type}."
        yield index, problem, advice_on_filler(value) + say("Correct the record, or use {--type:{}}.", fitting)


def _unfit_values(column: Column) -> Texts:
    """With null in the place of the others."""
    import numpy as np

    from streammerge.kernel.texts import Texts
    from streammerge.records.keys.key_parts import by_value

    type, found = column.type, Texts.repeat(None, len(column))
    if type and _can_refuse(type) and (places := by_value(column, KeyPart(""), type).misfits):
        return found.patched(at := np.array(places), column.take(at).cells())
    return found
