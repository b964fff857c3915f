"""The match command: what it writes and says, and what it refuses."""

import asyncio
import json
from decimal import Decimal
from enum import Enum
from http import HTTPStatus

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streammerge as sm

BANK = "id,ref,day,amount\nb1,R1,2024-03-01,10.00\nb2,P7,2024-03-02,30.01\nb3,,2024-03-04,5\nb4,R4,2024-03-05,99\n"
BOOKS = "no;Ref;Tag;Betrag\ne1;r1;01.02.2024;10,0\ne2;P7;01.03.2024;12,00\ne3;P7;21.03.2024;18\ne4;;03.03.2024;5\n"
SIDES = ["a.csv", "b.csv", "--amount-a", "amount", "--amount-b", "Betrag", "--time-a", "day", "--time-b", "Tag"]
PASSES = [
    "-k",
    "ref",
    "--ignore-case",
    "--then",
    "-k",
    "ref",
    "--sum",
    "b",
    "--tolerance",
    "1%",
    "--then",
    "--within",
    "3d",
]


@pytest.fixture(autouse=True)
def _sides(files):
    files(a_csv=BANK, b_csv=BOOKS)


def test_each_record_is_there_once_and_the_totals_are_proved(quick_cli, tmp_path):
    outcome = quick_cli("match", *SIDES, *PASSES, "--drop", "ref,day,Tag", "--summary", "s.json", "--exit-code")
    assert outcome.code == 1 and outcome.stdout.splitlines() == [
        "id,amount,no,Ref_b,Betrag,flag,pass,match,difference",
        'b1,10.00,e1,r1,"10,0",matched,1,1,0.00',
        'b2,30.01,e2,P7,"12,00",matched,2,2,0.01',
        ",,e3,P7,18,matched,2,2,",
        "b3,5,e4,,5,matched,3,3,0",
        "b4,99,,,,only_a,,,99",
    ]
    assert outcome.stderr.splitlines()[-2].split() == ["total", "4", "144.01", "4", "45.00", "99.01"]
    summary = json.loads((tmp_path / "s.json").read_text())
    assert (summary["flags"]["matched"], summary["proof"]["difference"]) == (4, "99.01")
    assert [line["difference"] for line in summary["proof"]["lines"]] == ["0.00", "0.01", "0.00", "99.00"]
    assert not quick_cli("match", *SIDES, *PASSES, "-q").stderr


def test_a_typed_output_has_exact_differences(quick_cli, tmp_path):
    quick_cli("match", *SIDES, *PASSES, "--only", "matched", "-o", "o.parquet")
    assert pq.read_table(tmp_path / "o.parquet")["difference"].to_pylist() == [0, Decimal("0.01"), None, 0]


def test_without_an_amount_keys_decide(quick_cli):
    outcome = quick_cli("match", "a.csv", "b.csv", "-k", "ref", "--only", "ambiguous,only-b", "-c", "no", "-c", "flag")
    assert outcome.stdout.split() == ["no,flag", "e1,only_b", "e3,ambiguous", "e4,only_b"]


@pytest.mark.parametrize(
    ("words", "code", "phrases"),
    [
        (SIDES[:2], 2, ["nothing to match by"]),
        ([*SIDES[:6], "--then", "--within", "3d"], 2, ["pass 2: --within needs a time"]),
        ([*SIDES, "--sum", "b"], 2, ["--sum", "-k"]),
        ([*SIDES[:2], "-k", "ref", "--tolerance", "1"], 2, ["needs an amount"]),
        ([*SIDES, "--then", "--tolerance", "101%"], 2, ["--tolerance cannot be 101%"]),
        (SIDES[:4], 2, ["--amount-a and --amount-b go together"]),
        ([*SIDES[:2], "--amount", "amount"], 2, ["amount is not a field of b.csv"]),
        ([*SIDES[:2], "--amount", "ref"], 2, ["is text, not a number"]),
        ([*SIDES, "--rename", "no=flag"], 2, ["b.csv has a field flag", "--rename"]),
    ],
)
def test_what_it_refuses(quick_cli, words, code, phrases):
    quick_cli("match", *words).assert_error(code, *phrases)


@pytest.mark.parametrize(("amount", "phrase"), [("ten", "not a number"), ("1e-19", "more than 18 digits")])
def test_an_amount_that_cannot_be_read_is_a_bad_record(quick_cli, files, amount, phrase):
    files(a_csv=f"{BANK}b5,,2024-03-01,{amount}\nb6,,2024-03-01,1\n")
    quick_cli("match", *SIDES).assert_error(3, "a.csv, line 6", phrase)
    assert "145.01" in quick_cli("match", *SIDES, "--rejects", "r.jsonl", "--max-rejects", "1").stderr


def test_opposite_signs_are_pointed_out(quick_cli):
    assert "opposite signs" in quick_cli("match", *SIDES, "--for", "a.csv", "-c", "*", "-c", "amount=-amount").stderr


