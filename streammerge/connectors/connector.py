"""The descriptor of a connector, and the inputs and outputs that a job or a program declares with one."""

import dataclasses
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import field, replace
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal

from streammerge.describing.input import Input, InputNode, ReadContext
from streammerge.errors import UsageError
from streammerge.formats.options import InputOptions, OutputOptions
from streammerge.messages import say
from streammerge.operations.columns.node import SelectNode
from streammerge.options import values
from streammerge.options.declare import Option, Options, declared, fixed_values, from_values, read_values
from streammerge.options.registry import Registry
from streammerge.options.tables import table_keys
from streammerge.plan.nodes import Port
from streammerge.runtime.environment import Environment
from streammerge.runtime.places import Places
from streammerge.structs import dataclass

Lazy = Callable[..., Any] | str  # the thing itself, or "module:name" to import it only when it is used


# A plug-in's subclass uses the standard library's decorator. A repr could show a secret.
@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Settings(Options):
    """The keys of one end of a connector. A subclass declares each with `option`.

    Mark as `fixed` those that say which data is meant, such as a topic: a job is then refused if they change under
    its state. The usual mistake is to mark an address or a login, which are then stored and cannot be renewed.
    """

    formats: ClassVar[Collection[str] | None] = ("jsonl", "csv", "tsv", "json")  # that it can carry; None for all

    @property
    def default_name(self) -> str | None:
        """Its name in messages and labels, if the user gives none. Failing this, the connector's is used."""
        return None

    def identity(self) -> dict[str, Any]:
        return fixed_values(self)

    def check(self) -> None:
        """Raise for whatever can be seen to be wrong without connecting. Both `check` and `run` call this."""


@dataclass(frozen=True, kw_only=True, repr=False)
class InputSettings(Settings):
    place = "input"
    live: ClassVar[bool] = True  # its records come from a sender, so a job keeps state and sets bad ones aside
    journalled: ClassVar[bool] = False  # its payloads are whole lines or documents, of a size that has been checked
    served: ClassVar[bool] = False  # its records come through the job's server
    threaded: ClassVar[bool] = False  # its client has native threads that take memory for each message

    @property
    def ends(self) -> bool:
        """Whether it may come to an end, so that an operation which needs all its input can read it."""
        return False

    @property
    def occupies(self) -> object:
        """What no other input of the job may use, such as a port."""
        return None

    def fingerprint(self, spec: "InputSpec", places: Places) -> dict[str, Any]:
        """JSON values that change if data which the state counts on reading again has changed."""
        return {}

    def version(self, spec: "InputSpec", places: Places) -> object:
        """Something that changes when the data does; None if only reading it would tell."""
        return None


@dataclass(frozen=True, kw_only=True, repr=False)
class OutputSettings(Settings):
    place = "output"
    is_one_transaction: ClassVar[bool] = False  # a job whose inputs all end writes it whole or not at all

    def format(self, options: OutputOptions) -> str | None:
        """The format that it is written in, or None to take that of the first input."""
        return options.format or "jsonl"

    def path_in(self, folder: str) -> str | None:
        """The file that it writes, which no input may then read."""
        return None

    def can_continue(self, options: OutputOptions) -> bool:
        """Whether it can go on after a crash. If one output cannot, the job starts again and publishes at its end."""
        return True

    def can_start_over(self, folder: str) -> bool:
        """Whether it can take back all that it has written, by going back to its first checkpoint."""
        return False


@dataclass(frozen=True)
class Connector:
    """A kind of input, output, or both. Offer one as an entry point in the group `streammerge.connectors`.

    `source(settings, context)` is an async context manager that connects, and gives a list of `MessageLog`s.
    `reader(settings, context)` gives a `BatchReader`, in the place of a source that can resume.
    `sink(settings, context)` gives a `Sink`. Each context has the `name` and the `options` of its input or output.
    """

    name: str
    input: type[InputSettings] | None = None
    source: Lazy | None = None
    output: type[OutputSettings] | None = None
    sink: Lazy | None = None
    needs: str | None = None  # a module that the extra of this connector's name installs
    inputs: Lazy = "streammerge.connectors.message_source:open_logs"  # files are not messages, and have their own
    reader: Lazy | None = None
    ahead: Lazy | None = None  # puts nodes in front of an output: from its port and its spec, it gives new ones

    def load(self, role: Literal["source", "sink", "inputs", "reader", "ahead"]) -> Any:
        return resolve_name(found) if isinstance(found := getattr(self, role), str) else found


CONNECTORS = Registry[Connector](
    "streammerge.connectors",
    {
        "file": "streammerge.connectors.files:FILE",
        "stdio": "streammerge.connectors.stdio:STDIO",
        "http": "streammerge.connectors.http:HTTP",
        "tcp": "streammerge.connectors.sockets:TCP",
        "unix": "streammerge.connectors.sockets:UNIX",
        "sql": "streammerge.connectors.sql:SQL",
        "kafka": "streammerge.connectors.kafka:KAFKA",
        "nats": "streammerge.connectors.nats:NATS",
        "redis": "streammerge.connectors.redis:REDIS",
    },
)
Side = Literal["input", "output"]


