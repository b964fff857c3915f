"""What every test gets: a check for leaks, a quick hypothesis profile, and the command in a scratch folder."""

import asyncio
import gc
import logging
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from streammerge.messages import Mention, Message

pytest.register_assert_rewrite("tests.command", "tests.inputs", "tests.daemon.crash_trials")

from tests.command import COMMAND, Outcome  # noqa: E402

settings.register_profile(
    "quick",
    max_examples=50,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.register_profile("hasty", settings.get_profile("quick"), phases=[Phase.explicit, Phase.generate])
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=2000, derandomize=False)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True)
def _mentions_are_kept(monkeypatch):
    """An f-string would fix a message's options as flags, also for a job file."""

    def checked_format(message, spec):
        is_ours = sys._getframe(1).f_globals["__name__"].startswith("streammerge.")
        assert not (is_ours and any(isinstance(part, Mention) for part in message.parts)), f"use say: {message!s}"
        return format(str(message), spec)

    monkeypatch.setattr(Message, "__format__", checked_format, raising=False)


def _descriptors():
    found = set()
    for name in os.listdir("/dev/fd"):
        with suppress(OSError):  # the listing's own descriptor has gone
            status = os.fstat(int(name))
            found.add((int(name), status.st_dev, status.st_ino))
    return found


@pytest.fixture(scope="session")
def _lasting_resources(tmp_path_factory):
    """What would otherwise be made during some test, and outlive it."""
    import pyarrow

    pyarrow.enable_signal_handlers(False)  # they need a pipe
    tmp_path_factory.getbasetemp()


@pytest.fixture(autouse=True)
def _no_leaks(request, _lasting_resources):
    """Fails a test that leaves a task, a descriptor, a temporary file or the draft of an output."""
    tasks, close = [], asyncio.Runner.close

    def checked_close(runner):
        with suppress(RuntimeError):  # it is closed already
            tasks.extend(map(repr, asyncio.all_tasks(runner.get_loop())))
        close(runner)

    scratch = request.getfixturevalue("tmp_path") if "tmp_path" in request.fixturenames else None
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(asyncio.Runner, "close", checked_close)
        patch.setattr(tempfile, "tempdir", folder)
        patch.setenv("TMPDIR", folder)
        before = _descriptors()
        yield
        if _descriptors() - before:
            gc.collect()  # a file that is closed only by this warns, which fails the test too
        descriptors = [os.path.realpath(f"/dev/fd/{number}") for number, *_ in _descriptors() - before]
        files = [*Path(folder).iterdir(), *(scratch.rglob(".*.tmp") if scratch else ())]
    assert not tasks, "tasks were left running"
    assert not descriptors, "descriptors were left open"
    assert not files, "temporary files were left behind"


@pytest.fixture
def cli(tmp_path):
    """`cli("merge", "a.csv", stdin="...")` runs the real command in `tmp_path`. Other keywords go to `subprocess`."""

    def run(*arguments, stdin="", **keywords):
        done = subprocess.run(
            [*COMMAND, *map(str, arguments)],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            capture_output=True,
            cwd=tmp_path,
            **keywords,
        )
        return Outcome.checked(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture
def quick_cli(tmp_path, monkeypatch, capfdbinary):
    """Like `cli` but in this process, which is many times faster. It has no standard input."""
    from streammerge.cli import main

    log = logging.getLogger("streammerge")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STREAMMERGE_DEBUG", "1")
    for setting in ("handlers", "propagate", "level"):  # the command changes these
        monkeypatch.setattr(log, setting, getattr(log, setting))

    def run(*arguments):
        return Outcome.checked(main.run(list(map(str, arguments))), *capfdbinary.readouterr())

    return run


def pytest_configure():
    """Under `&` or nohup these signals are ignored, and the commands that tests start would inherit that."""
    for number, handler in ((signal.SIGINT, signal.default_int_handler), (signal.SIGHUP, signal.SIG_DFL)):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, handler)


@pytest.fixture
def files(tmp_path):
    """`files(a_csv="...")` writes a.csv."""

    def write(**contents):
        for name, text in contents.items():
            (tmp_path / name.replace("_", ".")).write_text(text)

    return write


@pytest.fixture
def launch(tmp_path):
    """Starts the command with pipes for its three streams. It is killed if the test leaves it running."""
    with ExitStack() as stack:

        def start(*arguments, **keywords):
            streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | keywords
            process = stack.enter_context(subprocess.Popen([*COMMAND, *arguments], cwd=tmp_path, **streams))
            stack.callback(process.kill)
            return process

        yield start
