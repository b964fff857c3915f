"""The progress bar and the closing line, on a pseudo-terminal."""

import os
import pty
import re
from contextlib import suppress

import pytest


@pytest.fixture
def on_terminal(launch):
    """Starts the command with a terminal as its stderr. Gives it, and a function that reads up to some text."""
    screen, device = pty.openpty()

    def read_until(text=None):
        shown = b""
        with suppress(OSError):  # the command has closed its end
            while not (text and text in shown) and (chunk := os.read(screen, 4096)):
                shown += chunk
        return shown.decode()

    def start(*arguments):
        try:
            return launch(*arguments, stderr=device, env=os.environ | {"TERM": "xterm", "COLUMNS": "100"}), read_until
        finally:
            os.close(device)

    yield start
    os.close(screen)


def test_long_work_shows_a_bar_and_ends_with_one_line(on_terminal):
    process, read_until = on_terminal("merge", "-", "-o", "out.csv")
    process.stdin.write(b"n\n1\n2\n")
    process.stdin.flush()
    assert "━" in read_until(b"2 read, 2 written")
    process.communicate(b"3\n")
    rest = read_until()
    assert re.search(r"3 read, 3 written in [\d.]+ s\r\n$", rest)
    assert "\x1b[?25h" in rest, "the cursor is shown again"


def test_quiet_shows_nothing(on_terminal):
    process, read_until = on_terminal("merge", "-", "-q")
    assert process.communicate(b"n\n1\n")[0] == b"n\n1\n"
    assert read_until() == ""
