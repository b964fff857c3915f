"""The options that say how an input is read and how an output is written."""

from collections.abc import Iterable, Mapping
from dataclasses import field, replace
from typing import Any, Literal

from streammerge.errors import UsageError, shown
from streammerge.formats.names import FORMATS
from streammerge.messages import say
from streammerge.options import values
from streammerge.options.declare import option
from streammerge.options.selection import Selection
from streammerge.records.schema.types import Type
from streammerge.structs import dataclass


def formats_with(role: str, among: Iterable[str] = FORMATS) -> list[str]:
    """The names of the formats that have a "decoder", or an "encoder"."""
    return [name for name in among if getattr(FORMATS[name], role)]


def _format_choice(role: str) -> values.Value:
    """Help lists our formats. Installed ones are searched only for a name that is not among them."""

    def choice(among: Iterable[str]) -> values.Value:
        names = formats_with(role, among)
        return values.choice(*names, aliases={alias: name for name in names for alias in FORMATS[name].aliases})

    def read(value: object) -> object:
        try:
            return own.read(value)
        except UsageError:
            return choice(FORMATS).read(value)

    own = choice(FORMATS.own)
    return replace(own, read=read, schema={"type": "string", "examples": own.schema["enum"]})


_LONGEST_FOOTER = 10_000
Lost = Literal["error", "skip"]


def lost_option() -> Any:
    """For each kind of input that can drop records before they are read."""
    help = "When rotation or retention may have removed unread records: stop, or report it and go on."
    return option("error", values.choice("error", "skip"), help)


@dataclass(frozen=True, eq=False)
class InputOptions(Selection):
    place = "input"

    format: str | None = option(
        None,
        _format_choice("decoder"),
        "The format. Default: by extension, else a log or JSON if the data starts like one, else CSV.",
        flag="--from",
        fixed=True,
    )
    delimiter: str | None = option(None, values.DELIMITER, "The CSV separator. Default: as in the header.", fixed=True)
    quote: str | None = option(
        None, values.QUOTE, """'"' if cells may be quoted, or none. Default: detected in TSV, and '"' in CSV."""
    )
    encoding: str = option("utf-8", values.ENCODING, "The text encoding. Default: UTF-8.")
    skip_rows: int = option(0, values.integer(0), "Skip this many physical lines before the header.")
    skip_footer: int = option(0, values.integer(0), "Leave out this many last lines or rows that are not blank.")
    ragged: bool = option(False, values.SWITCH, "Fill a short row with nulls, and drop extra cells that are empty.")
    names: tuple[str, ...] = option((), values.NAMES, "The field names, for data with no header line.")
    explode: tuple[str, ...] = option((), values.NAMES, "Give a record for each element of this list.", fixed=True)
    rename: Mapping[str, str] = option({}, values.RENAMES, "Rename a field.")
    types: Mapping[str, Type] = option({}, values.TYPES, "Declare a field's type.", flag="--type")
    nulls: tuple[str, ...] | None = option(
        None, values.MARKERS, "This text is null in every field, in place of NA and its like. Repeat it.", flag="--null"
    )
    timezone: str = option("UTC", values.ZONE, "The zone of times that carry none. Default: UTC.")
    time_format: str | None = option(None, values.TEXT, "The strptime format of a log's timestamps.")
    year: int | None = option(None, values.YEAR, "The year in which a log starts, if its timestamps have none.")
    follow: bool = option(False, values.SWITCH, "Keep reading files as they grow and rotate.", fixed=True)
    lost: Lost = lost_option()
    envelope: str | None = None  # the path to the array of records in a JSON document, as it follows a #
    layers: tuple["InputOptions", ...] = field(default=(), repr=False)  # as given for all inputs, and then for some

    def __post_init__(self) -> None:
        if self.skip_footer > _LONGEST_FOOTER:
            raise UsageError(
                say("{--skip-footer} leaves out up to {:,} lines.", _LONGEST_FOOTER), "Cut the file before it is read."
            )
        if repeated := [name for name in self.names if self.names.count(name) > 1]:
            raise UsageError(say("{--names} gives {} twice.", shown(repeated[0])), "Give each field its own name.")

    def overlaid(self, layer: "InputOptions", given: Iterable[str]) -> "InputOptions":
        """With the options that were `given` in `layer` in place of its own. Tables are added to."""
        changes = {name: getattr(layer, name) for name in given}
        tables = {name: getattr(self, name) | value for name, value in changes.items() if isinstance(value, dict)}
        return replace(self, **changes | tables, layers=(*(self.layers or [self]), layer))


@dataclass(frozen=True)
class OutputOptions(Selection):
    place = "output"

    format: str | None = option(
        None,
        _format_choice("encoder"),
        "The format. Default: by the output's extension, else the first input's.",
        flag="--to",
        fixed=True,
    )
    delimiter: str | None = option(
        None, values.DELIMITER, "The CSV separator to write.", flag="--output-delimiter", fixed=True
    )
    quote: str | None = option(
        None,
        values.QUOTE,
        """'"' to quote the cells that need it, or none. Default: for TSV, as the first input.""",
        flag="--output-quote",
        fixed=True,
    )
    append: bool = option(False, values.SWITCH, "With --follow, add to an output file that has data.")
