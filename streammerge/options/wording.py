"""Wording errors and warnings for what the user is working in: the command line, a job file or the library.

Every message is written once, with flags. Whatever is raised or logged inside `with speaking(...)` has its flags
spelt anew from the options' declarations. Outside any such block, the user is taken to be a program.
"""

import json
import logging
import re
import shlex
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from streammerge.errors import Error, shown
from streammerge.options import values
from streammerge.options.mentions import Mention, mentions
from streammerge.structs import dataclass

Face = Literal["command", "job", "library"]
_FOR = re.compile(r"--for ((?:'[^']*'|\"'\"|[^ '])+) $")
AS_WORDED = {"worded": True}  # the `extra` of a log record whose text has been through `Wording` already


@dataclass(frozen=True)
class Wording:
    face: Face
    inputs: Callable[[], Collection[str]] = tuple  # the names of the run's inputs
    paths: Callable[[], Collection[str]] = tuple  # of the files that it uses
    owner: Callable[[str, str], str] = lambda _, input: input  # of a field that a record of this input has

    def reword(self, error: Error) -> None:
        """An error may pass several runs on its way out. The outermost knows most, so each starts from the flags."""
        if error.as_written and not self.inputs():
            return
        problem, remedy = error.as_written = error.as_written or (error.problem, error.remedy)
        input = self._one_of_several(getattr(error, "input", None), problem)
        error.problem = self._spelt(problem, None, [*self.inputs(), *self.paths()])
        error.remedy = self._spelt(remedy, input, ())

    def sentence(self, text: str) -> str:
        """A message that has its problem and its remedy in one, as a warning does."""
        if "-" not in text:
            return text
        return self._spelt(text, self._one_of_several(None, text), [*self.inputs(), *self.paths()])

    def _one_of_several(self, known: str | None, text: str) -> str | None:
        """The input that a message is about, if the run has others too."""
        if len(inputs := set(self.inputs())) < 2:
            return None
        named = [known] if known in inputs else [name for name in inputs if name in text and _names(text, name)]
        return named[0] if len(named) == 1 else None

    def _spelt(self, text: str, input: str | None, names: Collection[str]) -> str:
        found, pieces, at = list(mentions(text, [name for name in names if name in text])), list[str](), 0
        placed_at = None  # where the input was last named
        for mention, following in zip(found, [*found[1:], None], strict=False):
            gap, place = text[at : mention.start], mention.declaration.place
            if given := _FOR.search(gap):  # a message about two inputs says itself which an option is for
                gap, input = gap[: given.start()], shlex.split(given[1])[0]
            elif input and mention.declaration.name == "types" and mention.value:
                input = self.owner(mention.value.partition("=")[0], input)
            is_next = bool(pieces) and gap == " "
            if self.face == "command":
                is_new = placed_at is None or ". " in text[placed_at : mention.start] or (mention.value and not is_next)
                if input and place == "input" and is_new:
                    gap, placed_at = f"{gap}--for {_for_shell(input)} ", mention.start
                pieces += [gap, _as_flag(mention)]
            else:
                pieces += [" and " if is_next else gap, _as_keyword(mention, self.face)]
                shares = following and following.start == mention.stop + 1 and following.declaration.place == place
                if not shares and (mention.value is not None or (input and place == "input")):
                    pieces.append(self._place(place, input))
            at = mention.stop
        return "".join([*pieces, text[at:]])

    def _place(self, place: str, input: str | None) -> str:
        if place == "output":
            return " on the output" if self.face == "job" else " in write()"
        if place != "input":
            return ""
        if self.face == "job":
            return f" on the input {shown(input, 400)}" if input else " on the input"
        return f" in sm.read({_string(input)})" if input else " in sm.read()"


LIBRARY = Wording("library")
_current = ContextVar("wording", default=LIBRARY)
_attempts = ContextVar[tuple[set[str], set[str]] | None]("attempts", default=None)
_MOST_REMEMBERED = 1000  # warnings


def current() -> Wording:
    return _current.get()


@contextmanager
def speaking(wording: Wording) -> Iterator[None]:
    """Tasks that are started inside the block go on logging in this wording."""
    before = _current.get()
    _current.set(wording)
    try:
        yield
    except Error as error:
        wording.reword(error)
        raise
    finally:
        _current.set(before)  # not a reset, as a stream may be entered in one task and left in another


@contextmanager
def unrepeated_warnings() -> Iterator[Callable[[], None]]:
    """For a run that may start again. Gives what to call then, after which what has been logged is not logged again."""
    before, said, muted = _attempts.get(), set[str](), set[str]()
    _attempts.set((said, muted))
    try:
        yield lambda: muted.update(said)
    finally:
        _attempts.set(before)


def _reword_record(record: logging.LogRecord) -> bool:
    if attempts := _attempts.get():
        if (text := record.getMessage()) in attempts[1]:
            return False
        if len(attempts[0]) < _MOST_REMEMBERED:
            attempts[0].add(text)
    if not getattr(record, "worded", False):
        text = record.getMessage()
        if (worded := current().sentence(text)) != text:
            record.msg, record.args = worded, ()
    return True


logging.getLogger("streammerge").addFilter(_reword_record)


def _names(text: str, input: str) -> bool:
    """A name that could be an ordinary word counts only where it heads the message."""
    if input not in text:
        return False
    if input.isalnum():
        return text.startswith((f"{input}:", f"{input}, ", f"input {input} "))
    return re.search(rf"(?<![^\s('\"]){re.escape(input)}(?=[.,:;)'\"]*(?:\s|$))", text) is not None


def _as_flag(mention: Mention) -> str:
    if mention.value is None:
        return mention.flag
    joint = "=" if re.match("-.", mention.value) and mention.flag.startswith("--") else " "
    others = "".join(before + shlex.quote(value) for before, value in mention.alternatives)
    return f"{mention.flag}{joint}{shlex.quote(mention.value)}{others}"


def _for_shell(input: str) -> str:
    return shlex.quote(f"./{input}" if re.match("-.", input) else input)


def _as_keyword(mention: Mention, face: Face) -> str:
    name, option = mention.declaration.name, mention.declaration.option
    equals = " = " if face == "job" else "="
    if option.value is values.SWITCH:
        return f"{name}{equals}{'true' if face == 'job' else 'True'}"
    if mention.value is None:
        return f"`{name}`"
    choices = [("", mention.value), *mention.alternatives]
    if face == "library" and mention.declaration.functions:
        functions = mention.declaration.functions
        return "".join(before + functions.get(value, _string(value)) for before, value in choices)
    return name + equals + "".join(before + _literal(value, option.value, face) for before, value in choices)


def _literal(text: str, kind: values.Value, face: Face) -> str:
    """A flag's value as TOML or as Python."""
    if kind.is_table:
        key, _, value = text.partition("=")
        if face == "library":
            return f"{{{_string(key)}: {_string(value)}}}"
        return f"{{ {key if re.fullmatch('[A-Za-z0-9_-]+', key) else _string(key)} = {_string(value)} }}"
    types = kind.schema.get("type", "string")
    if types == "integer" or ("number" in types and re.fullmatch("0|[1-9][0-9]*", text)):
        return text
    return _string(text) if "string" in types else f"[{_string(text)}]"


def _string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
