"""`--for INPUT`: giving each input its own options."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache, reduce
from itertools import chain
from pathlib import PurePath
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
    from streammerge.connectors.connector import input_spec

    shared = given.options(InputOptions)
    sections = [(section.options(ForInput).inputs[0], section) for section in given.sections]
    files = [_files_of(argument) if sections else [] for argument in given.arguments]
    for target, section in sections:
        if not any(_means(target, path) for paths in (given.arguments, *files) for path in paths):
            inputs = map(public, given.arguments)
            raise UsageError(
                f"{FOR}: {shown(public(target), 400)} is not one of the inputs.",
                suggest(public(target), inputs, "inputs"),
            )
        if len(section.flags) == 1:
            raise UsageError(
                f"no input option follows {FOR} {shown(public(target), 400)}.",
                "Put that input's options after it. Those before it are for every input.",
            )
    layers = [(target, section.values(InputOptions)) for target, section in sections]
    targets = [target for target, _ in sections]
    own = [InputOptions(**changes) for _, changes in layers]

    @cache  # files are read alike if they have the very same options
    def overlaid(places: tuple[int, ...]) -> InputOptions:
        options = reduce(lambda options, at: options.overlaid(own[at], layers[at][1]), places, shared)
        where, drop = (tuple(chain(*(getattr(own[at], name) for at in places))) for name in ("where", "drop"))
        return replace(options, where=where or options.where, drop=drop or options.drop) if places[1:] else options

    def sections_of(place: int, *paths: str) -> tuple[int, ...]:
        meant = (at for at, target in enumerate(targets) if any(_means(target, path) for path in paths))
        return tuple(at for at in meant if not _is_for_a_twin(at, targets, place, given.arguments))

    specs = []
    for place, (argument, paths, where) in enumerate(zip(given.arguments, files, keys, strict=True)):
        options = overlaid(sections_of(place, argument))
        of_files = {
            path: overlaid(sections_of(place, argument, path))
            for path in paths
            if any(_means(t, path) for t, _ in layers)
        }
        if any(each.follow != options.follow for each in of_files.values()):
            raise UsageError("one file of a glob cannot be followed alone.", "Give it as an input of its own.")
        own_query = [sections[at][1].options(Query).query for at in sections_of(place, argument)]
        turns = [at for at, each in enumerate(given.arguments) if _means(each, argument) and _means(argument, each)]
        shared_sections = set.intersection(*(set(sections_of(at, argument)) for at in turns))
        if turns[1:] and sum(own[at].selects for at in shared_sections) > 1:
            raise UsageError(
                f"{shown(public(argument), 400)} is given twice, and it is not clear which {FOR} is for which.",
                f"Give one {FOR} for each, in their order and spelt as they are.",
            )
        in_turn = list(filter(None, own_query))
        if len(in_turn) == len(turns):  # a database that is given twice has one each time
            own_query = [in_turn[turns.index(place)]]
        query = next(filter(None, [*reversed(own_query), given.options(Query).query]), None)
        if table := table_keys({**where, "format": options.format, "query": query}, "input"):
            # Options that are given for every input apply to a table as far as they can.
            spec = input_spec(
                table | {"format": None, "query": query if any(own_query) or not table["table"] else None}
            )
            options = replace(options, format=None, names=(), follow=False)
        else:
            spec = input_spec({**where, "format": options.format})
        specs.append(replace(spec, options=options, of_files=of_files))
    queries = {each.options(Query).query for each in (given, *given.sections)} - {None}
    if queries - {getattr(spec.settings, "query", None) for spec in specs}:
        raise UsageError("--query needs an input that is a database, and names no table.", "Give one such as shop.db.")
    return specs


def _is_for_a_twin(section: int, targets: Sequence[str], place: int, arguments: Sequence[str]) -> bool:
    """An input may be given twice. A section is then for the one that is spelt so, or for the one whose turn it is."""
    target, argument = targets[section], arguments[place]
    if target not in arguments:
        return False
    if target != argument:
        return _means(argument, target) and _means(target, argument)
    is_in_turn = targets.count(target) == arguments.count(target)
    return is_in_turn and targets[:section].count(target) != arguments[:place].count(target)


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
    return (
        not os.path.lexists(target) and fnmatchcase(input, target) and ("**" in target or PurePath(input).match(target))
    )
