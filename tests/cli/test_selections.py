"""--where, --column and --newest on the commands."""

import pytest


@pytest.fixture(autouse=True)
def _inputs(files):
    files(
        a_csv='id,shop,qty\n1,north,02\n2,"s,w",NA\n3,north,10\n',
        b_csv="id,shop,price\n1,x,1.50\n4,y,9\n",
        c_jsonl='{"id": 1, "user": {"age": 30}}\n{"id": 2, "user": {"age": 4}}\n{"id": 3}\n',
    )


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["merge", "a.csv", "--where", "id > 1", "--where", "id < 3"], 'id,shop,qty\n2,"s,w",NA\n'),
        (["merge", "a.csv", "--where", "id > 9"], "id,shop,qty\n"),
        (["merge", "a.csv", "--where", "id = 1", "-c", "qty", "-c", "where=shop"], "qty,where\n02,north\n"),
        (["merge", "c.jsonl", "--where", "user.age >= 18"], '{"id": 1, "user": {"age": 30}}\n'),
        (["merge", "c.jsonl", "-c", "user.age", "--to", "csv"], 'user.age\n30\n4\n""\n'),
        (["merge", "-k", "id", "a.csv", "b.csv", "-c", "id", "--for", "a.csv", "--where", "id > 2"], "id\n1\n3\n4\n"),
        (["sort", "b.csv", "-k", "k", "--for", "b.csv", "-c", "k=-id"], "k\n-4\n-1\n"),
        (["diff", "a.csv", "b.csv", "-k", "id", "--where", "flag <> 'deleted'", "-c", "id"], "id\n1\n4\n"),
        (["join", "a.csv", "b.csv", "-k", "id", "--how", "outer", "--where", "id > 2", "-c", "id"], "id\n3\n4\n"),
        (["join", "a.csv", "b.csv", "-k", "id", "--where", "shop_b = 'x'", "-c", "shop_b"], "shop_b\nx\n"),
        (["join", "a.csv", "b.csv", "-k", "id", "--how", "semi", "-c", "shop"], "shop\nnorth\n"),
        (
            ["join", "a.csv", "b.csv", "-k", "id", "-c", "*", "-c", "twice=price * 2"],
            "id,shop,qty,shop_b,price,twice\n1,north,02,x,1.50,3.00\n",
        ),
    ],
)
def test_results(quick_cli, words, expected):
    assert quick_cli(*words, "-q").stdout == expected


def test_each_input_is_read_in_its_own_notation_and_zone(quick_cli, files):
    files(de_csv="at;sum\n21.03.2024 11:05;1.250,5\n21.03.2024 10:05;9,5\n", us_csv="at,sum\n2024-03-21T10:06,12.5\n")
    words = "merge", "-s", "left-to-right", "de.csv", "us.csv", "-c", "sum", "--where"
    assert quick_cli(*words, "sum > 10").stdout == 'sum\n"1.250,5"\n12.5\n'
    zoned = "at >= '2024-03-21T10:00' and at < '2024-03-21T10:10'", "--for", "de.csv", "--timezone", "Europe/Berlin"
    assert quick_cli(*words, *zoned).stdout == 'sum\n"1.250,5"\n12.5\n'


def test_what_lies_past_the_sample_counts(quick_cli, files):
    files(
        late_jsonl='{"id": 1}\n' * 1500 + '{"id": 2, "error": "x"}\n', mark_csv="v;w\n" + "1;1\n" * 12_000 + "1,5;2\n"
    )
    assert quick_cli("merge", "late.jsonl", "--where", "error is not null", "-c", "id").stdout == '{"id":2}\n'
    assert quick_cli("merge", "mark.csv", "--where", "v > 1", "-c", "w").stdout == "w\n2\n"


def test_text_is_read_as_a_date_beside_one(quick_cli, files):
    files(d_csv="day,note\n2024-01-02,2024-01-01\n2024-01-02,\n")
    assert quick_cli("merge", "d.csv", "--type", "note=text", "--where", "note < day").stdout.count("\n") == 2


@pytest.mark.parametrize(
    ("words", "code", "phrases"),
    [
        (["--where", "shpo = 1"], 2, ["no field shpo", "Did you mean shop?"]),
        (["--where", "id"], 2, ["true or false"]),
        (["--where", "id >"], 2, ["ends too soon"]),
        (["-c", "id=2", "-c", "id=1"], 2, ["two columns are named id"]),
        (["--where", "toInteger(shop) > 1"], 3, ["a.csv, line 2", "north"]),
        (["-k", "id", "--newest", "qyt"], 2, ["--newest", "Did you mean qty?"]),
        (["--newest", "qty"], 2, ["--newest needs -s sorted"]),
    ],
)
def test_mistakes(quick_cli, words, code, phrases):
    quick_cli("merge", "a.csv", *words).assert_error(code, *phrases)


@pytest.mark.parametrize("command", ["merge", "sort"])
def test_newest_goes_by_meaning_and_then_takes_the_last(quick_cli, files, command):
    files(
        jan_csv="id,v,at\n1,keep,2024-02-21\n2,old,2024-01-20\n3,old,\n",
        feb_csv="id,v,at\n1,old,13.02.2024\n2,keep,20.01.2024\n3,keep,01.01.2020\n",
        mar_csv="id,v,at\n3,old,\n4,keep,\n",
    )
    outcome = quick_cli(command, "jan.csv", "feb.csv", "mar.csv", "-k", "id", "--newest", "at", "-c", "v")
    assert outcome.stdout == "v\n" + "keep\n" * 4


def test_newest_on_each_side_of_a_diff(quick_cli, files):
    files(old_csv="id,v,n\n1,a,10\n1,b,9\n", new_csv="id,v,n\n1,c,2\n1,a,10\n")
    assert (
        quick_cli("diff", "old.csv", "new.csv", "-k", "id", "--newest", "n").stdout == "id,v,n,flag\n1,a,10,identical\n"
    )
