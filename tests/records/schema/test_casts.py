"""Whenever Arrow's own cast is trusted, it gives what reading the values one by one gives."""

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streammerge.records.schema import casts
from streammerge.records.schema.types import Spelling, Type
from tests.records.kinds import text_array


def spelt(*choices):
    return st.tuples(*map(st.sampled_from, choices)).map("".join)


NUMBERS = spelt(
    ["", "", "-", "+", " "],
    ["0", "7", "007", "128", "0x10", "", "9" * 18, str(2**63), "9" * 20, "9" * 21, "inf", "nan"],
    ["", "", "", ".", ".5", ".50", ".125", "." + "1" * 19],
    ["", "", "", "e2", "E-2", "e99", "e999"],
)
DAYS = ["2024-02-29", "2023-02-29", "2024-03-31", "2024-10-27", "1678-01-01", "1890-01-01", "2050-07-01", "0000-01-01"]
MOMENTS = spelt(
    [*DAYS, "9999-12-31", "2024-1-1", "20240101"],
    [
        "",
        "T10",
        " 02:30",
        "T02:30:00",
        "t10:00:00",
        "T24:00:00",
        "T23:59:60",
        "T1000",
        "T10:00:00.5",
        "T10:00:00,5",
        "T10:00:00.",
        "T10:00:00.123456789",
        "T10:00:00.1234567890",
        "T10:00:00.000000000",
    ],
    ["", "", "", "Z", "z", "+02", "-0330", "+05:45", "+24:00", "+02:60", " UTC", " +02:00"],
)


@pytest.mark.parametrize(
    ("type", "target", "texts"),
    [
        (Type("int"), pa.int64(), NUMBERS),
        (Type("int"), pa.uint8(), NUMBERS),
        (Type("int"), pa.decimal128(38, 18), NUMBERS),
        (Type("decimal"), pa.int64(), NUMBERS),
        (Type("decimal"), pa.decimal128(38, 18), NUMBERS),
        (Type("decimal"), pa.decimal128(3, 2), NUMBERS),
        (Type("float"), pa.float64(), NUMBERS),
        (Type("bool"), pa.bool_(), st.sampled_from(["true", "false", "True", "1", "0", "yes"])),
        (Type("date"), pa.date32(), st.sampled_from(DAYS) | MOMENTS),
        (Type("datetime"), pa.timestamp("ns", "UTC"), MOMENTS),
        (Type("datetime"), pa.timestamp("us"), MOMENTS),
        (Type("datetime", Spelling(zone="Europe/Oslo")), pa.timestamp("ns", "UTC"), MOMENTS),
        (Type("datetime", Spelling(zone="-03:30")), pa.timestamp("ns", "UTC"), MOMENTS),
    ],
    ids=lambda value: "" if isinstance(value, st.SearchStrategy) else str(value),
)
@settings(max_examples=settings().max_examples * 2)
@given(st.data())
def test_the_quick_cast_agrees_with_the_plain_one(type, target, texts, data):
    text = text_array([*data.draw(st.lists(texts, min_size=1, max_size=2)), None])
    quick = casts.cast(text, type, target)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(casts, "quick_cast", lambda *_: None)
        plain = casts.cast(text, type, target)
    assert quick.cast(pa.string()) == plain.cast(pa.string())


@pytest.mark.parametrize(
    ("text", "kind", "target"),
    [
        ("-12", "int", pa.int64()),
        ("1.50", "decimal", pa.decimal128(38, 18)),
        ("2024-01-31", "date", pa.date32()),
        ("2024-01-31 10:00:00.5+02:00", "datetime", pa.timestamp("ns", "UTC")),
    ],
)
def test_common_spellings_take_the_quick_cast(text, kind, target):
    assert casts.quick_cast(text_array([text]), Type(kind), target).null_count == 0
