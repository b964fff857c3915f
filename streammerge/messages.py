"""Messages that hold the options they mention as objects, so that each face can spell them in its own way.

    say("Give its type, as in {--type:{}=text}, or raise {--memory}.", name, about=input)

In a template, `{}` takes the next argument, `{--flag}` mentions an option, and `{--flag:a|b}` one with its value and
alternatives to that. Arguments are never searched for options, so users' text stays as it is.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from string import Formatter
from typing import Any, NamedTuple


class Mention(NamedTuple):
    flag: str
    values: tuple[str, ...] = ()  # any one of which it may be given
    input: str | None = None  # that it is for, if the message knows

    def __str__(self) -> str:
        if not self.values:
            return self.flag
        joint = "=" if self.flag.startswith("--") and re.match("-.", self.values[0]) else " "
        return self.flag + joint + either(map(for_shell, self.values))


def for_shell(text: str) -> str:
    """One word of a command. What a terminal would act on, or not show, is escaped."""
    if text.isprintable():
        return shlex.quote(text)
    escaped = os.fsencode(text).decode("latin-1").encode("unicode_escape").decode()
    return "$'" + escaped.replace("'", "\\'") + "'"


class Message(str):
    """As text it is spelt for the command line. `+` and `say` keep its mentions, and other ways to join text do not."""

    __slots__ = ("parts",)
    parts: tuple[str | Mention, ...]

    def __new__(cls, parts: Iterable[str | Mention]) -> "Message":
        flat = tuple(each for part in parts for each in (part.parts if isinstance(part, Message) else [part]) if each)
        message = super().__new__(cls, "".join(map(str, flat)))
        message.parts = flat
        return message

    def __add__(self, other: str) -> "Message":
        return Message([self, other])

    def __radd__(self, other: str) -> "Message":
        return Message([other, self])

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, (self.parts,)


def say(template: str, *arguments: object, about: str | None = None) -> str:
    """The options that it mentions are for the input that it is `about`."""

    def parts(template: str) -> Iterator[str | Mention]:
        for text, name, spec, _ in Formatter().parse(template):
            yield text
            if name:
                values = ("".join(map(str, parts(value))) for value in spec.split("|")) if spec else ()
                yield Mention(name, tuple(values), about)
            elif name is not None:
                argument = next(remaining)
                yield argument if isinstance(argument, Message) else format(argument, spec or "")

    remaining = iter(arguments)
    return Message(parts(template))


def mention(name: str, *values: str, about: str | None = None) -> str:
    """An option whose flag is not known in advance. `name` may be an earlier mention of it."""
    return Message([Mention(str(name), values, about)])


def strung(separator: str, texts: Iterable[str]) -> str:
    return Message([each for text in texts for each in (separator, text)][1:])


def either(texts: Iterable[str]) -> str:
    *others, last = texts
    return strung(" or ", [strung(", ", others), last]) if others else last
