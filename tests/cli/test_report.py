"""The page that `--report` writes, and the summary in a workbook."""

import html
import re

import openpyxl
import pytest

OLD = "id,pay,mail\n1,3.50,a@secret\n2,5,b@secret\n3,1,c@secret\n5,2,e@secret\n"
NEW = "id,pay,mail\n1,4.25,a@secret\n3,1,other@secret\n4,6,d@secret\n5,2.01,e@secret\n"


@pytest.fixture
def page(quick_cli, files, tmp_path):
    """The text of the page that a command writes."""

    def run(*arguments, command="diff", suffix="csv"):
        assert quick_cli(command, f"a.{suffix}", f"b.{suffix}", *arguments, "--report", "r.html").code == 0
        markup = r"(?s)<(style|script|title)>.*?</\1>|<[^>]*>"
        return html.unescape(" ".join(re.sub(markup, " ", (tmp_path / "r.html").read_text()).split()))

    files(a_csv=OLD, b_csv=NEW)
    return run


def test_it_has_the_counts_and_the_first_records_of_each_kind(files, page):
    old = "".join(f"same,{n},{n % 2}\n" for n in range(3000))
    new = "".join(f"same,{n},0\n" for n in range(2, 3001))
    files(a_csv=f"v,id,w\n{old}", b_csv=f"v,id,w\n{new}")
    text = page("-k", "id", "--only", "new", "-o", "new.csv")
    assert "1,499 changed 1 new 2 deleted 1,499 identical" in text
    assert "the first 1,000 of 1,499. The others were not saved" in text and "id Field Old New 3 w 1 0 5 w 1 0" in text
    assert "only in b.csv. id v w 3000 same 0" in text and "only in a.csv. id v w 0 same 0 1 same 1" in text
    assert "All of them are in all.csv." in page("-k", "id", "-o", "all.csv")


def test_the_totals_lead_from_old_to_new(page):
    text = page("-k", "id", "--tolerance", "pay=0.01")
    assert "pay 11.50 -5.00 6.00 0.76 13.26 1.76" in text and "Values of pay that differ by up to 0.01" in text


@pytest.mark.parametrize(
    "words", [["--drop", "mail"], ["-c", "id", "-c", "pay"], ["-c", "*", "-c", "mail=length(mail)"]]
)
def test_it_shows_no_field_that_the_output_lacks(page, words):
    text = page("-k", "id", *words)
    assert "secret" not in text and "3 (not shown)" in text and "1 pay 3.50 4.25" in text
    assert "secret" not in page("-k", "mail", *words)


def test_it_follows_the_filters_and_names_them(page):
    text = page("-k", "id", "--ignore", "mail", "--where", "pay > 4", "--for", "a.csv", "--where", "id <> 2")
    assert (
        "1 changed 1 new 0 deleted 0 identical" in text and "e@secret" not in text and "pay 3.50 0.00 6.00 0.75" in text
    )
    for words in (
        "where pay > 4 are counted",
        "a.csv, only the records where id <> 2",
        "mail is ignored",
        "2 are changed",
    ):
        assert words in text


def test_a_rejected_record_is_not_called_deleted(files, page):
    files(b_csv=NEW + "2,5,b,x\n")
    text = page("-k", "id", "--rejects", "r.jsonl", "--max-rejects", "1")
    assert "1 deleted or unreadable" in text and "Deleted records" not in text and "They are in r.jsonl" in text


def test_a_nested_key_comes_first_and_a_dropped_member_stays_out(files, page):
    files(a_jsonl='{"n":1,"u":{"id":7,"pin":1}}\n', b_jsonl='{"n":"1","u":{"id":7,"pin":4321}}\n')
    text = page("-k", "u.id", "--drop", "u.pin", suffix="jsonl")
    assert 'u.id Field Old New 7 n 1 "1"' in text and "4321" not in text


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("a b", "a  b ", "a b a · · b ·"),
        ("a b", "a\u00a0b", "a b a U+00A0 b"),
        ("é", "e\u0301", "é U+00E9 e\u0301 U+0065 U+0301"),
        ("Anna", "Ann\u0430", "Anna U+0061 Ann\u0430 U+0430"),
        ("Jose", "José", "Jose José"),
    ],
)
def test_a_difference_that_cannot_be_seen_is_marked(files, page, old, new, shown):
    files(a_csv=f"id,v\n1,{old}\n", b_csv=f"id,v\n1,{new}\n")
    assert f"1 v {shown} What was" in page("-k", "id")


def test_markup_stays_text_and_a_long_value_shows_where_it_differs(files, page, tmp_path):
    files(a_csv=f"<i>id,<u>\n<s>,{'x' * 900}old\n", b_csv=f"<i>id,<u>\n<s>,{'x' * 900}<script>\n")
    assert "xxx <script>" in page("-k", "<i>id")
    markup = (tmp_path / "r.html").read_text()
    assert not re.search("<i>id|<u>|<s>|http", markup.replace("http-equiv", "")) and markup.count("<script") == 1


def test_a_match_leads_with_its_proof_and_its_open_items(page):
    text = page(
        "--amount", "pay", "--then", "--tolerance", "0.01", "--drop", "mail_b", "--only", "matched", command="match"
    )
    assert text.index("a difference of -1.76. Still open: 2 records of a.csv and 2") < text.index(
        "Total 4 11.50 4 13.26 -1.76"
    )
    assert "Only in a.csv id pay mail difference 1 3.50 a@secret 3.50" in text and "d@secret" not in text
    assert (
        "Pass 2 pairs records with amounts up to 0.01 apart" in text
        and "tolerated match difference pass id pay" in text
    )


def test_a_failed_run_writes_none(files, quick_cli, tmp_path):
    files(a_csv="id\n1\n1\n")
    quick_cli("diff", "a.csv", "a.csv", "-k", "id", "--report", "r.html").assert_error(3)
    quick_cli("diff", "a.csv", "a.csv", "-k", "id", "--report", "r.csv").assert_error(2, ".html")
    assert not (tmp_path / "r.html").exists()


@pytest.mark.parametrize(
    ("words", "line"), [(["diff", "-k", "id"], ("changed", 3)), (["match", "--amount", "pay"], ("Total", 4))]
)
def test_a_workbook_has_a_summary_that_is_no_data(files, quick_cli, tmp_path, words, line):
    files(a_csv=OLD, b_csv=NEW)
    for _ in range(2):  # it replaces its own
        assert quick_cli(*words, "a.csv", "b.csv", "-o", "o.xlsx").code == 0
    assert quick_cli("merge", "o.xlsx", "-c", "flag").stdout == quick_cli(*words, "a.csv", "b.csv", "-c", "flag").stdout
    book = openpyxl.load_workbook(tmp_path / "o.xlsx")
    assert line in [row[:2] for row in book.worksheets[1].values]
    assert len({row[0].fill.fgColor.rgb for row in book.worksheets[0].rows}) == 3
    book.create_sheet("My notes")
    book.save(tmp_path / "o.xlsx")
    quick_cli(*words, "a.csv", "b.csv", "-o", "o.xlsx").assert_error(2, "has 3 sheets")
