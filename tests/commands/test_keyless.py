"""The diff that is given no key."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streammerge.connectors.files.file_bytes import FileBytes
from tests.daemon.job_rig import append
from tests.tables import servers


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("at,id\n1,a\n2,b\n3,c\n", "at,id\n3,a\n4,b\n5,c\n", "-k id is unique"),
        ("no,line,v\n1,1,x\n1,2,x\n2,1,x\n", "no,line,v\n1,1,y\n1,2,x\n2,1,x\n", "-k no,line is unique"),
        ("id,v\n1,x\n2,x\n", "id,v\n1,x\n1,x\n", "none counts as changed.\n"),
    ],
)
def test_it_suggests_the_unique_key_that_pairs_most(quick_cli, files, old, new, advice):
    files(a_csv=old, b_csv=new)
    assert advice in quick_cli("diff", "a.csv", "b.csv").stderr


@pytest.mark.parametrize(
    ("new", "flags"),
    [
        ('{"v":1.0,"o":{"b":[1e0],"a":"x"},"s":"","none":null}', ["identical"]),
        ('{"v":"1","o":{"a":"x","b":[1]},"s":""}', ["deleted", "new"]),
        ('{"v":1,"o":{"a":"x","b":[true]},"s":""}', ["deleted", "new"]),
        ('{"v":1,"o":{"a":"x","b":[1]}}', ["deleted", "new"]),
    ],
)
def test_records_are_the_same_if_a_diff_with_a_key_would_say_so(quick_cli, files, new, flags):
    files(a_jsonl='{"v":1,"o":{"a":"x","b":[1]},"s":""}\n', b_jsonl=f"{new}\n")
    assert sorted(each["flag"] for each in quick_cli("diff", "a.jsonl", "b.jsonl").records) == flags


def test_it_takes_the_primary_key_of_either_side(quick_cli, files, tmp_path):
    servers.sqlite_at(tmp_path / "s.db").run(
        "create table t (id integer primary key, v text)", "insert into t values (1, 'x')"
    )
    files(a_csv="ID,v\n1,y\n", b_csv="v\ny\n")
    for sides in (("a.csv", "s.db#t"), ("s.db#t", "a.csv")):
        assert quick_cli("diff", *sides, "-c", "flag", "--to", "csv") == (0, "flag\nchanged\n", "")
    outcome = quick_cli("diff", "a.csv", "a.csv", "-o", "s.db#t", "--write", "apply")
    outcome.assert_error(2, "without a key cannot be applied")


@pytest.mark.parametrize(
    "words", [["--sorted"], ["--tolerance", "v=1"], ["--duplicates", "first"], ["--ignore", "o.a"]]
)
def test_what_needs_a_key(quick_cli, files, words):
    files(a_jsonl='{"v":1,"o":{"a":1}}\n')
    quick_cli("diff", "a.jsonl", "a.jsonl", *words).assert_error(2, "key", "-k")


MEMBERS = st.fixed_dictionaries({"z": st.just(0)}, optional={"a": st.sampled_from([None, "x", " X"]), "b": st.none()})
RECORDS = st.fixed_dictionaries(
    {"id": st.just(1), "o": MEMBERS, "l": st.lists(st.just({"a": 1}) | st.just({"a": 1, "b": None}), max_size=1)}
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(RECORDS, RECORDS, st.sampled_from(["jsonl", "parquet"]), st.sampled_from([(), ("--trim", "--ignore-case")]))
def test_a_key_does_not_change_which_records_are_the_same(quick_cli, files, old, new, format, folding):
    files(a_jsonl=json.dumps(old), new_jsonl=json.dumps(new))
    quick_cli("merge", "new.jsonl", "-o", f"b.{format}")
    codes = {
        quick_cli("diff", "a.jsonl", f"b.{format}", "--exit-code", *folding, *key).code for key in ((), ("-k", "id"))
    }
    assert codes in ({0}, {1})


@pytest.mark.parametrize("new", ["b.csv", "b.jsonl", "b.parquet", "b.xlsx", "b.db#t"])
@pytest.mark.parametrize("old", ["a.csv", "a.xlsx", "a.db#t"])
def test_names_pair_in_any_letter_case(quick_cli, files, old, new):
    files(upper_csv="Msg,N\na,1\n", lower_csv="n,msg\n1,a\n")
    for source, path in (("upper.csv", old), ("lower.csv", new)):
        assert quick_cli("merge", source, "-o", path, *(["--write", "create"] if "#" in path else [])).code == 0
    for key in ((), ("-k", "n"), ("-k", "n", "--duplicates", "pair")):
        assert quick_cli("diff", old, new, "--exit-code", *key).code == 0


def test_it_tells_of_records_that_differ_only_in_spelling(quick_cli, files):
    files(a_csv="item,price,note\npen,0.10,\nink,3,\n", b_csv="item,price,note\npen,0.1,\nink,30,\n")
    assert (
        "records miss each other in price: 0.10 in a.csv and 0.1 in b.csv" in quick_cli("diff", "a.csv", "b.csv").stderr
    )


def test_the_best_key_may_be_the_last_of_many(quick_cli, files):
    def table(shift):
        return "a,b,c,d,e,id\n" + "".join(f"{f'{n + shift},' * 5}{n}\n" for n in range(9))

    files(a_csv=table(0), b_csv=table(7))
    assert "-k id is unique" in quick_cli("diff", "a.csv", "b.csv").stderr


def test_a_report_shows_a_total_of_zero_but_none_of_a_field_without_values(quick_cli, files, tmp_path):
    files(a_csv="c,balance,spare\n1,100.00,\n2,-100.00,\n", b_csv="c,balance,spare\n1,150.00,\n2,-150.00,\n")
    quick_cli("diff", "a.csv", "b.csv", "--report", "r.html")
    totals = (tmp_path / "r.html").read_text().split("Totals of")[1].split("</table>")[0]
    assert "balance" in totals and "spare" not in totals


def test_a_file_that_is_still_being_copied_is_not_compared(quick_cli, files, tmp_path, monkeypatch):
    def read_and_grow(file, size=-1):
        if (data := read(file, size)) == b"id\n1\n" and rest:
            append(tmp_path / "b.csv", rest.pop())
        return data

    read, rest = FileBytes.read, ["2\n"]
    files(a_csv="id\n1\n2\n", b_csv="id\n1\n")
    monkeypatch.setattr(FileBytes, "read", read_and_grow)
    quick_cli("diff", "a.csv", "b.csv", "-o", "o.csv").assert_error(3, "b.csv", "has grown")
    assert quick_cli("diff", "a.csv", "b.csv", "--exit-code").code == 0