@pytest.mark.parametrize(
    ("a", "b", "options", "said"),
    [
        ("k,v\n1,$5.00\n", "k,v\n1,€5.00\n", ["--type", "v=decimal(.)"], "$ and € stand among the amounts"),
        ("k,v\n1,5\n2,#N/A\n", "k,v\n1,5\n", [], "a.csv has 1 record without an amount"),
        ("k,v\n0042,5\nB7,1\n", "k,v\n42,5\nB7,1\n", [], "keys miss each other in k: 0042 in a.csv"),
        ('k,v\n1,"$1,234.50"\n', "k,v\n1,5\n", [], "as in --for a.csv --type 'v=decimal(.)', or"),
        ("k,v\n1,5 DR\n", "k,v\n1,5\n", ["--type", "v=decimal(.)"], "compute a number from it"),
        ("k;w;v\n1;12,90;1.250\n", "k,v\n1,1250\n", [], "numbers such as 1.250"),
        ("k,v\n1,5\n", "", [], "--allow-empty"),
    ],
)
def test_it_says_what_may_mislead(quick_cli, files, a, b, options, said):
    files(a_csv=a, b_csv=b)
    assert said in quick_cli("match", "a.csv", "b.csv", "-k", "k", "--amount", "v", *options).stderr


def test_one_inputs_zone_does_not_change_its_numbers(quick_cli, files):
    files(a_csv="id;v\n1;2,125\n2;1.000.000\n", b_csv="id,v\n1,2.125\n")
    words = "--amount", "v", "-c", "x=v*1", "--for", "a.csv", "--timezone", "Europe/Berlin", "--delimiter", ";"
    assert quick_cli("match", "a.csv", "b.csv", *words).stdout.split() == ["x", "2.125", "1000000"]


def test_stored_amounts_may_have_more_decimals_and_times_must_be_finite(quick_cli, tmp_path):
    long = pa.array([Decimal(1), Decimal(2)], pa.decimal128(38, 20))
    pq.write_table(
        pa.table({"d": long, "f": [1 / 3000, 0.1 + 0.2 - 0.3], "t": [1, float("nan")]}), tmp_path / "a.parquet"
    )
    for amount in "df":
        assert quick_cli("match", "a.parquet", "a.parquet", "--amount", amount, "--exit-code").code == 0
    quick_cli("match", "a.parquet", "a.parquet", "--time", "t", "--within", "1s").assert_error(3, "record 2")


def test_python_records_may_hold_any_values():
    records = [{"n": np.int64(1), "kind": HTTPStatus.OK, "gap": pd.NA, "at": pd.NaT}]
    assert [each["flag"] for each in asyncio.run(sm.diff(records, records).collect())] == ["identical"]
    records = [{"n": np.int64(1), "kind": Enum("Kind", "a").a}]
    assert [each["flag"] for each in asyncio.run(sm.match(records, records, amount="n").collect())] == ["matched"]


def test_the_report_tells_of_a_row_that_may_be_totals(quick_cli, files, tmp_path):
    files(a_csv="k,v\na,1\nb,2\nTotal,3\n", b_csv="k,v\na,1\n")
    quick_cli("match", "a.csv", "b.csv", "--amount", "v", "--report", "r.html")
    assert "a.csv, line 4 may be a row of totals" in (tmp_path / "r.html").read_text()


def test_a_match_by_days_refuses_the_day_numbers_of_a_spreadsheet(quick_cli, tmp_path):
    (tmp_path / "a.csv").write_text("d,a\n46112,5\n")
    (tmp_path / "b.csv").write_text("d,a\n46200,5\n")
    words = "match", "a.csv", "b.csv", "--amount", "a", "--time", "d", "--within"
    quick_cli(*words, "3d").assert_error(2, "would count as seconds", "1899-12-30")
    assert quick_cli(*words, "90s", "--exit-code").code == 0
    assert quick_cli(*words, "3d", "--exit-code", "--type", "d=int").code == 0


def test_a_workbook_has_the_amounts_and_times_of_a_match_as_values(quick_cli, tmp_path):
    (tmp_path / "a.csv").write_text("d;v;w\n13.03.2024;1.163,15;1,5\n14.03.2024;NA;2,5\n")
    (tmp_path / "b.csv").write_text("d,v\n2024-03-13,1163.15\n")
    quick_cli("match", "a.csv", "b.csv", "--amount", "v", "--time", "d", "--within", "1d", "-o", "o.xlsx")
    records = quick_cli("merge", "o.xlsx", "-c", "d", "-c", "v", "-c", "w", "--to", "jsonl").records
    assert records == [{"d": "2024-03-13", "v": 1163.15, "w": "1,5"}, {"d": "2024-03-14", "v": None, "w": "2,5"}]
