"""Wording errors and warnings for what the user is working in: the command line, a job file or the library.

Every message is written once. Whatever is raised or logged inside `with speaking(...)` has the options that it mentions
spelt from their declarations. Outside any such block, the user is taken to be a program.
"""

import json
import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Literal

from streammerge.errors import Error, UsageError, shown
from streammerge.messages import Mention, Message, either, for_shell
from streammerge.options import values
from streammerge.options.declare import Declaration, declarations_by_flag
from streammerge.structs import dataclass

Face = Literal["command", "job", "library"]


@dataclass(frozen=True)
class Wording:
    face: Face
    inputs: Callable[[], Collection[str]] = tuple  # the names of the run's inputs
    tables: Callable[[], Mapping[str, str]] = dict  # by the name of an input that is one of a set, that of its table

    def reword(self, error: Error) -> None:
        """An error may pass several runs on its way out. The outermost knows most, so each starts from the mentions."""
        if error.as_written and not self.inputs():
            return
        problem, remedy = error.as_written or (error.problem, error.remedy)
        error.word_as(self.spelt(problem), self.spelt(remedy, getattr(error, "input", None)))

    def spelt(self, text: str, about: str | None = None) -> str:
        """`about` is the input that its options are for, unless they say so themselves."""
        if not isinstance(text, Message):
            return text
        inputs, known, pieces = set(self.inputs()), declarations_by_flag(), list[str]()
        for group in _groups(text.parts):
            if isinstance(group, str) or not all(each.flag in known for each in group):
                pieces.append(group if isinstance(group, str) else " ".join(map(str, group)))
                continue
            input = group[0].input or about
            table = self.tables().get(input or "")
            input = input if input in inputs and len(inputs) > 1 else None
            declarations = [_meant(each, known[each.flag]) for each in group]
            place = declarations[0].place
            if place == "output" and any(each.place != place for each in known[group[0].flag]):
                place = ""  # a step may have it too
            if self.face == "command":
                section = ["--table", for_shell(table)] if table else ["--for", _for_shell(input)] if input else []
                words = section if place == "input" else []
                pieces.append(" ".join([*words, *map(str, group)]))
            else:
                pieces.append(" and ".join(map(partial(_as_keyword, self.face), group, declarations)))
                if table and place == "input":
                    pieces.append(f" in per_table, for {shown(table)}")
                elif group[-1].values or (input and place == "input"):
                    pieces.append(self._place(place, input))
        return "".join(pieces)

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
    if isinstance(record.args, tuple):
        record.args = tuple(current().spelt(each) if isinstance(each, Message) else each for each in record.args)
    return True


logging.getLogger("streammerge").addFilter(_reword_record)


def _groups(parts: Iterable[str | Mention]) -> list[str | list[Mention]]:
    """Options with only a space between them are to be given together."""
    groups: list[str | list[Mention]] = []
    for part in parts:
        if isinstance(part, Mention) and len(groups) > 1 and groups[-1] == " " and isinstance(groups[-2], list):
            groups[-2:] = [[*groups[-2], part]]
        else:
            groups.append([part] if isinstance(part, Mention) else part)
    return groups


def _meant(mention: Mention, candidates: Sequence[Declaration]) -> Declaration:
    """Of several options with one flag, the first that takes the value."""
    for each in candidates if mention.values else ():
        with suppress(UsageError, ValueError, TypeError):
            each.option.value.read(mention.values[0])
            return each
    return candidates[0]


def _for_shell(input: str) -> str:
    return for_shell(f"./{input}" if re.match("-.", input) else input)


def _as_keyword(face: Face, mention: Mention, declaration: Declaration) -> str:
    name, kind, equals = declaration.name, declaration.option.value, " = " if face == "job" else "="
    if kind is values.SWITCH:
        return f"{name}{equals}{'true' if face == 'job' else 'True'}"
    if not mention.values:
        return f"`{name}`"
    if face == "library" and declaration.functions:
        return either(declaration.functions.get(value, _string(value)) for value in mention.values)
    return name + equals + either(_literal(value, kind, face) for value in mention.values)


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
    return json.dumps(text, ensure_ascii=not text.isprintable())
