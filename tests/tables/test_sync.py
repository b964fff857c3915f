import pytest


def test_the_newest_may_be_a_date_that_the_table_holds_as_text(quick_cli, files, database):
    for day, value in (("31.01.2024", "a"), ("15.02.2024", "b"), ("14.02.2024", "c")):
        files(e_csv=f"id,ts,v\n1,{day},{value}\n")
        assert (
            quick_cli("sync", "e.csv", database.table("f"), "-k", "id", "--newest", "ts", "--only", "new,changed").code
            == 0
        )
    assert database.rows("f") == [(1, "15.02.2024", "b")]


@pytest.mark.parametrize("dry", [[], ["--dry-run"]])
def test_a_dry_run_tells_of_the_deletions_that_are_held_back(quick_cli, files, sqlite, dry):
    files(a_csv="id,v\n1,a\n2,b\n3,c\n", b_csv="id,v\n1,a\n2,b\n3,c,d\n")
    quick_cli("sync", "a.csv", sqlite.table("t"), "-k", "id")
    result = quick_cli("sync", "b.csv", sqlite.table("t"), "--rejects", "bad.jsonl", "--max-rejects", "1", *dry)
    assert "1 deleted (not applied)" in result.stderr
