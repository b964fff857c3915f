"""The entry point: the commands, and the exit code and message for whatever goes wrong."""

import os
import sys
from collections.abc import Sequence
from itertools import takewhile
from pkgutil import resolve_name
from typing import NoReturn

from streammerge.cli import process
from streammerge.cli.data_command import data_command
from streammerge.cli.flags import Command, parse
from streammerge.errors import Error, OutputClosed, ResourceError, system_error
from streammerge.messages import say
from streammerge.operations.operation import OPERATIONS
from streammerge.options.wording import Wording, speaking

_OTHERS = {"sync": "sync:COMMAND", "inspect": "inspect:COMMAND", "run": "jobs:RUN", "check": "jobs:CHECK"}
_INTERNAL_ERROR = 70


def _command(name: str) -> Command:
    command: Command = (
        resolve_name(f"streammerge.cli.{_OTHERS[name]}") if name in _OTHERS else data_command(OPERATIONS[name])
    )
    return command


def commands() -> list[Command]:
    return list(map(_command, [*OPERATIONS.own, *_OTHERS]))


def run(arguments: Sequence[str]) -> int:
    try:
        return _invoke(arguments)
    except (OutputClosed, BrokenPipeError):
        return OutputClosed.exit_code
    except Error as error:
        return _report(error)
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        return _report(system_error(f"use {error.filename}" if error.filename else "go on", error))
    except Exception as error:
        if os.environ.get("STREAMMERGE_DEBUG"):
            raise
        _report(
            Error(
                f"{type(error).__name__}: {error}", "This is a fault in streammerge. STREAMMERGE_DEBUG=1 shows where."
            )
        )
        return _INTERNAL_ERROR


def _invoke(arguments: Sequence[str]) -> int:
    names, options = [*OPERATIONS.own, *_OTHERS], takewhile("--".__ne__, arguments)
    if not (arguments and arguments[0] in names) or {"-h", "--help"}.intersection(options):
        from streammerge.cli.help import answer

        answer(arguments, commands())
        return 0
    command = _command(arguments[0])
    with speaking(Wording(command.face)):
        try:
            return command.action(parse(command, arguments[1:]))
        except MemoryError:
            raise ResourceError("out of memory.", say("Lower {--memory}, or give the process more.")) from None


def _report(error: Error) -> int:
    print(f"error: {error}", file=sys.stderr)
    return error.exit_code


def main() -> NoReturn:
    process.tune()
    leave = process.prepare_to_leave()
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115  # it was closed, as by 2>&-
    leave(run(sys.argv[1:]))
