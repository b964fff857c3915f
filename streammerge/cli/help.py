"""Help, the version and shell completions. cyclopts is loaded only for these, as that takes a third of a small job."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, CycloptsError, Group, Parameter

from streammerge.cli.flags import Command
from streammerge.errors import UsageError
from streammerge.options.declare import Option

_HELP = """Merge, split, sort, diff, join, match and group record streams.

For example:
  streammerge merge -k time 'orders-*.csv' -o all.csv
  streammerge diff yesterday.csv today.csv -k id --only new,changed
  streammerge join orders.csv customers.jsonl -k customer --how left
  streammerge run job.toml

For a command's own examples and options: streammerge COMMAND --help"""


def answer(arguments: Sequence[str], commands: Sequence[Command]) -> None:
    """A command line that runs none of the `commands`."""

    def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
        """Print the script that completes commands, options and paths in a shell.

        For example, in ~/.bashrc:
          eval "$(streammerge completion bash)"
        """
        print(app.generate_completion(shell=shell))

    app = App(name="streammerge", help=_HELP, help_format="plaintext", version=_version)
    completing = "completion" in arguments[:1]
    for position, command in enumerate(commands):
        # Flags take time to make, so only the command that is asked about gets its own.
        _register(app, command, position, completing or command.name in arguments, completing)
    app.command(completion, sort_key=len(commands), version_flags=())
    try:
        function, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        asking = " ".join(["streammerge", *(error.command_chain or ()), "--help"])
        raise UsageError(str(error), f"See {asking}.") from None
    function(*bound.args, **bound.kwargs)


def _version() -> str:
    from importlib.metadata import version

    return version("streammerge")


def _register(app: App, command: Command, position: int, with_flags: bool, completing: bool) -> None:
    """Values are shown as text. Only to make a shell's completions do they get types."""

    def described(*arguments: Any, **flags: Any) -> None:
        raise UsageError(f"{command.name} must come first.", usage)

    headings = {heading: Group(heading, sort_key=index) for index, (heading, _) in enumerate(command.groups)}
    arguments = Annotated[Path, Parameter()] if completing else Annotated[str, Parameter(show=False)]
    parameters = [inspect.Parameter("arguments", inspect.Parameter.VAR_POSITIONAL, annotation=arguments)]
    parameters += [
        _flag(flag[2:].replace("-", "_") + "_", flag, option, headings[heading], completing)
        for heading, flag, option in (command.flags() if with_flags else ())
    ]
    described.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    described.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    usage = f"Usage: streammerge {command.name} {command.arguments}"
    app.command(described, name=command.name, help=command.help, usage=usage, sort_key=position, version_flags=())


def _flag(name: str, flag: str, option: Option, group: Group, completing: bool) -> inspect.Parameter:
    kind: Any = (
        bool if not option.value.metavar else list[str] if option.value.repeated or option.value.section else str
    )
    choices = option.value.schema.get("enum") or option.value.schema.get("examples")
    if completing and (choices or option.value.metavar in ("PATH", "DIR")):
        kind = Literal[tuple(choices)] if choices else Path
    parameter = Parameter(
        name=[flag, *filter(None, [option.short])],
        help=f"{option.help} [{', '.join(choices)}]" if choices else option.help,
        metavar=(flag[2:].upper() if choices else option.value.metavar) or None,
        group=group,
        negative=(),
        show_default=False,
        json_list=False,
    )
    annotation = Annotated[kind | None, parameter]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
