"""An answer depends on what the values mean: not on their place, a pause, the format, the memory or the mode."""

import csv
import io
import json
import os
import shlex
import threading
import time
from decimal import Decimal

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streammerge as sm

FEW = settings(max_examples=12)
FILLER = [str(n) for n in range(2000, 3500)]  # more than a sample
ODD = st.lists(
    st.sampled_from(
        ["NA", "01067", "12.0", "12", "1.250", "1250", "1,250", "7,5", "7.5", "7.50", "1e-05", "ten", "9" * 20]
    ),
    min_size=1,
    max_size=3,
    unique=True,
)
# The same values in several notations
NUMBERS = ["12", "1234.5", "-0.25"], ["12.0", "1.2345E+03", "-2.5e-1"], ["12,00", "1.234,50", "-0,25"]
DATES = (
    ["2024-01-05", "2024-02-21 13:05:00", "2024-03-01T01:00+01:00"],
    ["1/5/2024", "2/21/2024 1:05 PM", "3/1/2024"],
    ["5 Jan 2024 00:00", "21-Feb-2024 13:05", "March 1, 2024"],
)


def table(values, name="v"):
    """Each value has an id that does not depend on its place."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([("id", name), *((f"#{value}", value) for value in values)])
    return text.getvalue()


def answer(outcome):
    return outcome.code, sorted(outcome.stdout.splitlines()) if outcome.code == 0 else None


@pytest.mark.parametrize(
    "command",
    [
        "merge a.csv --to jsonl",
        "sort a.csv -k v",
        "join a.csv b.csv --key-a v --key-b w",
        "diff a.csv c.csv -k id",
        "join a.csv a2.csv -k id -c sum=in_a.v+in_b.v",
    ],
)
@FEW
@given(ODD, st.sampled_from(["12", "1250", "7.5", "7,50", ""]))
def test_moving_a_value_or_changing_the_memory_changes_no_answer(quick_cli, tmp_path, command, odd, other):
    (tmp_path / "b.csv").write_text(table(["1250", "12", "7.5", "1.25"], "w"))
    (tmp_path / "c.csv").write_text(table(FILLER) + "".join(f'"#{value}","{other}"\n' for value in odd))
    answers = []
    for values, memory in ((odd + FILLER, "1G"), (FILLER + odd, "1G"), (FILLER + odd, "64K")):
        for name in ("a.csv", "a2.csv"):
            (tmp_path / name).write_text(table(values))
        outcome = quick_cli(*command.split(), "--memory", memory)
        ordered = [line for line in outcome.stdout.splitlines() if line.startswith(("#2", '"#7', "#1.", "#1e"))]
        answers.append((answer(outcome), ordered if "sort" in command and not outcome.code else None))
    assert answers[0] == answers[1] == answers[2]


@pytest.mark.parametrize("command", ["merge a.csv -o out.jsonl", "diff a.csv b.csv -k id -o out.csv"])
@settings(max_examples=4)
@given(ODD, st.sampled_from([0, 1, 1200]))
def test_a_pause_in_a_pipe_changes_no_answer(quick_cli, tmp_path, command, odd, lines):
    def write():
        with open(tmp_path / "a.csv", "w") as pipe:
            pipe.writelines(text[: lines + 1])
            pipe.flush()
            time.sleep(0.2)
            pipe.writelines(text[lines + 1 :])

    def result():
        (output := tmp_path / command.split()[-1]).unlink(missing_ok=True)
        return quick_cli(*command.split()).code, output.exists() and output.read_text()

    text = table(FILLER + odd).splitlines(keepends=True)
    (tmp_path / "b.csv").write_text(table(FILLER) + "".join(f'"#{value}",7.5\n' for value in odd))
    (tmp_path / "a.csv").write_text("".join(text))
    from_file = result()
    (tmp_path / "a.csv").unlink()
    os.mkfifo(tmp_path / "a.csv")
    (writer := threading.Thread(target=write)).start()
    from_pipe = result()
    writer.join()
    (tmp_path / "a.csv").unlink()
    assert from_pipe == from_file


@FEW
@given(ODD | st.sampled_from([*NUMBERS, *DATES, ["TRUE", "false", "null"], ["1.5", "2.25", "20"]]), st.booleans())
def test_a_file_equals_its_copies_in_other_formats(quick_cli, tmp_path, values, by_value):
    (tmp_path / "a.csv").write_text(table(values))
    for copy in ("b.parquet", "b.jsonl"):
        assert quick_cli("merge", "a.csv", "-o", copy).code == 0
        key = ["v", "--duplicates", "pair"] if by_value else ["id"]
        assert quick_cli("diff", "a.csv", copy, "-k", *key, "--exit-code").code == 0


@settings(max_examples=30)
@given(
    st.lists(
        st.integers(-(10**45), 10**45).map(str)
        | st.decimals(allow_nan=False, allow_infinity=False).map(str)
        | st.floats(allow_nan=False, allow_infinity=False).map(repr),
        min_size=1,
        max_size=3,
    ),
    st.sampled_from(["", "int", "decimal", "float"]),
)
def test_a_typed_output_holds_the_exact_value_or_the_run_fails(quick_cli, tmp_path, values, declared):
    (tmp_path / "a.csv").write_text(table(FILLER + values))
    outcome = quick_cli("merge", "a.csv", "-o", "a.parquet", *(["--type", f"v={declared}"] if declared else []))
    assert outcome.code in ((0, 3) if declared else (0,))
    if outcome.code == 0:
        stored = pq.read_table(tmp_path / "a.parquet")["v"].to_pylist()[len(FILLER) :]
        assert [Decimal(str(value)) for value in stored] == list(map(Decimal, values))


@pytest.mark.parametrize("spellings", [NUMBERS, DATES])
def test_matching_is_an_equivalence_and_the_same_in_every_mode(quick_cli, tmp_path, spellings):
    names = []
    for index, values in enumerate(spellings):
        (tmp_path / "in.csv").write_text("n,k\n" + "".join(f'{n},"{value}"\n' for n, value in enumerate(values)))
        names += [f"{index}.csv", f"{index}.parquet"][: 2 - bool(index)]
        for name in names[-(2 - bool(index)) :]:
            assert quick_cli("sort", "in.csv", "-k", "k", "-o", name).code == 0
    for a, b in ((a, b) for a in names for b in names):
        for mode in ([], ["--sorted"], ["--lookup"]):
            pairs = quick_cli("join", a, b, "-k", "k", "--to", "jsonl", *mode).records
            assert sorted((pair["n"], pair["n_b"]) for pair in pairs) == [(0, 0), (1, 1), (2, 2)], (a, b, mode)


CODES = st.lists(st.sampled_from(["7", "007", "7.0", "1.1", "1.10", "1e1", "10", "NA", "", "-0", "0"]), max_size=5)


@FEW
@given(CODES, CODES)
def test_every_mode_pairs_the_same_codes(quick_cli, tmp_path, a, b):
    for name, values in (("a.csv", a), ("b.csv", b)):
        (tmp_path / "in.csv").write_text(table(["1", "2", "3", *values]))
        assert quick_cli("sort", "in.csv", "-k", "v", "-o", name).code == 0
    joins = [answer(quick_cli("join", "a.csv", "b.csv", "-k", "v", *m)) for m in ([], ["--sorted"], ["--lookup"])]
    diffs = [
        answer(quick_cli("diff", "a.csv", "b.csv", "-k", "v", "--duplicates=pair", *m)) for m in ([], ["--sorted"])
    ]
    assert joins[0] == joins[1] == joins[2] and diffs[0] == diffs[1] and joins[0][0] == diffs[0][0] == 0


@pytest.mark.parametrize(
    ("old", "new", "option"),
    [
        ("0042", "42", "--type v=decimal"),
        ("10.50", "10.5", "--type v=decimal"),
        ("Ana ", "ana", "--trim --ignore-case"),
        ("\u00e9", "e\u0301", "--normalize"),
        ("\u221280", "-80", "--type 'v=decimal(.)'"),
        ("$1,005.00", "1005", "--type 'v=decimal(.)'"),
        ("1704067200000", "2024-01-01", "--for a.csv --type 'v=datetime(epoch-ms)'"),
    ],
)
@pytest.mark.parametrize("key", ["id", "v"])
def test_a_near_miss_is_named_once_with_the_option_that_mends_it(quick_cli, tmp_path, old, new, option, key):
    for name, value in (("a.csv", old), ("b.csv", new)):
        (tmp_path / name).write_text(f'id,v\n1,"{value}"\n2,"{value}"\n')
    command = "diff", "a.csv", "b.csv", "-k", key, "--duplicates", "pair", "--exit-code"
    outcome = quick_cli(*command)
    assert outcome.code == 1 and outcome.stderr.count(option) == 1
    assert ("no key matches" in outcome.stderr) == (key == "v")
    assert quick_cli(*command, *shlex.split(option), "--to", "jsonl")[::2] == (0, "")


def test_the_summary_counts_changes_by_field(quick_cli, tmp_path):
    (tmp_path / "a.csv").write_text("id,x,y,z\n1,a,1,1\n2,a,1,1\n")
    (tmp_path / "b.csv").write_text("id,x,y,z\n1,b,2,1.0\n2,b,1,1\n")
    assert quick_cli("diff", "a.csv", "b.csv", "-k", "id", "--summary", "s.json").stderr == ""
    assert json.loads((tmp_path / "s.json").read_text())["changes"] == {"x": 2, "y": 1}


def test_a_zero_byte_old_needs_to_be_allowed(quick_cli, tmp_path):
    (tmp_path / "a.csv").write_text("")
    (tmp_path / "b.csv").write_text("id\n1\n")
    quick_cli("diff", "a.csv", "b.csv", "-k", "id").assert_error(3, "a.csv", "--allow-empty")
    assert quick_cli("diff", "a.csv", "b.csv", "-k", "id", "--allow-empty") == (0, "id,flag\n1,new\n", "")


async def test_a_remedy_for_one_of_two_inputs_is_worded_for_the_library(tmp_path):
    for name, value in (("a b.csv", 1704067200000), ("c.csv", "2024-01-01")):
        (tmp_path / name).write_text(f"t\n{value}\n")
    with pytest.raises(sm.UsageError, match=r'types={"t": "datetime.epoch-ms."}.* in sm.read.".*a b.csv"') as caught:
        await sm.merge_sorted(sm.read(tmp_path / "a b.csv"), sm.read(tmp_path / "c.csv"), key="t").collect()
    assert "--for" not in str(caught.value)
