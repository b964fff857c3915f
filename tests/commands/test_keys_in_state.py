"""The keys and values that a group or a dedupe holds keep their meaning, whatever it learns or is told later."""

import json
import time

import pytest

from tests.daemon.job_rig import Daemon, append, eventually

BY_MINUTE = {"time": "t", "every": "1m"}
BY_KEY, REPEATS = {"group": BY_MINUTE | {"key": "k"}}, {"dedupe": {"key": "k", "within": "1h"}}


@pytest.fixture
def resumed(tmp_path):
    """Runs a followed job until it has read this further text. Gives its output's lines, or else its log."""

    def run(text, step, **options):
        def has_read_all():
            _, status = daemon.request("GET", "/status")
            return daemon.process.poll() is not None or (status and json.loads(status)["inputs"][0]["read"] == count)

        append(tmp_path / "a.csv", text)
        count = len((tmp_path / "a.csv").read_text().splitlines()) - 1
        job = {"inputs": [{"path": "a.csv", "follow": True, **options}], "outputs": [{"path": "o.csv"}], **step}
        with Daemon(tmp_path, job | {"checkpoint_interval": "20ms"}) as daemon:
            daemon.start()
            eventually(has_read_all)
            time.sleep(0.3)  # for the records to reach the output
            daemon.process.terminate()
            return daemon.log if daemon.wait() else (tmp_path / "o.csv").read_text().split()[1:]

    return run


def test_a_marker_that_comes_before_any_value_is_one_key(resumed):
    resumed("t,k\n1,N/A\n", BY_KEY)
    assert resumed("2,shop\n3,N/A\n99,shop\n", BY_KEY) == ["0,N/A,2", "0,shop,1"]


@pytest.mark.parametrize(
    ("value", "step", "before", "after"),
    [
        ("1.5", BY_KEY, {}, {"types": {"k": "decimal"}}),
        ("20240301", {"group": BY_MINUTE | {"columns": ["max(k)"]}}, {}, {"types": {"k": "date(%Y%m%d)"}}),
        ("12", REPEATS, {"types": {"k": "decimal"}}, {"types": {"k": "decimal(,)"}}),
        ("007", REPEATS, {}, {"types": {"k": "int"}}),
        ("2024-01-01T10:00:00", REPEATS, {}, {"timezone": "Europe/Berlin"}),
        ("01/02/2024", BY_KEY, {"types": {"k": "date(%d/%m/%Y)"}}, {"types": {"k": "date(%m/%d/%Y)"}}),
    ],
)
def test_a_change_to_what_is_held_is_refused(resumed, value, step, before, after):
    resumed(f"t,k\n1,{value}\n", step, **before)
    assert "Undo the change" in resumed(f"2,{value}\n", step, **after)
    assert len(resumed(f"99,{value}\n", step, **before)) == 1


def test_first_and_last_keep_their_order_when_an_earlier_file_goes(tmp_path):
    append(tmp_path / "a.csv", "t,k,v\n1,x,old\n")
    append(tmp_path / "b.csv", "t,k,v\n5,y,first\n")
    step = {"time": "t", "every": "1m", "key": "k", "columns": ["f=first(v)", "l=last(v)"]}
    job = {"inputs": [{"path": "?.csv", "follow": True}], "group": step, "outputs": [{"path": "out.jsonl"}]}
    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready().checkpointed()
        daemon.stop()
        (tmp_path / "a.csv").unlink()
        daemon.start().ready()
        eventually(lambda: not any(each["name"] == "a.csv" for each in daemon.status()["inputs"]))
        append(tmp_path / "b.csv", "5,y,second\n100,y,z\n")
        assert daemon.until(2)[1] == {"t": 0, "k": "y", "f": "first", "l": "second"}


def test_a_pipe_whose_integers_turn_to_fractions_is_in_key_order(cli):
    text = "k\n" + "2\n" * 1_500_000 + "1.5\n10\n2\n"
    outcome = cli("group", "-", "--from", "csv", "-k", "k", stdin=text)
    assert outcome.stdout.split()[1:] == ["1.5,1", "2,1500001", "10,1"]


def test_a_late_float_in_a_sum_that_has_been_published_names_the_type_to_declare(cli, files):
    files(a_csv="t,x\n" + "".join(f"{n},1.5\n" for n in range(60_000)) + "60001,1e-05\n")
    words = "group", "a.csv", "--time", "t", "--every", "1h", "--sorted", "-c", "sum(x)", "--memory", "1M"
    cli(*words).assert_error(2, "sum(x) of floats.", "--type")
    assert cli(*words, "--type", "x=decimal").stdout.endswith(",3600.00001\n")
