"""Types: their names, their detection and their widening; and the type by which an untyped key is ordered."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streammerge.errors import UsageError
from streammerge.records.arrays.json_values import same_value
from streammerge.records.keys.keyspec import KeyPart, parse_key
from streammerge.records.keys.order_types import Shown, order_type
from streammerge.records.schema.folding import Folding
from streammerge.records.schema.tally import detect
from streammerge.records.schema.types import KINDS, Spelling, Type, parse_type, widen
from tests.records.kinds import as_json, as_objects


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["0", "-12", "9" * 40], "int"),
        (["1", "1.50"], "decimal"),
        (["1.5", "1e3"], "float"),
        (["true", "FALSE"], "bool"),
        (["1", "NA", "n/a", "\\N"], "int"),
        (["1e-05", "9007199254740993"], "decimal"),
        (["2024-02-29"], "date"),
        (["10:00", "23:59:59.5"], "time"),
        (["2024-01-31", "2024-01-31 10:00:00+02:00"], "datetime"),
        *(
            ([text], "text")
            for text in ["007", "+1", "1.", "1\n2", " 1", "1,5", "2023-02-29", "0000-01-01", "31.01.2024"]
        ),
        (["1", "true"], "text"),
    ],
)
def test_detection_finds_the_narrowest_type_that_fits(values, kind):
    assert detect(values).kind == kind


@pytest.mark.parametrize("rows", [as_json, as_objects])
@pytest.mark.parametrize(
    ("values", "kind"), [(["12"], "text"), ([1, None], "int"), (["2024-01-31", ""], "date"), ([1, "x"], "text")]
)
def test_a_string_is_never_detected_as_a_number(rows, values, kind):
    assert rows([{"a": value} for value in values], ["a"]).detect("a").kind == kind


def test_the_first_type_passes_over_nulls_and_markers():
    rows = as_json([{"a": None, "b": None}, {"a": "NA"}, {"a": 1.5}, {"a": "x", "c": True}])
    assert [(type := rows.column(name).first_type()) and type.kind for name in "abc"] == ["decimal", None, "bool"]


@given(
    st.lists(st.sampled_from(["1", "1.5", "1e3", "true", "2024-01-31", "2024-01-31T10:00", "10:00", "x"])),
    st.integers(0, 4),
)
def test_widening_the_types_of_two_samples_gives_the_type_of_both(values, cut):
    widened, whole = widen(detect(values[:cut]), detect(values[cut:])), detect(values)
    assert (widened and widened.kind) == (whole and whole.kind)


@pytest.mark.parametrize("text", ["number", "int(%d)", "date(dd/mm)", "date(%Q)", "date(%d%d)", "text(,)", "date("])
def test_a_bad_type_is_refused(text):
    with pytest.raises(UsageError):
        parse_type(text)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("a, b:DESC", [KeyPart("a"), KeyPart("b", descending=True, nulls_first=False)]),
        ("date:day", [KeyPart("date", Type("date", basis="declared"))]),
        (
            "t:datetime(%b %d, %Y %H:%M)",
            [KeyPart("t", Type("datetime", Spelling("%b %d, %Y %H:%M"), basis="declared"))],
        ),
        ("xml:id:ignore-case:nulls-last", [KeyPart("xml:id", nulls_first=False, folding=Folding(ignore_case=True))]),
        ("[a,b]:desc:nulls-first", [KeyPart("a,b", descending=True)]),
        ("price (net, EUR)", [KeyPart("price (net, EUR)")]),
    ],
)
def test_key_specs(text, parts):
    assert parse_key(text) == parts


@pytest.mark.parametrize("text", ["", "a,", ":int", "a:int:text", "a:asc:desc"])
def test_a_bad_key_spec_is_refused(text):
    with pytest.raises(UsageError, match="FIELD"):
        parse_key(text)


@given(
    st.sampled_from(["a", "a b", "a:int", "a,b", "desc", "a.b", "size [cm]", "size [w,h]"]),
    st.none() | st.sampled_from(KINDS).map(parse_type),
    st.tuples(st.booleans(), st.booleans(), st.builds(Folding, st.booleans(), st.booleans(), st.booleans())),
)
def test_a_key_that_a_message_suggests_means_what_it_says(field, type, switches):
    part = KeyPart(field, type, *switches)
    assert parse_key(str(part)) == [part]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["007", "+1", "1e3"], "decimal"),
        (["1", "2", "n/a"], "decimal"),
        (["2024-01-31", "2024-02-01T10:00Z", "?"], "datetime"),
        (["10.0.0.1", "10.100.100.100"], "text"),
        (["1.2.3", "1.10.0"], "text"),
        (["Ana", "Bo", "1"], "text"),
    ],
)
def test_an_untyped_key_is_ordered_as_most_of_its_values_are(values, kind):
    assert order_type(KeyPart("k"), [Shown("in", detect(values))]).kind == kind


@pytest.mark.parametrize(
    "value",
    ["01/02/2024", "1/2/24 3:04 PM", "31-Jan-24", "5. März 2024", "Fri Mar  1 10:00:00 UTC 2024", "1,234", "$5", "5%"],
)
def test_an_ambiguous_or_unknown_notation_is_never_ordered_as_text_by_accident(value):
    with pytest.raises(UsageError, match="k:text"):
        order_type(KeyPart("k"), [Shown("in", detect([value]))])


def test_json_values_compare_by_value_at_any_size():
    assert same_value('{"a": [1.0], "b": 1e2}', '{"b": 100, "a": [1]}')
    assert not same_value("[true]", "[1]")
    assert same_value("9" * 5000, "9" * 5000 + ".0") and not same_value("9" * 5000, "9" * 4999 + "8")
    assert not same_value("1e" + "9" * 30, "2e" + "9" * 30)
