"""What -o does to the place that it names, and how a run stops when it is told to."""

import os
import signal
import stat
import time

import pytest


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_the_old_files_permissions_are_kept(quick_cli, files, tmp_path, mode):
    files(a_csv="n\n1\n", out_csv="old")
    (output := tmp_path / "out.csv").chmod(mode)
    assert quick_cli("merge", "a.csv", "-o", output) == (0, "", "")
    assert (output.read_text(), stat.S_IMODE(output.stat().st_mode)) == ("n\n1\n", mode)


def test_a_new_file_follows_the_umask(cli, files, tmp_path):
    files(a_csv="n\n1\n")
    cli("merge", "a.csv", "-o", "out.csv", umask=0o027)
    assert stat.S_IMODE((tmp_path / "out.csv").stat().st_mode) == 0o640


@pytest.mark.parametrize("dangling", [False, True])
def test_a_link_stays_a_link(quick_cli, files, tmp_path, dangling):
    files(a_csv="n\n1\n", **({} if dangling else {"real_csv": "old"}))
    (link := tmp_path / "link.csv").symlink_to("real.csv")
    assert quick_cli("merge", "a.csv", "-o", link).code == 0
    assert link.is_symlink() and (tmp_path / "real.csv").read_text() == "n\n1\n"


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_recognised_under_another_name(quick_cli, files, tmp_path, link):
    files(a_csv="n\n1\n")
    link(tmp_path / "a.csv", tmp_path / "b.csv")
    quick_cli("merge", "a.csv", "-o", "b.csv").assert_error(2, "also the input a.csv")


def test_standard_output_appended_to_an_input_is_refused(launch, files, tmp_path):
    files(a_csv="n\n1\n")
    with (tmp_path / "a.csv").open("a") as output:
        assert launch("merge", "a.csv", stdout=output).wait() == 2


def test_a_name_for_standard_output_shares_its_position(launch, files, tmp_path):
    files(a_csv="n\n1\n")
    with (tmp_path / "out").open("wb", buffering=0) as output:
        assert launch("merge", "a.csv", "-o", "/dev/stdout", stdout=output).wait() == 0
        output.write(b"next\n")
    assert (tmp_path / "out").read_text() == "n\n1\nnext\n"


def test_a_named_pipe_is_written_directly(launch, files, tmp_path):
    files(a_csv="n\n1\n")
    os.mkfifo(pipe := tmp_path / "out")
    process = launch("merge", "a.csv", "-o", "out")
    assert (pipe.read_text(), process.wait(), pipe.is_fifo()) == ("n\n1\n", 0, True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_is_quiet_and_leaves_no_file(launch, files, tmp_path, number):
    files(out_csv="old")
    process = launch("merge", "-", "-o", "out.csv", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    process.stdin.write(b"n\n1\n")
    process.stdin.flush()
    while process.poll() is None and not any(draft.stat().st_size for draft in tmp_path.glob(".*.tmp")):
        time.sleep(0.01)
    process.send_signal(number)
    assert (process.wait(), process.stderr.read()) == (128 + number, b"")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_signal_is_heard_while_nobody_reads_the_output(launch, files):
    files(a_csv="n\n" + "123456789\n" * 500_000)
    process = launch("merge", "a.csv")
    process.stdout.read(100)
    process.terminate()
    assert (process.wait(), process.stderr.read()) == (143, b"")


def test_a_closed_standard_output_is_quiet(launch, files):
    files(a_csv="n\n" + "123456789\n" * 500_000)
    process = launch("merge", "a.csv")
    assert process.stdout.readline() == b"n\n"
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (141, b"")
