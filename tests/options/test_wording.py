"""How the options in a message are spelt for each face, and what is left alone."""

import ast
import logging
import pickle
import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streammerge as sm
import streammerge.cli.main  # which loads every declaration
from streammerge.errors import DataError, UsageError
from streammerge.messages import say
from streammerge.options.wording import Wording, speaking

assert streammerge.cli.main


def worded(face, error, inputs=("a.csv",)):
    Wording(face, lambda: inputs).reword(error)
    return error


@pytest.mark.parametrize(
    ("written", "command", "job", "library"),
    [
        (
            "Use {--type:id=text}.",
            None,
            'Use types = { id = "text" } on the input.',
            'Use types={"id": "text"} in sm.read().',
        ),
        (
            "Use {--type:net price=decimal(,)}, or not.",
            "Use --type 'net price=decimal(,)', or not.",
            'Use types = { "net price" = "decimal(,)" } on the input, or not.',
            'Use types={"net price": "decimal(,)"} in sm.read(), or not.',
        ),
        ("Add {--to:csv}.", None, 'Add format = "csv" on the output.', 'Add format="csv" in write().'),
        ("Add {--allow-empty}.", None, "Add allow_empty = true.", "Add allow_empty=True."),
        ("Use {--start:5}.", None, "Use start = 5.", "Use start=5."),
        (
            "Use {--duplicates:first|last}.",
            "Use --duplicates first or last.",
            'Use duplicates = "first" or "last".',
            'Use duplicates="first" or "last".',
        ),
        ("It needs {-s:sorted}.", None, 'It needs strategy = "sorted".', "It needs sm.merge_sorted."),
        ("({-k:last name:text})", "(-k 'last name:text')", '(key = "last name:text")', '(key="last name:text")'),
        ("{--key-a} and {--key-b} go together.", None, *["`key_a` and `key_b` go together."] * 2),
        ("Raise the limit (ulimit -n).", None, None, None),
        ("Sort it (streammerge sort -k id a.csv), or not.", None, None, None),
        ("There is no {--such-flag}.", None, None, None),
    ],
)
def test_spellings(written, command, job, library):
    for face, expected in {"command": command, "job": job, "library": library}.items():
        assert worded(face, UsageError("no.", say(written))).remedy == (expected or say(written))


@pytest.mark.parametrize(
    ("face", "expected"),
    [
        ("command", "Use --for 'my b.csv' --skip-rows 1 --names a,b, or --max-rejects 5."),
        ("job", 'Use skip_rows = 1 and names = "a,b" on the input my b.csv, or max_rejects = 5.'),
        ("library", 'Use skip_rows=1 and names="a,b" in sm.read("my b.csv"), or max_rejects=5.'),
    ],
)
def test_one_of_several_inputs_is_named(face, expected):
    template, inputs = "Use {--skip-rows:1} {--names:a,b}, or {--max-rejects:5}.", ["a.csv", "my b.csv"]
    remedy = say(template)
    assert worded(face, DataError("no.", remedy, input="my b.csv"), inputs).remedy == expected
    assert worded(face, UsageError("no.", say(template, about="my b.csv")), inputs).remedy == expected
    assert "b.csv" not in worded(face, UsageError("a.csv differs from my b.csv.", remedy), inputs).remedy


FLAG_LIKE = st.lists(
    st.sampled_from(["--type", "-k", "--sorted", "id=text", " ", " ", "'", '"', "(", ".", "\\", "{--type}"])
)


@given(FLAG_LIKE.map("".join), st.sampled_from(["command", "job", "library"]))
def test_a_users_value_is_never_rewritten(value, face):
    text = say("the file's cell {} is odd.", value)
    error = worded(face, UsageError(text, text))
    assert (error.problem, error.remedy) == (text, text)


def test_every_option_in_a_message_is_a_mention():
    """Help texts are for the command line alone, and so are its own messages."""
    exempt = {"say", "option", "Operation", "replace", "mention"}

    def texts(node):
        called = ast.unparse(node.func) if isinstance(node, ast.Call) else None
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        elif called not in exempt and not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            for child in ast.iter_child_nodes(node):
                yield from texts(child)

    paths = (path for path in Path(sm.__file__).parent.rglob("*.py") if path.parent.name != "cli")
    found = (text for path in paths for text in texts(ast.parse(path.read_text())))
    assert [text for text in found if re.search(r"[ (]--[a-z]|^--[a-z-]+[ :]", text)] == []


def test_an_error_from_a_worker_is_worded_anew():
    error = pickle.loads(pickle.dumps(worded("library", DataError("no.", say("Use {--from:csv}."), input="a.csv"))))
    assert worded("command", error, ["a.csv", "b.csv"]).remedy == "Use --for a.csv --from csv."


def test_warnings_are_worded_too(caplog):
    log = logging.getLogger("streammerge")
    with speaking(Wording("job", lambda: ["a.csv", "b.csv"])):
        log.warning("%s: 100%% odd; %s.", "b.csv", say("use {--type:{}=text}", "id", about="b.csv"))
    log.warning("%s", say("Use {--sorted}."))
    assert caplog.messages == ['b.csv: 100% odd; use types = { id = "text" } on the input b.csv.', "Use sorted=True."]


async def test_an_error_that_is_caught_inside_the_block_is_worded(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1\n")
    async with sm.read(tmp_path / "a.csv") as records:
        with pytest.raises(sm.DataError, match='rejects="FILE"'):
            await anext(records)


def test_a_short_flag_is_not_joined_to_its_value():
    assert say("{-k:{}} or {--rename:{}}", "-x", "-x=y") == "-k -x or --rename=-x=y"


@pytest.mark.parametrize("face", ["command", "job", "library"])
def test_a_name_cannot_act_on_the_terminal(face):
    assert worded(face, UsageError("", say("{--type:{}=text}", "a\x1b[2J\x9b\n"))).remedy.isprintable()


def test_an_escaped_value_means_the_same_to_a_shell():
    name = "it's\x1b[2J\n\\é"
    command = say("printf %s {--type:{}}", name)
    assert subprocess.run(["bash", "-c", command], capture_output=True, text=True).stdout == f"--type{name}"
