"""The table of notations: what each spelling means, and that arrays are read as single values are."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streammerge.kernel.texts import Texts
from streammerge.records.arrays.strings import array
from streammerge.records.schema import counting, spelling
from streammerge.records.schema.notations import FORMS, NOTATIONS, form_of, respelt
from streammerge.records.schema.scalars import plain_spelling
from streammerge.records.schema.tally import Tally, detect
from streammerge.records.schema.types import Spelling, Type, parse_type

ODD = [
    "NA",
    "\\N",
    " 12",
    "word",
    "-0",
    "-0.50",
    "2023-02-29",
    "9" * 19,
    "0.12345678901234567891",
    "05/05/2024",
    "1\xa0234",
]
VALUES = st.lists(st.sampled_from([*FORMS, *ODD, "2024-01-31 10:00:00.123456789+02:00"]), min_size=1, max_size=5)


@pytest.mark.parametrize("form", FORMS)
def test_a_form_is_named_by_an_example_of_it(form):
    assert form_of(form) == form


@pytest.mark.parametrize(
    ("values", "plain"),
    [
        (["1,234", "2.5"], "1234"),
        (["1,234", "2,5"], "1.234"),
        (["1.234", "2,5"], "1234"),
        (["1.234", "2"], "1.234"),
        (["-1\u202f234,50"], "-1234.50"),
        (["1/2/2024 12:30 am", "1/13/2024"], "2024-01-02T00:30:00"),
        (["1/2/2024", "13/1/2024"], "2024-02-01"),
        (["5.1.2024, 13:05"], "2024-01-05T13:05:00"),
        (["05-SEPT-2024"], "2024-09-05"),
        (["Fri Mar 01 2024 10:00:00 GMT+0100 (Central European Time)"], "2024-03-01T10:00:00+0100"),
        (["Fri, 1 March 2024 10:00:00 GMT"], "2024-03-01T10:00:00GMT"),
        (["12:05 PM"], "12:05:00"),
    ],
)
def test_the_other_values_show_what_one_means(values, plain):
    assert plain_spelling(values[0], detect(values)) == plain


@pytest.mark.parametrize("values", [["1,234", "5"], ["1/2/2024"], ["1/2/2024", "13/1/2024", "1/13/2024"]])
def test_a_notation_that_no_value_shows_or_that_values_contradict_is_ambiguous(values):
    assert (detect(values).spelling.way, detect(values).spelling.example) == ("ambiguous", values[0])


@pytest.mark.parametrize(
    ("type", "text", "plain"),
    [
        ("decimal(.)", "($1,005.00)", "-1005.00"),
        ("decimal(,)", "12,50- €", "-12.50"),
        ("datetime(%s)", "1.5", "1970-01-01T00:00:01.5Z"),
        ("datetime(epoch-ns)", "1735689600000000001", "2025-01-01T00:00:00.000000001Z"),
        *(("decimal(.)", text, None) for text in ("(5", "-5-", "1,23", "$", "1.234,5")),
        ("datetime(epoch-ms)", "1e30", None),
    ],
)
def test_what_is_read_only_when_declared(type, text, plain):
    assert spelling.respelt(array([text]), parse_type(type)).to_pylist() == [plain]


@given(VALUES, st.sampled_from([None, (), ("12",)]), st.randoms())
def test_counting_an_array_agrees_with_counting_its_values_in_any_order(values, nulls, random):
    values, quick, plain = values * 3, Tally(), Tally()
    plain.add(values, nulls)
    random.shuffle(values)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counting, "FEW", random.choice([0, 1000]))
        counting.count(quick, Texts.of(values), nulls)
    assert (+quick.forms, quick.type()) == (+plain.forms, plain.type())


@pytest.mark.parametrize("name", [name for name, notation in NOTATIONS.items() if notation.marks])
def test_respelling_an_array_agrees_with_respelling_its_values(name):
    values = [value.strip() for value in (*FORMS, *ODD)]
    quick = spelling.respelt(array(values), Type("decimal", Spelling(notation=name))).to_pylist()
    assert quick == [respelt(value, name) for value in values]
