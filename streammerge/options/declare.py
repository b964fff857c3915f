"""Declaring an option as a dataclass field, and building the dataclass from what a user gave."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, field, fields
from typing import Any, ClassVar, Literal, TypeVar

from streammerge.errors import UsageError, shown, suggest
from streammerge.messages import mention, say
from streammerge.options.urls import public
from streammerge.options.values import Value
from streammerge.structs import dataclass

T = TypeVar("T")


@dataclass(frozen=True)
class Option:
    value: Value
    help: str
    flag: str | None = None  # where it is not the field's name; "" for an option with no flag
    short: str | None = None
    fixed: bool = False  # a job's state rests on it, so it cannot change under one state


class Options:
    """A dataclass of options that messages may mention by their flags."""

    place: ClassVar[Literal["input", "output", "run"]] = "run"  # where a job or a program gives them
    functions: ClassVar[Mapping[str, Mapping[str, str]]] = {}  # by option, the library's function for each value


@dataclass(frozen=True)
class Declaration:
    name: str
    option: Option
    place: str
    functions: Mapping[str, str]


def option(
    default: Any, value: Value, help: str, *, flag: str | None = None, short: str | None = None, fixed: bool = False
) -> Any:
    """A dataclass field from which the flag, the job key, the library's keyword and the schema all follow."""
    metadata = {"option": Option(value, help, flag, short, fixed)}
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


def declared(cls: Any) -> dict[str, Option]:
    members: tuple[Field[Any], ...] = fields(cls)
    return {member.name: member.metadata["option"] for member in members if "option" in member.metadata}


def flag_of(name: str, option: Option) -> str:
    return "--" + name.replace("_", "-") if option.flag is None else option.flag


def mentioned(name: str, option: Option) -> str:
    """For an option within another, which a message spells as the reader would give it."""
    return mention(flag_of(name, option))


def declarations_by_flag() -> dict[str, list[Declaration]]:
    """Of every class of `Options` that has been loaded. Several may have one flag, and the most general come first."""
    found: dict[str, list[Declaration]] = {}
    classes = Options.__subclasses__()
    for cls in classes:
        classes += cls.__subclasses__()
        for name, each in declared(cls).items():
            for flag in filter(None, (flag_of(name, each), each.short)):
                found.setdefault(flag, []).append(Declaration(name, each, cls.place, cls.functions.get(name, {})))
    return found


def read_values(
    options: Mapping[str, Option],
    given: Mapping[str, Any],
    spell: Callable[[str, Option], str] = lambda name, _: name,
    folder: str = "",
) -> dict[str, Any]:
    """Check and convert the given values. None means not given. Paths are relative to `folder`."""
    values = {}
    for name, raw in given.items():
        if name not in options:
            raise UsageError(f"there is no option {shown(name)}.", suggest(name, options, "options"))
        if raw is None:
            continue
        kind, label = options[name].value, spell(name, options[name])
        try:
            values[name] = kind.located(kind.read(raw), folder) if kind.located else kind.read(raw)
        except UsageError as error:
            raise UsageError(say("{}: {}", label, error.problem), error.remedy) from None
        except (ValueError, TypeError):
            spelt = (
                " ".join(map(shown, raw))
                if isinstance(raw, list)
                else shown(public(raw) if isinstance(raw, str) else raw)
            )
            raise UsageError(say("{} cannot be {}.", label, spelt), f"Give {kind.expected}.") from None
    return values


def build(cls: type[T], given: Mapping[str, Any], spell: Callable[[str, Option], str] = lambda name, _: name) -> T:
    return cls(**read_values(declared(cls), given, spell))


def fixed_values(options: Any) -> dict[str, Any]:
    """The options that a state rests on. Defaults are left out, so a release that adds an option changes nothing."""
    members = [member for member in fields(options) if member.metadata and member.metadata["option"].fixed]
    given = ((member, getattr(options, member.name)) for member in members)
    return {each.name: value for each, value in given if value != ({} if each.default is MISSING else each.default)}


def from_values(cls: type[T], given: Mapping[str, Any]) -> T:
    """Build a dataclass from those of these values, which have been read, that it declares."""
    return cls(**{name: value for name, value in given.items() if name in declared(cls)})
