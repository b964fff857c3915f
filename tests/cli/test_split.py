"""The split command."""

import os
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

HEADER = "k,text\n"
LINES = [f'{n // 3},"row, {n}"\n' for n in range(11)]
WAYS_BACK = {
    "round-robin": "-s round-robin",
    "blocks --size 4": "-s left-to-right",
    "grouped -k k": "-s sorted -k k",
    "greedy --number n --start 5": "-s sequence -k n --start 5 --drop-key",
}


@pytest.fixture
def split(quick_cli, files):
    files(in_csv=HEADER + "".join(LINES))
    return lambda options: quick_cli("split", "in.csv", *options.split())


def parts(folder):
    return {path.name: path.read_text() for path in sorted(folder.glob("p*"))}


@pytest.mark.parametrize("format", ["csv", "jsonl", "csv.gz", "parquet"])
@pytest.mark.parametrize("strategy", WAYS_BACK)
def test_its_merge_reverses_it(split, quick_cli, strategy, format):
    assert split(f"-s {strategy} -n 12 -o p{{n}}.{format}") == (0, "", "")
    merged = quick_cli("merge", "p*", "--to", "csv", *WAYS_BACK[strategy].split())
    assert merged == (0, HEADER + "".join(LINES), "")


def test_parts_are_numbered_to_one_width_and_all_have_a_header(split, tmp_path):
    split("-n 12 -o p{n}.csv")
    assert parts(tmp_path) == {f"p{n:02}.csv": HEADER + "".join(LINES[n : n + 1]) for n in range(12)}


@pytest.mark.parametrize(
    ("options", "lengths"),
    [
        ("--size 4 -o p{n}", {"p00000": 4, "p00001": 4, "p00002": 3}),
        ("--size 11 -o p{n}", {"p00000": 11}),
        ("--size 4 -o pa -o pb", {"pa": 4, "pb": 7}),
        ("--size 20 -n 2 -o p{n}", {"p00000": 11, "p00001": 0}),
    ],
)
def test_blocks(split, tmp_path, options, lengths):
    assert split(f"-s blocks {options}") == (0, "", "")
    assert {name: text.count("\n") - 1 for name, text in parts(tmp_path).items()} == lengths


def test_a_block_from_an_earlier_run_is_pointed_out(split):
    split("-s blocks --size 4 -o p{n}")
    assert "p00002 is left from an earlier run" in split("-s blocks --size 6 -o p{n}").stderr


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ("", "-o"),
        ("-n 2 -o p", "{n}"),
        ("-o p{n}", "-n"),
        ("-o p -o p", "two outputs"),
        ("-o p -o in.csv", "also the input"),
        ("-s grouped -n 2 -o p{n}", "needs a key"),
        ("-s grouped -k txt -n 2 -o p{n}", "text"),
        ("-k k -n 2 -o p{n}", "-s grouped"),
        ("-s blocks -o p{n}", "--size"),
        ("--number K -n 2 -o p{n}", "--number"),
    ],
)
def test_mistakes_leave_no_part(split, tmp_path, options, phrase):
    split(options).assert_error(2, phrase)
    assert parts(tmp_path) == {}


@pytest.mark.parametrize("options", ["-n 3", "-s blocks --size 500"])
def test_bad_data_leaves_no_part(split, files, tmp_path, options):
    files(in_csv=HEADER + "1,a\n" * 20_000 + "2\n")
    split(f"{options} -o p{{n}} --memory 64K").assert_error(3, "line 20002")
    assert parts(tmp_path) == {}


@pytest.mark.parametrize("options", ["-n 1500", "-s blocks --size 2"])
def test_more_parts_than_descriptors(split, files, tmp_path, options):
    files(in_csv="k\n" + "".join(f"{n}\n" for n in range(3000)))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    try:
        assert split(f"{options} -o p{{n}}") == (0, "", "")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert [text.count("\n") for text in parts(tmp_path).values()] == [3] * 1500


@pytest.mark.parametrize(
    ("strategy", "merge"),
    [
        *WAYS_BACK.items(),
        ("round-robin", "-s left-to-right"),
        ("grouped -k k", "-s round-robin"),
        ("blocks --size 6000", "-s sorted -k k"),
    ],
)
def test_piped_into_a_merge_it_never_deadlocks(cli, quick_cli, files, tmp_path, strategy, merge):
    lines = [f"{n // 7000},{n:0400}\n" for n in range(18_000)]  # each part is more than a pipe holds
    files(in_csv=HEADER + "".join(lines))
    for n in "012":
        os.mkfifo(tmp_path / f"p{n}")
    with ThreadPoolExecutor() as pool:
        splitting = pool.submit(cli, *f"split in.csv -o p0 -o p1 -o p2 --memory 1M -s {strategy}".split(), timeout=100)
        merged = quick_cli("merge", "p0", "p1", "p2", "--memory", "1M", *merge.split())
    assert splitting.result() == (0, "", "")
    _, *back = merged.stdout.splitlines(keepends=True)
    assert (back if WAYS_BACK.get(strategy) == merge else sorted(back)) == lines
