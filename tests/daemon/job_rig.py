"""A real daemon to start, feed, kill and read."""

import http.client
import json
import signal
import socket
import subprocess
import time
from pathlib import Path

from tests.command import COMMAND

PATIENCE = 60


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(look, what="the condition"):
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, f"{what} never held"
        time.sleep(0.02)
    return found


def toml(job):
    """A job file from a dict."""

    def value(item):
        if isinstance(item, dict):
            return "{" + ", ".join(f"{json.dumps(key)} = {value(each)}" for key, each in item.items()) + "}"
        return f"[{', '.join(map(value, item))}]" if isinstance(item, list) else json.dumps(item)

    return "".join(f"{key} = {value(item)}\n" for key, item in job.items())


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


def records_of(*paths):
    """The whole JSON lines in these files."""
    texts = [path.read_text() if path.exists() else "" for path in paths]
    return [json.loads(line) for text in texts for line in text.split("\n")[:-1]]


class Daemon:
    """`arguments` make it a command, such as a merge with --follow, instead of a job."""

    def __init__(self, folder, job=None, arguments=("run", "job.toml")):
        self.folder, self.arguments = Path(folder), arguments
        self.port = free_port()
        self.process = None
        if job:
            self.configure(job)

    def configure(self, job):
        (self.folder / "job.toml").write_text(toml({"server": {"listen": self.port}, **job}))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()

    def start(self, **keywords):
        with open(self.folder / "daemon.stderr", "ab") as log:
            keywords = {"stdin": subprocess.DEVNULL, **keywords}
            self.process = subprocess.Popen([*COMMAND, *self.arguments], cwd=self.folder, stderr=log, **keywords)
        return self

    def ready(self):
        def answers():
            assert self.process.poll() is None, self.log
            return self.request("GET", "/readyz")[0] == 200

        eventually(answers, "readiness")
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.communicate()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.wait() == 0, self.log

    def wait(self):
        code = self.process.wait(PATIENCE)
        assert code != 70 and "Traceback" not in self.log, self.log
        return code

    @property
    def log(self):
        return (self.folder / "daemon.stderr").read_text()

    def request(self, method, path, body=None, headers=None):
        """The status and the body, or (None, None) if the daemon is not there."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read()
        except (OSError, http.client.HTTPException):
            return None, None
        finally:
            connection.close()

    def post(self, name, body, key=None):
        body = body if isinstance(body, str | bytes) else lines(body)
        return self.request("POST", f"/inputs/{name}", body, key and {"Idempotency-Key": key})[0]

    def status(self):
        code, body = self.request("GET", "/status")
        assert code == 200, self.log
        return json.loads(body)

    def checkpointed(self):
        """Wait for a checkpoint that has all that was written by now. Something must have moved since the last."""

        def quiet():
            first = self.status()["checkpoint"]
            return first["count"] > 1 and first["age_seconds"] > 0.5

        eventually(quiet, "a quiet checkpoint")

    def until(self, count, name="out.jsonl"):
        """The output, once it has `count` records."""

        def enough():
            assert self.process.poll() is None, self.log
            return len(records_of(self.folder / name)) >= count

        eventually(enough, f"{count} records in {name}")
        return records_of(self.folder / name)
