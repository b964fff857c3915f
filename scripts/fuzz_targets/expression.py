"""A join column is refused, or gives a value for each record, or names a bad one."""

from contextlib import suppress

from streammerge.errors import Error
from streammerge.expressions.columns import parse_column
from streammerge.expressions.compile import compile_column
from streammerge.expressions.errors import BadValue
from streammerge.expressions.sources import Sources
from tests.expressions.sides import Input, csv, jsonl

SEEDS = [
    b"x:decimal=round(in_a.n * d / 3, 2) - abs(n % 2) div 1",
    b"x=iif(n in (1, 2) and not s is null, upper(substr(s, 0, 2)) + 'a''b', nvl(in_b.[j], left(s, 1)))",
    b"x=case(matches('a.*', s), dateDiff(t, dateAdd(t, n, 'month'), 'day'), datePart(toDate('2024-01-31'), 'year'))",
    b"x=concat(toString(toFloat(d) * 1e3), replace(trim(s), 'a', 'b'), floor(d), length(s), toInteger(s))",
    b"in_a.*",
]
_A = Input(
    csv(
        {
            "n": ["1", "-9223372036854775808", None],
            "d": ["1.50", None, "99999999999999999999.999"],
            "s": ["abé", "12", None],
            "t": ["2024-01-31T10:00:00Z", "9999-12-31", None],
        }
    )
)
_B = Input(jsonl('{"j": "x", "b": true}', '{"j": [1]}', "{}"))
_SOURCES = Sources({"a": _A.layout, "b": _B.layout})


def check(data: bytes) -> None:
    with suppress(Error, BadValue):
        values = compile_column(parse_column(data.decode(errors="replace")), _SOURCES).evaluate(_A.rows, _B.rows)
        assert len(values.text()) == len(values.json()) == len(_A.rows)
