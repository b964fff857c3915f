"""A value with two readings is read rightly or refused, and the type that a refusal offers reads it."""

import shlex
from datetime import datetime
from decimal import Decimal

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

import streammerge as sm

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


def test_a_match_doubts_a_lone_point_beside_decimal_commas(quick_cli, tmp_path):
    (tmp_path / "a.csv").write_text("k;v\nA;1.250\n")
    (tmp_path / "b.csv").write_text("k;v\nA;1.250,00\n")
    words = "match", "a.csv", "b.csv", "--amount", "v", "--exit-code"
    quick_cli(*words).assert_error(2, "1.250", "declared")
    assert quick_cli(*words, "--type", "v=decimal(,)").code == 0


@pytest.mark.parametrize("stray", ["31/01/2024", "31.01.2024", "31 Jan 2024"])
def test_a_stray_date_is_read_in_the_notation_of_the_other_side(quick_cli, tmp_path, stray):
    (tmp_path / "a.csv").write_text(f"m,day\na,2024-01-31\nb,2024-01-31\nc,{stray}\n")
    (tmp_path / "b.csv").write_text(f"m,day\na,{stray}\nb,{stray}\nc,{stray}\n")
    assert len(quick_cli("join", "a.csv", "b.csv", "-k", "m,day").stdout.splitlines()) == 4


async def test_a_deleted_record_keeps_its_notation_beside_a_list(tmp_path):
    (tmp_path / "old.csv").write_text("id;v;n\n1;1.250;-9\n2;3,50;1\n")
    old = sm.read(tmp_path / "old.csv", types={"v": "decimal(,)"}, nulls=["-9"])
    deleted = await sm.diff(old, [{"id": 2, "v": 3.5, "n": 1}], key="id", only="deleted").collect()
    assert deleted == [{"id": 1, "v": 1250, "n": None, "flag": "deleted"}]


def test_the_remedy_for_a_time_names_the_field_of_its_own_side(quick_cli, tmp_path):
    (tmp_path / "a.csv").write_text("ts\n2024-10-27T01:00:00Z\n")
    (tmp_path / "b.csv").write_text("ms\n1729984140000\n")
    done = quick_cli("join", "a.csv", "b.csv", "--time-a", "ts", "--time-b", "ms", "--asof")
    done.assert_error(2, "--for b.csv --type 'ms=datetime(epoch-ms)'")


@pytest.mark.parametrize("words", ["group -c min(v)", "group -c m=max(nvl(v,v))", "sort -k v", "merge --where v>w"])
def test_dates_that_cannot_be_read_are_never_ordered_as_text(quick_cli, tmp_path, words):
    (tmp_path / "a.csv").write_text("v,w\n28-01-2026,x\n15-12-2025,y\n")
    quick_cli(*words.split(), "a.csv").assert_error(2, "has to be declared")
    assert quick_cli(*words.split(), "a.csv", "--type", "v=text").code == 0


@pytest.mark.parametrize("zero", [" £-   ", " $ -  ", " -   € "])
@pytest.mark.parametrize("count", [3, 2500])
def test_the_zero_of_an_accounting_format_is_a_number(quick_cli, files, zero, count):
    files(a_csv="id,v\n" + f"1,{zero}\n" * count + '2, £950.00 \n3," £1,200.00 "\n')
    for words in ("group -c max(v)", "sort -k v", "merge -c x=v+v"):
        refusal = quick_cli(*words.split(), "a.csv", "-o", "o.csv")
        assert refusal.code in (2, 3) and "decimal(.)" in refusal.stderr, refusal.stderr
    totals = quick_cli("group", "a.csv", "-c", "sum(v)", "-c", "count(v)", "--type", "v=decimal(.)")
    assert totals.stdout.split()[1] == f"2150.00,{count + 2}"


@pytest.mark.parametrize(
    "values",
    [
        ("1200,00 EUR", "950,00 EUR"),
        ("GBP 1,200.00", "GBP 950.00"),
        ("1200.00 DR", "950.00 CR"),
        ("15-avr.-24", "28-févr.-24"),
    ],
)
@pytest.mark.parametrize("count", [1, 1500])
def test_amounts_with_codes_and_dates_of_other_languages_are_not_ordered_as_text(quick_cli, files, values, count):
    files(a_csv="a;b\n" + f"{values[0]};{values[1]}\n" * count)
    for words in ("sort -k a", "group -c max(a)", "merge --where a>b"):
        assert quick_cli(*words.split(), "a.csv").code in (2, 3)
        assert quick_cli(*words.split(), "a.csv", "--type", "a=text", "--type", "b=text").code == 0


@pytest.mark.parametrize(("value", "total"), [("£   12.50", "12.50"), ("-   12.50", "-12.50"), ("0,850", None)])
def test_a_declared_amount_may_be_padded_but_no_group_begins_with_zero(quick_cli, files, value, total):
    files(a_csv=f"n;v\n1;{value}\n")
    outcome = quick_cli("group", "a.csv", "-c", "sum(v)", "--type", "v=decimal(.)")
    assert (outcome.code, outcome.stdout.split()[1:]) == ((0, [total]) if total else (3, []))


