"""The command under test, and what a run of it gives."""

import json
import sys
from typing import NamedTuple

COMMAND = [sys.executable, "-m", "streammerge"]


class Outcome(NamedTuple):
    code: int
    stdout: str
    stderr: str

    @classmethod
    def checked(cls, code, stdout, stderr):
        """Whatever a test expects, it is never a crash."""
        outcome = cls(code, stdout.decode(errors="surrogateescape"), stderr.decode(errors="surrogateescape"))
        assert code != 70 and "Traceback" not in outcome.stderr, outcome.stderr
        return outcome

    @property
    def records(self):
        """Standard output, read as JSON Lines."""
        return [json.loads(line) for line in self.stdout.splitlines()]

    def assert_error(self, code, *phrases):
        assert self.code == code, self.stderr
        assert "error: " in self.stderr
        for phrase in phrases:
            assert phrase in self.stderr
