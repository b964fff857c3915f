"""What is refused before any record is computed, and how the message points at it."""

import pytest

from streammerge.errors import UsageError
from streammerge.expressions.syntax import MAX_DEPTH, MAX_LENGTH
from tests.expressions.sides import Input, compiled, csv, texts

A = Input(csv({"id": ["1"], "name": ["Ana"], "qty": ["3"], "day": ["2024-01-31"]}))
B = Input(csv({"id": ["1"], "lastName": ["Berg"]}))


def refusal(column: str) -> str:
    with pytest.raises(UsageError) as caught:
        compiled(column, A, B)
    return str(caught.value)


@pytest.mark.parametrize(
    ("column", "marked", "words"),
    [
        ("x=1 + in_b.lastNmae", "in_b.lastNmae", "Did you mean lastName?"),
        ("x=in_a.lastName", "in_a.lastName", "It is in in_b."),
        ("x=in_c.id", "in_c", "not a side"),
        ("x=1 + id", "id", "both inputs"),
        ("x=uper(nmae)", "uper", "Did you mean upper?"),
        ("x=open('made', 'w')", "open", "no function"),
        ("x=__import__('os').system('true')", ".", "not expected"),
        ("x=substr(name)", "substr(name)", "substr(text, start, [length])"),
        ("x=nvl()", "nvl()", "0 arguments"),
        ("x=name + qty", "name + qty", "--type"),
        ("x=qty + qty + name + 'a'", "qty + qty + name", "concat"),
        ("x=nvl(name, '') + nvl(qty, 0)", "nvl(name, '') + nvl(qty, 0)", "concat"),
        ("x=2 * name", "name", "--type"),
        ("x=-name", "name", "a number"),
        ("x=day + 1", "day", "dateAdd"),
        ("x=qty = 'a'", "'a'", "cannot be compared"),
        ("x=qty in (1, name)", "name", "cannot be compared"),
        ("x=day > '2024-02-30'", "'2024-02-30'", "2024-01-31"),
        ("x=iif(qty, 1, 2)", "qty", "true or false"),
        ("x=true and name", "name", "true or false"),
        ("x=left(name, 'a')", "'a'", "a number"),
        ("x=matches('(?=a)', name)", "'(?=a)'", "RE2"),
        ("x=matches('a)(b', name)", "'a)(b'", "RE2"),
        ("x=dateAdd(day, 1, 'mnth')", "'mnth'", "Did you mean month"),
        ("x=dateAdd(day, 1, name)", "name", "in quotes"),
        ("x=datePart(name, 'day')", "name", "toDate"),
        ("x=toDate(name, 'dd.MM.yyyy')", "'dd.MM.yyyy'", "strptime"),
        ("x=toInteger(day)", "day", "a number or text"),
        ("x:date=qty", "qty", "type date"),
        ("x=1 + " + "9" * 39, "9" * 39, "38 digits"),
        ("x=1e999", "1e999", "too large"),
        ("x=name + 'open", "'", "Close the quote"),
        ("x=in_a.last name", "name", "brackets"),
        ("x=qty && 1", "&", "Write and"),
        ("x=1 < 2 < 3", "<", "not expected"),
        ("x=(1 +", "", "ends too soon"),
        ("x='\udcff'", " ", "UTF-8"),
        ("qty + 1", "qty + 1", "needs a name"),
        ("x=in_a.*", "in_a.*", "cannot have a name"),
    ],
)
def test_the_message_marks_the_place(column: str, marked: str, words: str) -> None:
    message = refusal(column)
    _, line, carets, *_ = message.splitlines()
    assert line[carets.index("^") : len(carets)] == marked
    assert words in message


def test_a_long_expression_is_shown_around_the_place() -> None:
    _, line, carets, _ = refusal("x=" + "qty +\n" * 500 + "qyt" + " + qty" * 500).splitlines()
    assert len(line) < 100
    assert line[carets.index("^") : len(carets)] == "qyt"


@pytest.mark.parametrize(
    ("before", "inner", "after", "result"),
    [
        ("(", "qty", ")", "3"),
        ("- ", "qty", "", "3"),
        ("not ", "true", "", "true"),
        ("nvl(", "qty", ", 0)", "3"),
        ("iif(qty = null, 0, ", "qty", ")", None),
        ("toDateTime(", "day", ")", "2024-01-31T00:00:00"),
        ("round(", "qty", ", 1)", "3.0"),
    ],
)
def test_nesting_stops_at_the_limit(before: str, inner: str, after: str, result: str | None) -> None:
    def nested(depth: int) -> str:
        return f"x={before * depth}{inner}{after * depth}"

    if result:
        assert texts(nested(MAX_DEPTH), A, B) == [result]
    for depth in (MAX_DEPTH + 1, (MAX_LENGTH - 10) // len(before + after)):
        assert f"more than {MAX_DEPTH} levels" in refusal(nested(depth))


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("+".join(["1"] * 3000), "3000"),
        ("+".join(["'a'"] * 1500), "a" * 1500),
        (" or ".join(["qty=1"] * 1500), "false"),
        (f"qty in ({','.join(map(str, range(1500)))})", "true"),
    ],
    ids=["sum", "text", "or", "in"],
)
def test_a_long_flat_run_is_not_nesting(expression: str, result: str) -> None:
    assert texts(f"x={expression}", A, B) == [result]


def test_length_has_a_limit() -> None:
    assert "longer than 20,000 characters" in refusal("x=" + "1+" * MAX_LENGTH + "1")
