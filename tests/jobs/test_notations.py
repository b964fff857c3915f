"""A value with two readings is read rightly or refused, and the type that a refusal offers reads it."""

import shlex
from datetime import datetime
from decimal import Decimal

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

AMOUNTS = {"1.250,50": "1250.50", "3,20": "3.20", "2.000": "2000", "12": "12", "1.125": "1125"}


@given(
    amounts=st.lists(st.sampled_from(list(AMOUNTS)), min_size=1, max_size=3),
    format=st.sampled_from(["csv", "jsonl", "parquet", "xlsx"]),
    own=st.sampled_from([[], ["--where", "v > 0"], ["-c", "v=v*1"], ["--null", "-"]]),
)
def test_files_that_are_cut_from_one_give_its_total_or_a_refusal(quick_cli, tmp_path, amounts, format, own):
    for earlier in tmp_path.glob("part-*"):
        earlier.unlink()
    amounts = ["3,20", *amounts]
    (tmp_path / "a.csv").write_text("p;v\n" + "".join(f"{n};{amount}\n" for n, amount in enumerate(amounts)))
    assert quick_cli("merge", "a.csv", "-o", f"part-{{p}}.{format}").code == 0
    options = ["--for", f"part-*.{format}", *own] if own else []
    outcome = quick_cli("group", f"part-*.{format}", "-c", "sum(v)", "--to", "csv", *options)
    if outcome.code:
        assert outcome.code == 2 and ("ambiguous" in outcome.stderr or "v is text" in outcome.stderr)
    else:
        assert Decimal(outcome.stdout.split()[1]) == sum(Decimal(AMOUNTS[each]) for each in amounts)


def test_a_join_doubts_a_lone_point_beside_decimal_commas(quick_cli, files):
    files(a_csv="id;v\na;1.250\n", b_csv="id;v\na;1.000,50\n")
    quick_cli("join", "a.csv", "b.csv", "-k", "id", "-c", "o=in_a.v-in_b.v").assert_error(2, "ambiguous")


@pytest.mark.parametrize("words", ["dedupe", "diff", "group -c countDistinct(v)"])
@pytest.mark.parametrize(("sure", "unsure"), [("31/01/2024", "01/02/2024"), ('"1,250.50"', '"1,250"')])
def test_whole_records_are_not_told_apart_by_an_ambiguous_notation(quick_cli, files, words, sure, unsure):
    files(a_csv=f"id,v\n1,{sure}\n2,{unsure}\n", b_csv=f"id,v\n2,{unsure}\n")
    quick_cli(*words.split(), "a.csv", "b.csv").assert_error(2, "ambiguous")
    assert quick_cli(*words.split(), "b.csv", "b.csv").code == 0


def test_the_files_of_a_glob_with_options_of_its_own_settle_each_other(quick_cli, files):
    files(m1_csv="d,v\n25/01/2024,1\n", m2_csv="d,v\n05/02/2024,2\n", b_csv="d,v\n2024-01-25,1\n2024-02-05,2\n")
    words = "match", "m?.csv", "b.csv", "--amount", "v", "--time", "d", "--within", "2d", "--exit-code"
    assert quick_cli(*words, "--for", "m?.csv", "--encoding", "cp1252").code == 0


@pytest.mark.parametrize("words", ["sort -k d", "group -c max(d)", "group --time d --every 1d"])
@pytest.mark.parametrize("format", ["%d-%b-%y", "%d/%m/%y", "%m/%d/%y %H:%M", "%d-%m-%Y", "%d.%m.%y"])
def test_the_type_that_is_offered_reads_the_dates(quick_cli, files, words, format):
    files(a_csv=f"id,d\n1,{datetime(1999, 12, 31).strftime(format)}\n")
    refusal = quick_cli(*words.split(), "a.csv")
    offered = next(word for word in shlex.split(refusal.stderr.split("--type")[-1]) if "=" in word).rstrip(".,")
    assert offered.endswith(f"({format})") and quick_cli(*words.split(), "a.csv", "--type", offered).code == 0


def test_what_a_formula_leaves_over_does_not_make_floats_of_a_column(quick_cli, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["n", "v"], [3, 1.005], [0, 1100.1 - 1100 - 0.1], [0, 0.1 + 0.2 - 0.3]]):
            sheet.write_row(number, 0, row)
    assert quick_cli("merge", "a.xlsx", "--where", "n > 0", "-c", "v=round(n*v, 2)").stdout.split() == ["v", "3.02"]
    assert quick_cli("match", "a.xlsx", "a.xlsx", "--amount", "v", "--exit-code").code == 0
    assert quick_cli("merge", "a.xlsx", "-o", "a.parquet").code == 0
    assert quick_cli("diff", "a.xlsx", "a.parquet", "--exit-code").code == 0


@pytest.mark.parametrize("time", ["2024-01-01T10:00:00+02:00", "2024-01-01 10:00", "10:00"])
@pytest.mark.parametrize("words", ["-k id", "", "--explode it"])
def test_a_nested_time_equals_its_copy_in_parquet(quick_cli, files, time, words):
    files(a_jsonl=f'{{"id":1,"it":[{{"at":"{time}"}}]}}\n')
    quick_cli("merge", "a.jsonl", "-o", "a.parquet")
    assert quick_cli("diff", "a.jsonl", "a.parquet", "--exit-code", *words.split()).code == 0
