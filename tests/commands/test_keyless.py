"""The diff that is given no key."""

import pytest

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