def test_dates_that_one_input_declares_are_sorted_among_the_times_of_another(quick_cli, files):
    files(a_csv="t\n2024-03-01T12:00:00\n", b_csv="t\n20240302\n20240301\n")
    outcome = quick_cli("sort", "a.csv", "b.csv", "-k", "t", "--for", "b.csv", "--type", "t=date(%Y%m%d)")
    assert outcome.stdout.split()[1:] == ["20240301", "2024-03-01T12:00:00", "20240302"]


def test_a_date_that_reads_alike_either_way_is_offered_both(quick_cli, files):
    files(a_csv="n,d\n1,01/01/24\n2,01/06/24\n")
    quick_cli("sort", "a.csv", "-k", "d").assert_error(2, "date(%d/%m/%y)", "date(%m/%d/%y)")


@pytest.mark.parametrize("value", ["22.04 LTS", "ICD 250.00", "10-SET-01"])
def test_a_code_that_resembles_an_amount_or_a_date_is_text(quick_cli, files, value):
    files(a_csv=f"n,v\n1,{value}\n")
    assert quick_cli("sort", "a.csv", "-k", "v").stdout == f"n,v\n1,{value}\n"


@pytest.mark.parametrize("value", ["9.50 TRY", "ILS 9.50", "15-Dic-23", "02-GEN-24"])
def test_an_amount_or_a_date_that_cannot_be_read_is_not_ordered_as_text(quick_cli, files, value):
    files(a_csv=f"n,v\n1,{value}\n")
    quick_cli("sort", "a.csv", "-k", "v").assert_error(2, value)


def test_a_part_number_is_no_exponent_unless_it_is_stored_as_a_number(quick_cli, files):
    files(a_csv="k\n12E3\n12000\n7\n", a_jsonl='{"k":12E3}\n{"k":12000}\n{"k":7}\n')
    assert quick_cli("dedupe", "a.csv", "-k", "k", "--to", "jsonl").stdout.split() == [
        f'{{"k":"{each}"}}' for each in ("12E3", "12000", "7")
    ]
    assert quick_cli("group", "a.csv", "-k", "k", "-c", "n=count()", "--where", "n > 1").stdout == "k,n\n"
    assert quick_cli("dedupe", "a.jsonl", "-k", "k").stdout.split() == ['{"k":12E3}', '{"k":7}']


@pytest.mark.parametrize(("shown", "own"), [('"12,50",x', '"1,250",0.35'), ("13/04/2024,x", "03/04/2024,03/14/2024")])
def test_a_glob_settles_no_notation_that_a_file_itself_denies(quick_cli, files, shown, own):
    files(p1_csv=f"v,w\n{shown}\n", p2_csv=f"v,w\n{own}\n", b_csv=f"v\n{'2024-03-04' if '/' in own else 1250}\n")
    quick_cli("join", "p?.csv", "b.csv", "-k", "v").assert_error(2, "ambiguous")


def test_the_commas_of_a_glob_put_the_other_side_in_doubt(quick_cli, files):
    files(p1_csv="k,v\n1,1.000\n", p2_csv='k,v\n2,"1.234,5"\n', b_csv="k,v\n1,1.000\n")
    quick_cli("diff", "p?.csv", "b.csv", "-k", "k").assert_error(2, "b.csv", "ambiguous")


@pytest.mark.parametrize(
    "words", ["dedupe a.csv --within 1m", "group a.csv --every 1m", "join a.csv a.csv --within 1m"]
)
def test_milliseconds_that_count_as_seconds_are_pointed_out(quick_cli, files, words):
    files(a_csv="k,t\n1,1730419200000\n")
    command = *words.split(), "-k", "k", "--time", "t"
    assert "epoch-ms" in quick_cli(*command).stderr
    assert not quick_cli(*command, "--type", "t=datetime(epoch-ms)").stderr


def test_a_hive_folder_has_the_value_of_its_field(quick_cli, files, tmp_path):
    files(a_csv="day,tag,n\n01/02/2024,a=b,1\n")
    assert quick_cli("merge", "a.csv", "--type", "day=date(%d/%m/%Y)", "-o", "day={day}/tag={tag}/p.parquet").code == 0
    assert (tmp_path / "day=2024-02-01/tag=a%3Db/p.parquet").exists()


def test_a_nested_time_is_stored_by_its_inputs_zone(quick_cli, files):
    files(a_jsonl='{"e":{"t":"2024-06-01T10:00:00"}}\n{"e":{"t":"2024-06-01T10:00:00+02:00"}}\n')
    assert quick_cli("merge", "a.jsonl", "--timezone", "Europe/Berlin", "-o", "a.parquet").code == 0
    assert quick_cli("merge", "a.parquet", "-c", "h=datePart(e.t, 'hour')").stdout.split() == ["h", "8", "8"]


def test_a_column_is_not_given_decimal_commas_if_its_field_may_have_them(quick_cli, files):
    files(a_csv="v\n1.250\n300\n")
    command = "merge", "a.csv", "-c", "w:decimal(,)=v", "--to", "jsonl"
    quick_cli(*command).assert_error(2, "ambiguous", "v=decimal(,)")
    assert quick_cli(*command, "--type", "v=decimal(,)").stdout.split() == ['{"w":1250}', '{"w":300}']


