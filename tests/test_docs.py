"""The examples in the README and the docs do what they show.

A `console` block is `$ command` lines, each followed by its exact stdout and stderr, in which a line `...`
matches any lines. A command goes on after a final backslash, or to the end of its here-document. A `python`
block is a program, which may use `await` outside a function; a `text` block right after it is its output.
All the examples of one page run in order in one shell, in a folder that has a copy of `examples/`. `$PORT` is
a free port.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.command import COMMAND
from tests.daemon.job_rig import free_port
from tests.daemon.network_rig import program

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$(?:\s*^```text\n(.*?)^```$)?", re.MULTILINE | re.DOTALL)
PROMPT = re.compile(r"^\$ (.*<<-? ?['\"]?(\w+).*\n(?:.*\n)*?\2\n|(?:.*\\\n)*.*\n)((?:(?!\$ ).*\n)*)", re.MULTILINE)
RUN_PYTHON = """
import ast, asyncio, sys
result = eval(compile(sys.argv.pop(), "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), {"__name__": "__main__"})
result and asyncio.run(result)
"""
END_OF_STEP = r"""(status=$?; printf '\0%s\0' $status; exit $status)"""


class Step(NamedTuple):
    command: str
    output: str
    must_succeed: bool


def steps_of(page):
    for kind, body, output in (match.groups() for match in BLOCK.finditer(page)):
        if kind == "python":
            yield Step(shlex.join([sys.executable, "-W", "error", "-c", RUN_PYTHON, body]), output or "...\n", True)
        elif kind == "console":
            assert body.startswith("$ "), body
            yield from (Step(command, shown, False) for command, _, shown in PROMPT.findall(body))


def run(steps, folder):
    """Each step's output and exit status."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    for launcher in (folder / "scripts/run", folder / ".bin/streammerge"):
        launcher.parent.mkdir()
        launcher.write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
        launcher.chmod(0o755)
    path = os.pathsep.join([str(folder / ".bin"), os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT), "COLUMNS": "100"}
    environment |= {"PORT": str(free_port()), "no_proxy": "localhost"}
    script = "".join(f"{step.command}\n{END_OF_STEP}\n" for step in steps)
    with (transcript := folder / ".transcript").open("a") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        with subprocess.Popen(["bash", "-c", script], cwd=folder, env=environment, process_group=0, **streams) as shell:
            try:
                shell.wait()
            finally:
                with suppress(ProcessLookupError):  # whatever the page left in the background
                    os.killpg(shell.pid, signal.SIGKILL)
    pieces = transcript.read_text().split("\0")
    assert len(pieces) == 2 * len(steps) + 1, f"the shell stopped early: {pieces[-1]}"
    return list(zip(pieces[:-1:2], map(int, pieces[1::2]), strict=True))


def matches(expected, actual):
    lines = (r"(?:.*\n)*" if line == "..." else re.escape(line) + r" *\n" for line in expected.splitlines())
    return re.fullmatch("".join(lines), actual if actual.endswith("\n") or not actual else actual + "\n")


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(steps_of(page.read_text()))],
    ids=lambda page: f"{page.parent.name}/{page.name}",
)
def test_examples(page, tmp_path):
    steps = list(steps_of(page.read_text()))
    for name in {name for step in steps for name in re.findall(r"\b(curl|jq) ", step.command)}:
        program(name)
    for step, (output, status) in zip(steps, run(steps, tmp_path), strict=True):
        assert not (step.must_succeed and status), output
        assert matches(step.output, output), f"$ {step.command}gave\n{output}but the page shows\n{step.output}"


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text()))
        return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}

    broken = []
    for page in [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", page.read_text())):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_list_of_options_is_that_of_the_descriptors():
    listed = subprocess.run([sys.executable, ROOT / "scripts/options.py"], capture_output=True, text=True, check=True)
    assert (ROOT / "docs/reference/options.md").read_text() == listed.stdout, "see CONTRIBUTING.md"


def test_the_reading_of_a_page(tmp_path):
    page = "```sh\nexit\n```\n```console\n$ cat <<'END'\n$ 1\nEND\n$ seq \\\n  3; false\n1\n...\n$ echo $?\n2\n```\n"
    steps = list(
        steps_of(page + "```python\nimport asyncio\nprint(await asyncio.sleep(0, 4))\n```\n\n```text\n4\n```\n")
    )
    results = run(steps, tmp_path)
    assert results == [("$ 1\n", 0), ("1\n2\n3\n", 1), ("1\n", 0), ("4\n", 0)]
    verdicts = [bool(matches(step.output, output)) for step, (output, _) in zip(steps, results, strict=True)]
    assert verdicts == [False, True, False, True]
