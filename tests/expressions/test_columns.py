"""The syntax of column options, and the columns that need no evaluation."""

import subprocess
import sys

import pytest

from streammerge.errors import UsageError
from streammerge.expressions.columns import parse_column
from streammerge.expressions.compile import compile_column
from streammerge.expressions.sources import Sources
from streammerge.records.schema.layout import Field, Layout

A = Layout((Field("id"), Field("e-mail"), Field("Name")))
B = Layout((Field("id"), Field("last name"), Field("name")))


@pytest.mark.parametrize(
    ("text", "name", "type", "expression"),
    [
        ("x=1", "x", None, "1"),
        (" full name : string = a + b ", "full name", "text", "a + b"),
        ("same=a=b", "same", None, "a=b"),
        ("t:datetime(%H:%M=%d)=at", "t", "datetime(%H:%M=%d)", "at"),
        ("[a:b=c]:int=1", "a:b=c", "int", "1"),
        ("price (EUR)=p", "price (EUR)", None, "p"),
        ("in_b.[a=b]", None, None, "in_b.[a=b]"),
        ("iif(a=1, 2, 3)", None, None, "iif(a=1, 2, 3)"),
        ("a >= 1", None, None, "a >= 1"),
        ("a == 1", None, None, "a == 1"),
    ],
)
def test_parsing(text: str, name: str | None, type: str | None, expression: str) -> None:
    spec = parse_column(text)
    assert (spec.name, spec.type and str(spec.type), spec.expression) == (name, type, expression)


@pytest.mark.parametrize(
    ("text", "words"),
    [("", "no expression"), ("x=", "no expression"), ("=1", "empty name"), ("x:itn=1", "int")],
)
def test_bad_syntax(text: str, words: str) -> None:
    with pytest.raises(UsageError, match=words):
        parse_column(text)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("in_a.ID", {"id": ("a", "id")}),
        ("in_b.[last name]", {"last name": ("b", "last name")}),
        ("last name", {"last name": ("b", "last name")}),
        ("in_a.e-mail", {"e-mail": ("a", "e-mail")}),
        ("Name", {"Name": ("a", "Name")}),
        ("key=in_b.id", {"key": ("b", "id")}),
        ("key:int=in_b.id", {"key": None}),
    ],
)
def test_bare_fields_give_their_source(text: str, columns: dict[str, object]) -> None:
    column = compile_column(parse_column(text), Sources({"a": A, "b": B}))
    assert {column.name: column.source and (column.source[0], column.source[1].name)} == columns


def test_an_input_without_a_layout_has_any_field() -> None:
    side, field = compile_column(parse_column("in_b.x"), Sources({"a": A, "b": Layout()})).source
    assert (side, field.name) == ("b", "x")


def test_reading_options_loads_neither_lark_nor_arrow() -> None:
    code = "import sys, streammerge.expressions.step; print({'lark', 'pyarrow', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
