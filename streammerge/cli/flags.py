"""A command's flags, which are made from option dataclasses, and reading a command line by them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeVar

from streammerge.errors import UsageError, shown, suggest
from streammerge.options.declare import Option, declared, flag_of, read_values
from streammerge.options.table_writing import TableWriting
from streammerge.structs import dataclass

FOR = "--for"
_OF_WRITING = {flag_of(name, option) for name, option in declared(TableWriting).items()}
T = TypeVar("T")


@dataclass(frozen=True)
class Given:
    """What the user typed."""

    arguments: Sequence[str]
    flags: Mapping[str, Any]  # by their long forms
    sections: Sequence["Given"] = ()  # each `--for`, with the options that follow it

    def values(self, cls: type) -> dict[str, Any]:
        """Those of a class's options that were given."""
        options = declared(cls)
        return read_values(
            options, {name: self.flags.get(flag_of(name, each)) for name, each in options.items()}, flag_of
        )

    def options(self, cls: type[T]) -> T:
        return cls(**self.values(cls))

    def without(self, cls: type) -> "Given":
        own = {flag_of(name, option) for name, option in declared(cls).items()}
        return replace(self, flags={flag: value for flag, value in self.flags.items() if flag not in own})


@dataclass(frozen=True)
class Command:
    name: str
    help: str
    arguments: str  # as the usage line shows them
    groups: Sequence[tuple[str, type]]  # option dataclasses, under headings
    action: Callable[[Given], int]
    per_input: Sequence[type] = ()  # the option dataclasses that may follow `--for`
    face: Literal["command", "job"] = "command"  # what its messages are worded for
    without: Sequence[type] = ()  # option dataclasses whose flags it does not take, though its groups have them

    def flags(self) -> Iterator[tuple[str, str, Option]]:
        """Each with the first heading that has it."""
        seen = {"", *(flag_of(name, option) for cls in self.without for name, option in declared(cls).items())}
        for heading, cls in self.groups:
            for name, option in declared(cls).items():
                if (flag := flag_of(name, option)) not in seen:
                    seen.add(flag)
                    yield heading, flag, option


def parse(command: Command, words: Sequence[str]) -> Given:
    """The options of a command may stand anywhere among its arguments."""
    known = {spelt: (flag, option) for _, flag, option in command.flags() for spelt in (flag, option.short) if spelt}
    places = _Places({flag_of(name, option) for cls in command.per_input for name, option in declared(cls).items()})
    arguments: list[str] = []
    rest, see_help = list(reversed(words)), f"See streammerge {command.name} --help."
    while rest and (word := rest.pop()) != "--":
        if not word.startswith("-") or word == "-":
            arguments.append(word)
            continue
        spelt, mark, attached = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:])
        if spelt not in known:
            raise UsageError(f"there is no option {shown(spelt)}.", _nearest(spelt, known) or see_help)
        flag, option = known[spelt]
        value: Any = attached if mark else attached.removeprefix("=")
        if not option.value.metavar:
            rest += [f"-{attached}"] if attached and not mark else []  # as in -qk id
            value = {"true": True, "false": False}.get(value.lower(), value) if mark else True
        elif not (mark or attached):
            if not rest or rest[-1] in known:
                raise UsageError(f"{spelt} needs a value.", f"Give {option.value.expected}.")
            value = rest.pop()
        places.add(flag, option, value)
    return Given([*arguments, *reversed(rest)], places.shared, [Given((), flags) for flags in places.of_inputs])


class _Places:
    """A flag belongs to the latest `--for`, or section such as a pass or a table, that takes it. Else it is shared."""

    def __init__(self, for_inputs: Collection[str]) -> None:
        self.shared: dict[str, Any] = {}  # by flag, like those of each input
        self.of_inputs: list[dict[str, Any]] = []
        self._titled = ""  # the flag of a section such as a table's, once one has begun
        self._for_inputs = (*for_inputs, FOR)
        self._current: dict[str, tuple[dict[str, Any], str]] = {}  # by flag: where it goes, and under which name

    def add(self, flag: str, option: Option, value: Any) -> None:
        if option.value.section:
            return self._begin_section(flag, option.value.section(), value if option.value.metavar else None)
        if self._titled and (flag == FOR or (flag in _OF_WRITING and flag not in self._current)):
            raise UsageError(f"{flag} is for all the tables.", f"Put it before the first {self._titled}.")
        if flag == FOR:
            self.of_inputs.append({})
            self._current |= {each: (self.of_inputs[-1], each) for each in self._for_inputs}
        place, name = self._current.get(flag, (self.shared, flag))
        if name in place and not option.value.repeated and place[name] != value:
            raise UsageError(f"{flag} is given twice.", "Give it once.")
        place[name] = [*place.get(name, ()), value] if option.value.repeated else value
        return None

    def _begin_section(self, flag: str, options: Mapping[str, Option], title: str | None) -> None:
        names, section = {flag_of(name, option): name for name, option in options.items()}, dict[str, Any]()
        if title is not None:
            self._titled, section = flag, self.shared.setdefault(flag, {}).setdefault(title, {})
        else:
            if flag not in self.shared:  # what came before is the first
                self.shared[flag] = [{name: self.shared.pop(own, None) for own, name in names.items()}]
            self.shared[flag].append(section)
        self._current |= {own: (section, name) for own, name in names.items()}


def _nearest(flag: str, known: Mapping[str, object]) -> str:
    remedy = suggest(flag, [each for each in known if each.startswith("--")])
    return remedy if remedy.startswith("Did you mean") else ""
