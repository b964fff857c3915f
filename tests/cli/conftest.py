"""Files in the scratch folder, and the command as a process that a test talks to."""

import subprocess
from contextlib import ExitStack

import pytest

from tests.command import COMMAND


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
