def test_the_newest_may_be_a_date_that_the_table_holds_as_text(quick_cli, files, database):
    for day, value in (("31.01.2024", "a"), ("15.02.2024", "b"), ("14.02.2024", "c")):
        files(e_csv=f"id,ts,v\n1,{day},{value}\n")
        assert (
            quick_cli("sync", "e.csv", database.table("f"), "-k", "id", "--newest", "ts", "--only", "new,changed").code
            == 0
        )
    assert database.rows("f") == [(1, "15.02.2024", "b")]