@dataclass(frozen=True)
class InputSpec:
    """An input as it is declared. Nothing has been opened."""

    name: str
    connector: Connector
    settings: InputSettings
    options: InputOptions
    folder: str = ""  # that its path is relative to
    of_files: Mapping[str, InputOptions] = field(default_factory=dict)  # the files of a glob that have their own

    def options_of(self, file: str) -> InputOptions:
        return self.of_files.get(file, self.options)

    @property
    def is_live(self) -> bool:
        return self.options.follow or self.settings.live

    @property
    def without_markers(self) -> InputOptions:
        """For an input that has real nulls, in which NA is just text unless the user says otherwise."""
        options = self.options
        return replace(options, nulls=options.nulls or (), layers=options.layers or (options,))

    def unfollowed(self) -> "InputSpec":
        return replace(self, options=replace(self.options, follow=False))

    def port(self, kind: "Callable[..., DeclaredInput] | None" = None, *, rank: int = 0, resumes: bool = True) -> Port:
        """Its node, and after that its selection."""
        port = Port((kind or DeclaredInput)(spec=self, place=("inputs", self.name), rank=rank, resumes=resumes))
        selections = [self.options, *(each for each in self.of_files.values() if each.selects)]
        if not any(each.selects for each in selections):
            return port
        place = "selections", "inputs", self.name
        return Port(SelectNode(inputs=(port,), place=place, selections=selections, resumes=resumes))


@dataclass(frozen=True, eq=False, kw_only=True)
class DeclaredInput(InputNode):
    """The node of an input that has a connector."""

    spec: InputSpec

    async def open(self, context: ReadContext) -> list[Input]:
        connector = self.spec.connector
        open = (
            resolve_name("streammerge.connectors.batch_reader:open_reader")
            if connector.reader
            else connector.load("inputs")
        )
        inputs: list[Input] = await open(self.spec, context)
        return inputs

    def version(self, env: Environment) -> object:
        return self.spec.settings.version(self.spec, env.places)


@dataclass(frozen=True)
class OutputSpec:
    name: str
    connector: Connector
    settings: OutputSettings
    options: OutputOptions
    folder: str = ""
    input: str | None = None  # the name of the job's step or input that it gets; by default the last step

    @property
    def keeps_records(self) -> bool:
        """Whether it is a file or a table in which a reader can look them up afterwards."""
        is_table = self.settings.is_one_transaction and getattr(self.settings, "write", "") not in ("apply", "sync")
        return is_table or self.settings.path_in(self.folder) not in (None, "", "-", os.devnull)


def keys_of(connector: Connector, side: Side) -> dict[str, Option]:
    """Every key that an input or an output of this connector takes."""
    common = declared(InputOptions if side == "input" else OutputOptions)
    if (settings := getattr(connector, side)) is None:
        raise UsageError(f"the {connector.name} connector cannot be an {side}.", "Choose another connector.")
    shared = {key: each for key, each in common.items() if settings.formats is None or key not in _FOR_FILES}
    return _NAMING | shared | declared(settings)


_FOR_FILES = ("follow", "lost", "append")
_NAMING = {
    "name": Option(values.TEXT, "The name in messages, labels and metrics."),
    "connector": Option(CONNECTORS.choice(), "What kind it is. Default: file."),
}


def input_spec(given: Mapping[str, Any], folder: str = "") -> InputSpec:
    """From the keys of a job's input, or the keywords of `read`."""
    return InputSpec(*_read(given, "input", InputOptions, folder), folder)


def output_spec(given: Mapping[str, Any], folder: str = "") -> OutputSpec:
    return OutputSpec(*_read(given, "output", OutputOptions, folder), folder)


def _read(given: Mapping[str, Any], side: Side, common: type, folder: str) -> tuple[str, Connector, Any, Any]:
    given = table_keys(given, side, folder) or given
    connector = CONNECTORS[read_values(_NAMING, {"connector": given.get("connector")}).get("connector", "file")]
    if connector.needs and not find_spec(connector.needs):
        raise UsageError(
            f"the {connector.name} connector needs a client library that is not installed.",
            f"In streammerge's source folder, run: pip install '.[{connector.name}]'",
        )
    read = read_values(keys_of(connector, side), given, folder=folder)
    settings: Settings = from_values(getattr(connector, side), read)
    options: Any = from_values(common, {key: each for key, each in read.items() if key not in declared(settings)})
    if options.format and settings.formats is not None and options.format not in settings.formats:
        flag, formats = say("{--from}") if side == "input" else say("{--to}"), ", ".join(settings.formats)
        remedy = say("Set {} to one of {}.", flag, formats) if formats else say("Leave {} out.", flag)
        raise UsageError(f"this {connector.name} {side} cannot carry {options.format}.", remedy)
    settings.check()
    return read.get("name") or settings.default_name or connector.name, connector, settings, options
