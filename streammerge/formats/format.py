"""The descriptor of a format."""

from __future__ import annotations

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import IO, TYPE_CHECKING, Any, Literal

from streammerge.errors import UsageError, shown
from streammerge.messages import say
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from streammerge.formats.parsed import Parsed
    from streammerge.records.origin import InputId

LOG_SLACK = 60  # seconds by which an entry of a log may be earlier than one before it


@dataclass(frozen=True)
class Format:
    """A format's name, its abilities, and the classes that read and write it.

    Offer one as an entry point of the same name in the group `streammerge.formats`. Give `decoder` and
    `encoder` as classes, or as "module:Class" to import them only when data is read or written. Leave one
    out if the format cannot be read, or cannot be written. The usual mistake is to give a `FileDecoder`
    without `binary=True`.
    """

    name: str  # in lower case, with hyphens between words
    extensions: tuple[str, ...] = ()  # each in lower case, with its dot
    decoder: type | str | None = None
    encoder: type | str | None = None
    binary: bool = False  # it has no lines, so a `FileDecoder` reads it and it cannot be followed
    columnar: bool = False  # its records come as Arrow batches
    seeks: bool = False  # its `FileDecoder` must be able to seek, so a pipe is first copied to a file
    header: bool = True  # every field must be known before the first record is written
    typed: bool = True  # it tells numbers from text, so a field's type must fit all its values
    appendable: bool = False  # a file is whole after any record, so it can be continued
    concatenable: bool = False  # files, less their headers, can be laid end to end
    media_type: str | None = None  # for the formats that a network can carry
    aliases: tuple[str, ...] = ()  # other names for `--from` and `--to`
    takes_names: bool = False  # `--names` can declare its fields
    marks: bool = False  # it shows or applies a diff's changes, and so is given the `changes` of its batches
    cells: bool = False  # it is a grid of typed cells, so rows have numbers, and an empty text is a null
    may_hold_json: bool = False  # a file with its extension is read as JSON Lines if it starts with a brace

    def load(self, role: Literal["decoder", "encoder"]) -> Any:
        """The class that has this role."""
        if (found := getattr(self, role)) is None:
            verb, flag = ("read", say("{--from}")) if role == "decoder" else ("written", say("{--to}"))
            raise UsageError(f"the format {shown(self.name)} cannot be {verb}.", say("Choose another with {}.", flag))
        return resolve_name(found) if isinstance(found, str) else found

    def read(self, source: IO[bytes], input: InputId, block: int, **more: Any) -> Iterator[Parsed]:
        """Read a binary format from a buffered file. The arguments are the fields of `FileDecoder`."""
        results: Iterator[Parsed] = self.load("decoder")(source, block, **more).parsed(input, self.name)
        return results


# Of an input or an output that has typed columns and no bytes, such as a table in a database.
ROWS = Format("rows", binary=True, marks=True)
