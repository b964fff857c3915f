"""What the kernel says of a value is what `notations` and `scalars` say."""

import re
from decimal import Decimal

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streammerge.kernel import values
from streammerge.kernel.texts import Texts
from streammerge.records.keys.array_keys import number_bytes
from streammerge.records.schema.notations import ALWAYS_NULL, FORMS, form_of, is_marker
from streammerge.records.schema.scalars import iso_instant, read_value
from streammerge.records.schema.tally import Tally
from streammerge.records.schema.types import Spelling, Type
from tests.kernel.buffers import made_of, separate

NAMES = {
    values.INTEGER: "12",
    values.BIG_INTEGER: "12",
    values.FRACTION: "1.5",
    values.THOUSAND: "1.250",
    values.EXPONENT: "1e3",
    values.DATE: "2024-01-31",
    values.DATETIME: "2024-01-31T13:05",
    values.TIME: "13:05",
    values.TRUE: "true",
    values.FALSE: "true",
    values.WORD: None,
}
NUMBERS = made_of("0", "1", "25", "250", "-", ".", "e", "E+", "922337203685477580", "7", "8", most=5)
MOMENTS = st.tuples(
    st.sampled_from(["0000", "0001", "1677", "1678", "1900", "1969", "2000", "2023", "2024", "2262", "9999"]),
    st.sampled_from(
        ["-01-01", "-02-28", "-02-29", "-03-01", "-04-12", "-04-31", "-08-31", "-09-21", "-12-31", "-13-01"]
    ),
    st.sampled_from(["", "T00:00", "T00:00:00", " 23:59:59", "t10:20:30", "T24:00", "T10:60", "T10", "T00:00:00.000"]),
    st.sampled_from(["", "", ".5", ",50", ".123456789", ".1234567890", "."]),
    st.sampled_from(
        ["", "", "Z", "z", " Z", " UTC", "GMT", "utc", "+02", "-0230", " +02:30", "+24:00", "+02:", "+02:60"]
    ),
).map("".join)
WORDS = made_of(
    *(
        "true",
        "FALSE",
        "NA",
        "n/a",
        "#N/A",
        "None",
        "nan",
        ALWAYS_NULL,
        "May",
        "sat",
        "1",
        "12",
        "2024",
        "st",
        "T",
        "x",
    ),
    *(" ", "-", "/", ":", ",", ".", "$", "€", "(", "%", "e", "é", "\t", "10:20", " PM", "20240131", "\x00"),
    most=4,
)
IN_ANY_FORM = st.one_of(st.from_regex(form.bare, fullmatch=True) for form in FORMS.values())
ANY = NUMBERS | MOMENTS | WORDS | IN_ANY_FORM


@settings(max_examples=15 * settings().max_examples)
@given(ANY)
def test_a_form_that_the_kernel_names_is_the_one_in_the_table(text):
    found = values.classified(separate([text]))
    form = found.forms[0]
    assert (form == values.EMPTY, form == values.MARKER) == (not text, is_marker(text))
    assert (form == values.ESCAPED_NULL) == (text == ALWAYS_NULL)
    if form == values.DATETIME:
        instants, unread = values.instants(separate([text]), in_utc=True)
        assert found.integers[0] == (instants[0] if unread is None else -(2**63))
    else:
        assert found.integers[0] == (int(text) if form == values.INTEGER else 0)
    if form in NAMES:
        assert NAMES[form] == form_of(text.strip(" ").lower() if form == values.EXPONENT else text.strip(" "))
    if form in NAMES and form != values.EXPONENT:
        (tally := Tally()).add([text])
        assert (found.scale, bool(found.zoned)) == (tally.measures.scale, tally.measures.zoned)
        assert (found.digits, found.least_scale) == (
            tally.measures.digits,
            tally.measures.least_scale,
        ) or found.digits == 19


def test_the_common_values_need_no_python():
    texts = ["-12", "1.50", "2024-02-29T10:00:00+02:00", "10:00", "True", "Mary", "Ölz", "3f2a-11", "555-0100", "A-1"]
    assert not values.classified(separate(texts)).count_of(values.OTHER)


@settings(max_examples=5 * settings().max_examples)
@given(MOMENTS, st.booleans())
def test_an_instant_that_is_read_is_read_rightly(text, in_utc):
    instants, unread = values.instants(separate([text]), in_utc=in_utc)
    identity = values.instant_identities(separate([text]), in_utc=in_utc).to_strings()[0]
    type = Type("datetime", Spelling(zone="UTC" if in_utc else "Asia/Tokyo"))
    assert unread is not None or instants[0] == read_value(text, type)
    assert identity is None or identity == iso_instant(read_value(text, type)).removesuffix("T00:00:00")


@settings(max_examples=3 * settings().max_examples)
@given(NUMBERS | st.decimals(allow_nan=False, allow_infinity=False).map("{:f}".format), st.booleans(), st.booleans())
def test_numbers_are_encoded_as_python_encodes_them(text, fractions, descending):
    encoded = values.encode_numbers(separate([text]), fractions=fractions, descending=descending)[0]
    if encoded is not None:
        number = read_value(text, Type("decimal" if fractions else "int"))
        assert encoded == number_bytes(number.copy_negate() if descending else number)
    assert encoded is not None or not (text.isdigit() and len(text) < 20)


@given(st.lists(st.integers(-(2**63), 2**63 - 1)))
def test_integers_are_encoded_as_python_encodes_them(integers):
    assert values.encode_integers(np.array(integers, np.int64)).to_list() == [
        number_bytes(Decimal(n)) for n in integers
    ]


@given(st.lists(st.none() | made_of(b"a", b"\x00", b"\x01", b"\xff", b"b" * 9, most=4)), st.sampled_from([0, 2, 4]))
def test_texts_are_escaped_and_ended(texts, tag):
    def encoded(text):
        body = text.replace(b"\x01", b"\x01\x02").replace(b"\x00", b"\x01\x01") + b"\x00"
        return bytes([tag]) * bool(tag) + (bytes(255 - byte for byte in body) if tag == 2 else body)

    found = values.encode_texts(separate(texts), tag, descending=tag == 2)
    assert found.to_list() == [None if text is None else encoded(text) for text in texts]


@given(st.lists(WORDS | NUMBERS))
def test_a_skeleton_drops_what_may_be_overlooked(texts):
    def skeleton(text):
        bare = bytes(byte for byte in text.encode().lower() if byte > 32 and byte not in b".,'")
        return bare if any(chr(byte) in "abcdfghijklmnopqrstuvwxyz" for byte in bare) else bare.strip(b"0+-()$")

    assert values.skeletons(separate([*texts, None]))[0].to_list() == [*map(skeleton, texts), None]


@given(NUMBERS | st.sampled_from(["", "-", "1.", ".5", "007", "9" * 18, "9" * 19, "-0.00"]))
def test_units(text):
    found = values.units(Texts.of([text]))
    if not text:
        assert found[1].tolist() == [-1]
    elif re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text) and sum(map(str.isdigit, text)) <= 18:
        assert [each.item() for each in found] == [int(text.replace(".", "")), len(text.partition(".")[2])]
    else:
        assert found is None
