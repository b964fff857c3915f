"""Inputs with different fields come out in one layout."""

import asyncio
from collections import OrderedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streammerge as sm
from tests.inputs import blocks, staged, supplies_of

VALUES = {"n": st.integers(1, 9), "word": st.sampled_from(["x", "y z"]), "ok": st.integers(-9, -1)}
ZEROES = {"n": 0, "word": "", "ok": 0}


@st.composite
def tables(draw):
    names = draw(st.lists(st.sampled_from(list(VALUES)), min_size=1, unique=True))
    return [{name: draw(VALUES[name]) for name in names} for _ in range(draw(st.integers(1, 4)))]


several = st.lists(tables(), min_size=1, max_size=3)


def concatenated(data, inputs, **options):
    """Records that compare in the order of their fields, unless they may be JSON lines that passed untouched."""
    supplies = data.draw(supplies_of(inputs))
    kind = dict if any(supply.kind == "jsonl" for supply in supplies) else OrderedDict
    with staged(supplies, data.draw(blocks)) as sources:
        return list(map(kind, asyncio.run(sm.merge_left_to_right(*sources, **options).collect())))


def every_name(inputs):
    return list(dict.fromkeys(name for records in inputs for name in records[0]))


@given(st.data(), several, st.sampled_from(["null", "default"]), st.booleans())
def test_union_fills_what_a_record_lacks(data, inputs, missing, has_default):
    names = every_name(inputs)
    defaults = {names[-1]: 7 if names[-1] != "word" else "none"} if has_default else {}
    fill = (ZEROES if missing == "default" else {}) | defaults
    expected = [OrderedDict((n, record.get(n, fill.get(n))) for n in names) for own in inputs for record in own]
    assert concatenated(data, inputs, layout="union", missing=missing, defaults=defaults) == expected


@given(st.data(), several)
def test_common_keeps_the_first_inputs_order(data, inputs):
    if names := [name for name in inputs[0][0] if all(name in own[0] for own in inputs)]:
        expected = [OrderedDict((name, record[name]) for name in names) for own in inputs for record in own]
        assert concatenated(data, inputs, layout="common") == expected
    else:
        with pytest.raises(sm.DataError, match="no field in common"):
            concatenated(data, inputs, layout="common")


@given(st.data(), several)
def test_strict_allows_only_another_order(data, inputs):
    if all(own[0].keys() == inputs[0][0].keys() for own in inputs):
        expected = [OrderedDict((name, record[name]) for name in inputs[0][0]) for own in inputs for record in own]
        assert concatenated(data, inputs, layout="strict") == expected
    else:
        with pytest.raises(sm.DataError, match="the layouts differ"):
            concatenated(data, inputs, layout="strict")


@given(st.data(), several)
def test_keep_leaves_each_record_alone(data, inputs):
    assert concatenated(data, inputs, layout="keep") == [OrderedDict(record) for own in inputs for record in own]


async def test_a_default_never_fills_a_field_that_is_present_and_empty():
    records = await sm.merge_left_to_right([{"a": 1, "b": 2}, {"a": None}], missing="default").collect()
    assert records == [{"a": 1, "b": 2}, {"a": None, "b": 0}]


def test_a_default_fills_a_field_that_live_json_has_yet_to_bring(launch):
    process = launch("merge", "-", "--default", "z=0")
    for sent, written in (b'{"id":1}', b'{"id":1,"z":0}'), (b'{"id":2,"z":3}',) * 2, (b'{"id":3}', b'{"id":3,"z":0}'):
        process.stdin.write(sent + b"\n")
        process.stdin.flush()
        assert process.stdout.readline() == written + b"\n"


@pytest.mark.parametrize("words", ["sort -k v", "dedupe", "dedupe -k n,v", "diff b.jsonl", "diff b.jsonl -k n,v"])
@pytest.mark.parametrize("default", ["a", "z"])
def test_a_default_gives_the_result_of_a_file_that_has_it(quick_cli, files, words, default):
    own = '{"n":1,"v":"a"}\n{"n":2,"v":"m"}\n'
    files(b_jsonl='{"n":3,"v":"a"}\n', lacking_jsonl=own + '{"n":3}\n')
    files(whole_jsonl=own + f'{{"n":3,"v":"{default}"}}\n')
    more = ["b.jsonl"] if words.startswith("dedupe") else []
    lacking = quick_cli(*words.split(), "lacking.jsonl", *more, "--default", f"v={default}")
    assert lacking.records == quick_cli(*words.split(), "whole.jsonl", *more).records != []
