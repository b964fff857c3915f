"""An output with {FIELD} in its path."""

import gzip
import resource
from functools import partial
from urllib.parse import unquote

import pyarrow.parquet as pq
import pytest

from tests.daemon.job_rig import Daemon, append, lines

VALUES = ["..", ".", "../x", "/etc/x", "a/b", "a%2Fb", "{shop}", "é ü", "-rf", "a\tb", "C:\\x"]


@pytest.mark.parametrize("pattern", ["out/{shop}", "out/{shop}/part.csv"])
def test_a_value_stays_a_name_in_its_folder(quick_cli, files, tmp_path, pattern):
    files(a_csv="n,shop\n" + "".join(f"{n},{value}\n" for n, value in enumerate(VALUES)))
    (tmp_path / "out").mkdir()
    assert quick_cli("merge", "a.csv", "-o", pattern).code == 0
    assert sorted(unquote(path.name) for path in (tmp_path / "out").iterdir()) == sorted(VALUES)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "out"]


@pytest.mark.parametrize("extension", ["csv", "csv.gz", "parquet"])
def test_many_files_need_few_descriptors_and_keep_their_order(cli, files, tmp_path, extension):
    files(a_csv="n,k\n" + "".join(f"{n},{n % 150}\n" for n in range(3000)))
    few = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (48, 48))
    assert cli("merge", "a.csv", "--memory", "64K", "-o", f"{{k}}.{extension}", preexec_fn=few).code == 0
    for k in range(150):
        path, numbers = tmp_path / f"{k}.{extension}", range(k, 3000, 150)
        if extension == "parquet":
            assert pq.read_table(path)["n"].to_pylist() == list(numbers)
        else:
            data = gzip.decompress(path.read_bytes()) if "gz" in extension else path.read_bytes()
            assert data.decode().split() == ["n,k", *(f"{n},{k}" for n in numbers)]


def test_values_that_give_one_path_share_a_file(quick_cli, files, tmp_path):
    files(a_csv="a,b\nx-,y\nx,-y\n,null\n")
    assert quick_cli("merge", "a.csv", "-o", "{a}-{b}.csv").code == 0
    assert (tmp_path / "x--y.csv").read_text() == "a,b\nx-,y\nx,-y\n"
    assert (tmp_path / "null-null.csv").read_text() == "a,b\n,null\n"


def test_the_parts_of_a_split_are_routed_too(quick_cli, files, tmp_path):
    files(a_csv="k\nx\nx\ny\nx\n")
    assert quick_cli("split", "a.csv", "-s", "blocks", "--size", "2", "-o", "{k}-{n}.csv").code == 0
    assert sorted(path.name for path in tmp_path.glob("*-*")) == ["x-00000.csv", "x-00001.csv", "y-00000.csv"]


@pytest.mark.parametrize(("value", "phrase"), [("a", "is also the input"), ("x" * 300, "too long")])
def test_a_value_that_cannot_name_a_file_is_an_error_that_leaves_nothing(quick_cli, files, tmp_path, value, phrase):
    files(a_csv=f"k\nfine\n{value}\n")
    quick_cli("merge", "a.csv", "-o", "{k}.csv").assert_error(3, "a.csv, line 3", phrase)
    quick_cli("merge", "a.csv", "-o", "{k}/{k}.csv", "-c", "*", "-c", "n=toInteger(k)").assert_error(3)
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_a_field_may_be_named_n(files, quick_cli, tmp_path):
    files(a_csv="n\n1\n")
    assert quick_cli("merge", "a.csv", "-o", "{n}.csv").code == 0
    assert (tmp_path / "1.csv").read_text() == "n\n1\n"


def test_a_numbered_route_does_not_overwrite_an_input(tmp_path, quick_cli):
    (tmp_path / "north-00000.csv").write_text(text := "id,k,more\n1,north,a\n")
    done = quick_cli("split", "north-00000.csv", "-s", "blocks", "--size", "2", "-o", "{k}-{n}.csv", "-c", "k")
    assert (done.code, (tmp_path / "north-00000.csv").read_text()) == (3, text)


@pytest.mark.parametrize("value", ["-", "std::vec"])
def test_an_odd_value_has_a_file_and_a_partition_like_any_other(tmp_path, quick_cli, value):
    (tmp_path / "a.csv").write_text(text := f"id,k\n1,{value}\n")
    assert not quick_cli("merge", "a.csv", "-o", "./{k}", "--to", "csv").stdout
    quick_cli("merge", "a.csv", "-o", "k={k}/p.parquet")
    assert (tmp_path / value).read_text() == quick_cli("merge", "k=*/p.parquet").stdout == text


def test_a_value_whose_folder_is_a_file_is_a_bad_record(tmp_path, quick_cli):
    (tmp_path / "a.csv").write_text("k\nx\na.csv\n")
    quick_cli("merge", "a.csv", "-o", "{k}/o.csv").assert_error(3, "line 3", "is a file")


def test_a_bad_record_ends_a_job_that_waits_to_list_its_first_file(tmp_path, cli):
    (tmp_path / "a.csv").write_text("id,k\n1,a\n2\n")
    cli("merge", "a.csv", "-o", "o-{k}.csv", "--state", "state").assert_error(3, "line 3")


def test_a_record_that_json_refuses_leaves_the_others_their_files(quick_cli, files, tmp_path):
    files(a_csv="k,v\na,4.5\na,warm\nb,3\n")
    assert quick_cli("merge", "a.csv", "--type", "v=decimal", "--rejects", "bad", "-o", "o-{k}.jsonl").code == 0
    assert [(tmp_path / f"o-{k}.jsonl").read_text() for k in "ab"] == ['{"k":"a","v":4.5}\n', '{"k":"b","v":3}\n']


@pytest.mark.parametrize("output", ["v={v}/p.parquet", "o.db#t"])
def test_a_declared_type_holds_where_it_has_no_column_of_its_own(quick_cli, files, tmp_path, output):
    files(a_csv=f"k,v\n1,5\n2,lots\n3,1.5\n4,{10**30}\n")
    assert quick_cli("merge", "a.csv", "--type", "v=int", "--rejects", "bad", "-o", output).code == 0
    assert (tmp_path / "bad").read_text().count("does not fit the type int") == 2


def test_a_name_that_is_too_long_can_be_rejected(quick_cli, files, tmp_path):
    files(a_csv=f"k,v\n{'x' * 300},1\na,2\n")
    assert quick_cli("merge", "a.csv", "--rejects", "bad", "-o", "{k}/o.csv").code == 0
    assert "the name xxx" in (tmp_path / "bad").read_text() and (tmp_path / "a/o.csv").read_text() == "k,v\na,2\n"


def test_after_a_reject_an_output_that_is_given_a_filter_goes_on_with_its_files(tmp_path):
    job = {"merge": {}, "rejects": "bad", "inputs": [{"path": "in.jsonl", "follow": True}]}
    for count, own in ((1, {}), (2, {"where": "n > 0"})):
        append(tmp_path / "in.jsonl", lines([{"k": "x" * 300, "n": 1}, {"k": "a", "n": count}]))
        with Daemon(tmp_path, job | {"outputs": [{"path": "o-{k}.jsonl", **own}]}) as daemon:
            assert len(daemon.start().until(count, "o-a.jsonl")) == count
            daemon.stop()
