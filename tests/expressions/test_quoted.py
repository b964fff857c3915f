"""Quoted text against a field in a notation."""

import pytest

RECORDS = 'id,day,amount\n1,7/4/2024,"5,000.00"\n2,7/14/2024,12.50\n3,,\n'


@pytest.mark.parametrize(
    ("condition", "ids"),
    [
        ("day = '07/04/2024'", "1"),
        ("day <> '07/04/2024'", "2"),
        ("amount in ('5,000', 'none')", "1"),
        ("amount not in ('5,000', 'none')", "2"),
        ("'12.5' = amount", "2"),
        ("amount = '05000'", ""),
    ],
)
def test_the_same_value_is_equal_however_it_is_spelt(quick_cli, files, condition, ids):
    files(a_csv=RECORDS)
    assert quick_cli("merge", "a.csv", "--where", condition, "-c", "id").stdout.split() == ["id", *ids]


@pytest.mark.parametrize("condition", ["day = '7/4/24'", "amount = '12,5'"])
def test_a_value_in_another_notation_is_refused(quick_cli, files, condition):
    files(a_csv=RECORDS)
    quick_cli("merge", "a.csv", "--where", condition).assert_error(2, "not in the notation")


def test_two_spellings_in_one_ambiguous_notation_are_equal(quick_cli, files):
    files(a_csv="day\n7/4/2024\n4/7/2024\n")
    assert quick_cli("merge", "a.csv", "--where", "day = '07/04/2024'").stdout.split() == ["day", "7/4/2024"]
