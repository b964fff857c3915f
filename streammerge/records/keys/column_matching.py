"""The array work behind `MatchKeyer`, for records that have columns."""

import numpy as np

from streammerge.kernel.binding import Mask
from streammerge.kernel.texts import Texts, joined
from streammerge.kernel.values import EMPTY, INTEGERS, classified, encode_texts
from streammerge.records.keys.column_keyer import ColumnKeyer
from streammerge.records.keys.key_parts import Encoded
from streammerge.records.rows.rows import Rows


def spellings(keyer: ColumnKeyer, rows: Rows) -> list[Texts | None]:
    """For each part, what tells apart the keys that tie in its order: their identities. A plain integer needs none."""
    found = []
    for each in keyer.bound:
        comparison, texts = each.comparison, None
        loose = comparison.untyped and comparison.type and comparison.type.kind == "decimal"
        if loose and (
            each.field_type.spelling.nulls
            or each.field_type.spelling.format
            or not _are_integers(each.column(rows).cells())
        ):
            identities = each.identities(rows)
            texts = None if _are_integers(identities) else identities.nulled(classified(identities).among(*INTEGERS))
        found.append(texts)
    return found


def _are_integers(cells: Texts) -> bool:
    return classified(cells).all_are(*INTEGERS, EMPTY)


def suffixes(keyer: ColumnKeyer, spellings: list[Texts | None], count: int) -> list[Texts]:
    if all(texts is None for texts in spellings):
        return []
    untyped = (texts for each, texts in zip(keyer.bound, spellings, strict=True) if each.comparison.untyped)
    filled = (Texts.repeat("", count) if texts is None else texts.fill_null("") for texts in untyped)
    return [encode_texts(texts, 0, descending=False) for texts in filled]


def nulls(parts: list[Encoded], spellings: list[Texts | None]) -> Mask:
    """Among codes such as 007, NA is ordered as null, and yet is matched as text."""
    found = np.zeros(len(parts[0].values), np.bool_)
    for part, texts in zip(parts, spellings, strict=True):
        if part.nulls is not None:
            found |= part.nulls if texts is None else part.nulls & texts.is_null()
    return found


def last_key(keyer: ColumnKeyer, parts: list[Encoded]) -> bytes | None:
    return _encoded(keyer, [part.last() for part in parts])[0]


def with_unique_nulls(
    keyer: ColumnKeyer,
    parts: list[Encoded],
    suffixes: list[Texts],
    null: Mask,
    in_order: bool,
    previous: bytes | None,
    serial: tuple[int, int],
) -> tuple[Texts, Texts]:
    """The encoded keys to order by, and those to match by.

    In sorted input a null is ordered as the key before it. To match nothing, it gets a suffix made from `serial`,
    which is the side and the number of the first record.
    """
    encoded, unmatched = _encoded(keyer, parts), np.flatnonzero(null)
    latest = np.maximum.accumulate(np.where(null | (not in_order), 0, np.arange(1, len(null) + 1)))
    places = Texts.concat([Texts.of([previous or b"\x00"]), encoded]).take(latest)
    serials = np.zeros(len(unmatched), [("mark", "u1"), ("side", "u1"), ("count", ">u8"), ("end", "u1")])
    serials["mark"], serials["side"], serials["count"], serials["end"] = 0xFF, serial[0], serial[1] + unmatched, 1
    unique = Texts.between(serials.tobytes(), np.arange(len(serials) + 1) * serials.itemsize)
    return places.packed(), joined(encoded, *suffixes).patched(
        unmatched, joined(places.take(unmatched), unique)
    ).packed()


def _encoded(keyer: ColumnKeyer, parts: list[Encoded]) -> Texts:
    return joined(*(part.as_bytes(each.part) for each, part in zip(keyer.bound, parts, strict=True)))
