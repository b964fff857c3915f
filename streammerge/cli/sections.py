"""`--for INPUT`: giving each input its own options."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from streammerge.cli.flags import FOR, Given
from streammerge.errors import UsageError, shown, suggest
from streammerge.formats.options import InputOptions
from streammerge.options import values
from streammerge.options.declare import option
from streammerge.options.tables import split_table, table_keys
from streammerge.options.urls import is_url, plain_path, public
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from streammerge.connectors.connector import InputSpec


@dataclass(frozen=True)
class ForInput:
    inputs: tuple[str, ...] = option(
        (),
        replace(values.PATHS, metavar="INPUT"),
        "The input options after this are for this input or glob alone, up to the next --for.",
        flag=FOR,
    )


@dataclass(frozen=True)
class Query:
    query: str | None = option(None, replace(values.TEXT, metavar="SQL"), "Read this query from a database.")


def input_specs(given: Given, keys: Sequence[Mapping[str, Any]]) -> list["InputSpec"]:
    """The inputs of a command, each with its options. `keys` say where each argument is read from."""
    sections = _Sections(given)
    specs = [sections.spec(place, where) for place, where in enumerate(keys)]
    queries = {each.options(Query).query for each in (given, *given.sections)} - {None}
    if queries - {getattr(spec.settings, "query", None) for spec in specs}:
        raise UsageError("--query needs an input that is a database, and names no table.", "Give one such as shop.db.")
    return specs


class _Sections:
    """Each `--for` is a section. Sections and inputs are known by their places in the command."""

    def __init__(self, given: Given) -> None:
        self._given, self._arguments = given, given.arguments
        self._by_sections: dict[tuple[int, ...], InputOptions] = {(): given.options(InputOptions)}
        self._targets = [section.options(ForInput).inputs[0] for section in given.sections]
        self._files = [_files_of(argument) if given.sections else [] for argument in given.arguments]
        for target, section in zip(self._targets, given.sections, strict=True):
            self._check(target, section)
        self._of_whole = list(map(self._covering, self._arguments, self._files))
        self._places = defaultdict[str, list[int]](list)  # at which each input is given. Those of one are twins
        for place, argument in enumerate(given.arguments):
            self._places[_identity(argument)].append(place)
        self._own = [section.options(InputOptions) for section in given.sections]

    def _check(self, target: str, section: Given) -> None:
        if not any(_means(target, path) for paths in (self._arguments, *self._files) for path in paths):
            raise UsageError(
                f"{FOR}: {shown(public(target), 400)} is not one of the inputs.",
                suggest(public(target), map(public, self._arguments), "inputs"),
            )
        if len(section.flags) == 1:
            raise UsageError(
                f"no input option follows {FOR} {shown(public(target), 400)}.",
                "Put that input's options after it. Those before it are for every input.",
            )

    def spec(self, place: int, where: Mapping[str, Any]) -> "InputSpec":
        from streammerge.connectors.connector import input_spec

        options = self._options(self._for(place))
        named = (path for path in self._files[place] if any(_means(target, path) for target in self._targets))
        of_files = {path: self._options(self._for(place, path)) for path in named}
        if any(each.follow != options.follow for each in of_files.values()):
            raise UsageError("one file of a glob cannot be followed alone.", "Give it as an input of its own.")
        self._refuse_doubt(place)
        own_query = self._query(place)
        query = own_query or self._given.options(Query).query
        if table := table_keys({**where, "format": options.format, "query": query}, "input"):
            # Options that are given for every input apply to a table as far as they can.
            spec = input_spec(table | {"format": None, "query": own_query if table["table"] else query})
            options = replace(options, format=None, names=(), follow=False, layers=options.layers or (options,))
        else:
            spec = input_spec({**where, "format": options.format})
        return replace(spec, options=options, of_files=of_files)

    def _for(self, place: int, *files: str) -> tuple[int, ...]:
        """The sections that are about an input, or about these files of it."""
        of_files = (at for at, target in enumerate(self._targets) if any(_means(target, path) for path in files))
        return tuple(at for at in sorted({*self._of_whole[place], *of_files}) if not self._is_for_a_twin(at, place))

    def _covering(self, argument: str, files: Sequence[str]) -> list[int]:
        """That one glob matches the text of another does not say that it matches all of its files."""

        def covers(target: str) -> bool:
            is_named = target in (argument, public(argument))
            return is_named or (_means(target, argument) and all(_means(target, path) for path in files))

        return [at for at, target in enumerate(self._targets) if covers(target)]

    def _options(self, sections: tuple[int, ...]) -> InputOptions:
        """They are kept, since files are read alike if they have the very same options."""
        if sections not in self._by_sections:
            *earlier, last = sections
            before, own = self._options(tuple(earlier)), self._own[last]
            options = before.overlaid(own, self._given.sections[last].values(InputOptions))
            where = tuple(each for at in sections for each in self._own[at].where) or before.where
            self._by_sections[sections] = replace(options, where=where, drop=before.drop + own.drop)
        return self._by_sections[sections]

    def _is_for_a_twin(self, section: int, place: int) -> bool:
        """A section is for the twin that is spelt so, or for the one whose turn it is."""
        targets, arguments = self._targets, self._arguments
        if (target := targets[section]) not in arguments:
            return False
        if target != arguments[place]:
            return _identity(target) == _identity(arguments[place])
        is_in_turn = targets.count(target) == arguments.count(target)
        return is_in_turn and targets[:section].count(target) != arguments[:place].count(target)

    def _refuse_doubt(self, place: int) -> None:
        twins = self._places[_identity(self._arguments[place])]
        for_all = set.intersection(*(set(self._for(at)) for at in twins))
        if twins[1:] and sum(self._own[at].selects for at in for_all) > 1:
            argument = shown(public(self._arguments[place]), 400)
            raise UsageError(
                f"{argument} is given twice, and it is not clear which {FOR} is for which.",
                f"Give one {FOR} for each, in their order and spelt as they are.",
            )

    def _query(self, place: int) -> str | None:
        """The last one, but a database that is given as often as it has queries has one each time."""
        queries = [query for at in self._for(place) if (query := self._given.sections[at].options(Query).query)]
        twins = self._places[_identity(self._arguments[place])]
        return queries[twins.index(place) if len(queries) == len(twins) else -1] if queries else None


def _identity(input: str) -> str:
    return input if is_url(input) else os.path.abspath(plain_path(input))


def _files_of(argument: str) -> list[str]:
    """The names of the files that an input stands for, if it is a glob."""
    from streammerge.connectors.files.file_bytes import is_glob, matches

    if split_table(argument) or not is_glob(path := plain_path(argument)):
        return []
    if not is_url(path):
        return matches(path)
    from streammerge.connectors.object_store.source import objects_at

    return [file.name for file in objects_at(path)]


def _means(target: str, input: str) -> bool:
    """Whether `--for target` is about this input: by its name in messages, by its path, or as a glob."""
    if target in (input, public(input), "stdin" if input == "-" else None):
        return True
    if is_url(target) or is_url(input):
        return fnmatchcase(public(input), public(target))
    target, input = plain_path(target), plain_path(input)
    if os.path.abspath(target) == os.path.abspath(input):
        return True
    target, input = os.path.normpath(target), os.path.normpath(input)
    if os.path.lexists(target):
        return False
    if os.sep not in target:  # so *.csv is for such files in any folder
        return fnmatchcase(input, target) and fnmatchcase(os.path.basename(input), target)
    return _fits(input.split(os.sep), target.split(os.sep))


def _fits(names: Sequence[str], patterns: Sequence[str]) -> bool:
    if not patterns:
        return not names
    if patterns[0].startswith("**"):
        rest = patterns[1:] if patterns[0] == "**" else [patterns[0][1:], *patterns[1:]]
        return any(_fits(names[start:], rest) for start in range(len(names) + 1))
    return bool(names) and fnmatchcase(names[0], patterns[0]) and _fits(names[1:], patterns[1:])
