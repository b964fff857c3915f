"""The members of nested values, in a diff and a join."""

import json

import pytest

import streammerge as sm
from tests.daemon.job_rig import lines

OLD = [{"id": 1, "it": {"k": 1, "q": 1}}, {"id": 1, "it": {"k": 2, "q": 2}}]
NEW = [{"id": 1, "it": {"k": 2, "q": 3}}, {"id": 1, "it": {"k": 1, "q": 4}}]


@pytest.mark.parametrize("chosen", [{"compare": "it.k"}, {"ignore": "it.q"}])
async def test_records_that_are_the_same_in_the_compared_members_pair(files, tmp_path, chosen):
    files(a_jsonl=lines(OLD), b_jsonl=lines(NEW))
    for sides in ((OLD, NEW), (sm.read(tmp_path / "a.jsonl"), sm.read(tmp_path / "b.jsonl"))):
        assert [each["flag"] for each in await sm.diff(*sides, key="id", duplicates="pair", **chosen).collect()] == [
            "identical"
        ] * 2


def test_a_change_has_the_old_value_of_an_object_that_is_held_as_text(quick_cli, files):
    files(a_csv='id,it\n1,"{""k"":1,""q"":1}"\n', b_jsonl=lines(NEW[1:]))
    outcome = quick_cli("diff", "a.csv", "b.jsonl", "-k", "id", "--changes", "c", "--to", "jsonl")
    assert json.loads(outcome.stdout)["c"] == {"it.q": {"from": 1, "to": 4}}


def test_a_late_field_of_a_pipe_keeps_its_name_in_a_join(cli, files, tmp_path):
    files(b_jsonl=lines([{"id": 1, "note": "B"}]))
    records = lines([*({"id": n} for n in range(1500)), {"id": 9000, "note": "A"}])
    assert cli("join", "-", "b.jsonl", "-k", "id", "-o", "o.jsonl", stdin=records).code == 0
    assert json.loads((tmp_path / "o.jsonl").read_text()) == {"id": 1, "note_b": "B"}
