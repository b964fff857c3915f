"""How a command line is read, and what a small job loads."""

import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def _inputs(files):
    files(a_csv="id,v\n2,b\n1,a\n")


@pytest.mark.parametrize(
    "words",
    ["a.csv -k id", "-k id a.csv", "-kid a.csv", "-k=id a.csv", "--key=id a.csv", "-qk id a.csv", "-k id -- a.csv"],
)
def test_the_usual_spellings_of_an_option(quick_cli, words):
    assert quick_cli("sort", *words.split()).stdout == "id,v\n1,a\n2,b\n"


@pytest.mark.parametrize(
    ("words", "phrases"),
    [
        ("a.csv --kye id", ["there is no option --kye", "--key"]),
        ("a.csv -k", ["-k needs a value"]),
        ("a.csv -k --quiet", ["-k needs a value"]),
        ("a.csv -k id --to csv --to json", ["--to is given twice"]),
        ("a.csv -k id --quiet=perhaps", ["--quiet cannot be perhaps"]),
    ],
)
def test_mistakes_are_named(quick_cli, words, phrases):
    quick_cli("sort", *words.split()).assert_error(2, *phrases)


@pytest.mark.parametrize("words", ["merge a.csv a.csv --to jsonl", "sort a.csv -k id", "diff a.csv a.csv -k id"])
def test_text_to_text_loads_no_arrow(tmp_path, words):
    program = "import sys, streammerge.cli.main as m; print(m.run(sys.argv[1:]), 'pyarrow' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", program, *words.split()], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "0 False"
