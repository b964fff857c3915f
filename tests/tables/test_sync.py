import pytest

import streammerge as sm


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


@pytest.mark.parametrize("form", ["file", "records", "set"])
async def test_the_selection_of_a_sync_in_python_is_that_of_the_command(sqlite, tmp_path, form):
    async def sync(*rows, **options):
        (tmp_path / "in").mkdir(exist_ok=True)
        (path := tmp_path / "in/t.csv").write_text("id,r,x\n" + "".join(f"{n},{r},0\n" for n, r in rows))
        records = [{"id": n, "r": r, "x": 0} for n, r in rows]
        source = {"file": sm.read(path), "records": records, "set": sm.read(path.parent, where="id > 0")}[form]
        table = sqlite.table().removesuffix("#t" if form == "set" else "")
        return await sm.sync(source, table, key="id", drop="x", **options)

    await sync((1, "EU"), (2, "EU"), (3, "US"), (4, "US"))
    with pytest.raises(sm.DataError, match="2 of 2"):
        await sync((1, "EU"), (2, "EU"), where="r = 'US'")
    assert (await sync((3, "US"), (4, "EU"), where="r = 'US'")).flags.deleted == 1
    assert sqlite.rows() == [(1, "EU"), (2, "EU"), (3, "US")]


async def test_a_source_with_a_selection_keeps_its_rejects(sqlite, tmp_path):
    (path := tmp_path / "a.csv").write_text("id\n1\n2,3\n")
    source = sm.read(path, rejects=tmp_path / "bad", max_rejects=1)
    assert (await sm.sync(source, sqlite.table(), key="id", where="id > 0")).inputs[1].rejected == 1