def test_only_the_part_of_a_key_that_misses_is_pointed_out(quick_cli, files):
    files(a_csv="c,k\n0100,4.1\n0100,4.10\n", b_csv="c,k\n100,4.1\n100,4.10\n")
    told = quick_cli("join", "a.csv", "b.csv", "-k", "c,k").stderr
    assert "each other in c:" in told and "each other in k:" not in told


@pytest.mark.parametrize(("other", "days"), [("k,t\n", ["2024-03-01"]), ("k\n2\n", [])])
def test_an_expression_goes_by_utc_only_if_inputs_with_records_differ_and_says_so(quick_cli, files, other, days):
    files(a_csv="k,t\n1,2024-03-01 23:30\n", b_csv=other)
    zone = "--for", "a.csv", "--timezone", "America/New_York"
    outcome = quick_cli("merge", "a.csv", "b.csv", "--where", "t < '2024-03-02'", "-c", "d=cast(t as date)", *zone)
    assert outcome.stdout.split() == ["d", *days] and ("go by UTC" in outcome.stderr) == (not days)


def test_a_default_that_is_a_code_keeps_its_zeros(quick_cli, files):
    files(a_csv="k,zip\n1,10115\n", b_csv="k\n2\n")
    assert quick_cli("merge", "a.csv", "b.csv", "-k", "k", "--default", "zip=01067", "-o", "o.parquet").code == 0
    assert quick_cli("merge", "o.parquet").stdout.split() == ["k,zip", "1,10115", "2,01067"]


def test_a_field_may_be_typed_under_the_name_that_a_column_gives_it(quick_cli, files):
    files(a_csv="n,Date\n1,03/04/2024\n2,04/03/2024\n")
    command = "sort", "a.csv", "-k", "d", "--for", "a.csv", "-c", "d=Date"
    quick_cli(*command).assert_error(2, "d=date(%d/%m/%Y)")
    assert quick_cli(*command, "--type", "d=date(%d/%m/%Y)").stdout.split() == ["d", "04/03/2024", "03/04/2024"]


@pytest.mark.parametrize("text", ["1.250", "1,250"])
def test_a_stored_fraction_shows_no_notation(quick_cli, files, text):
    files(a_jsonl=f'{{"v":2.5,"fee":"7,50"}}\n{{"v":"{text}","fee":"3,20"}}\n{{"v":1.5}}\n')
    quick_cli("group", "a.jsonl", "-c", "sum(v)").assert_error(2, "ambiguous")
    files(a_jsonl='{"v":1.25}\n{"v":2.125}\n{"v":"1.234,50"}\n')
    assert quick_cli("group", "a.jsonl", "-c", "v=sum(v)").stdout == '{"v":1237.875}\n'


def test_a_type_under_a_longer_name_reaches_its_field(quick_cli, files):
    files(a_csv="amount_eur\n1.000\n", b_csv="Amount\n1.250\n")
    typed = "--type", "amount_eur=decimal(,)", "--for", "b.csv", "-c", "amount_eur=Amount"
    assert quick_cli("group", "a.csv", "b.csv", "-c", "s=sum(amount_eur)", *typed).stdout.split() == ["s", "2250"]


@pytest.mark.parametrize("column", ["v=cast({} as decimal)", "v=toFloat({})", "v:decimal={}"])
def test_computed_text_beside_decimal_commas_needs_its_mark(quick_cli, files, column):
    files(a_csv="net;fee\nx34.297;1,50\n")
    quick_cli("merge", "a.csv", "-c", column.format("substr(net, 1)")).assert_error(3, "34.297", "decimal(,)")
    assert quick_cli("merge", "a.csv", "-c", "v=cast(substr(net, 1) as decimal(,))").stdout.split() == ["v", "34297"]


def test_a_padded_number_that_stands_for_null_is_null(quick_cli, files):
    files(a_csv="n,v\n1,  -999\n2,   2.5\n")
    assert quick_cli("group", "a.csv", "--null=-999", "-c", "v=sum(v)").stdout.split() == ["v", "2.5"]


@pytest.mark.parametrize("amount", ["€ 1.000,00", "36,00-"])
def test_amounts_with_signs_show_decimal_commas_too(quick_cli, files, amount):
    files(a_csv=f"n;v\n2.500;{amount}\n12;{amount}\n")
    quick_cli("group", "a.csv", "-c", "sum(n)").assert_error(2, "ambiguous")


@pytest.mark.parametrize("command", ["match -k id --amount n", "group -c sum(n)"])
@pytest.mark.parametrize("own", ["--encoding cp1252", "--where id>0"])
def test_an_option_of_one_input_leaves_the_other_in_doubt(quick_cli, files, command, own):
    files(a_csv="id;n\n1;2.500\n2;12,5\n", b_csv="id;n\n1;2.500\n2;12\n")
    quick_cli(*f"{command} a.csv b.csv --for a.csv {own}".split()).assert_error(2, "2.500")
