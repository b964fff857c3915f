"""Print docs/reference/options.md, from the descriptors of the commands and the connectors."""

from streammerge.cli.flags import FOR
from streammerge.cli.main import commands
from streammerge.connectors.connector import CONNECTORS
from streammerge.connectors.http.settings import ServerOptions
from streammerge.options.declare import Option, declared, flag_of

_SHARED = ("Selection", "Input", "Output", "Table", "Run")
_ONLY_FLAGS = (FOR, "--output", "--quiet", "--schema")
_HEAD = """# Options

This page is made from the program's own declarations. A flag is for the command line. Its key is for a job file, and is
also the library's keyword, except for `exit_code`. The other pages of the reference have the rules behind them."""


def _cell(text: str) -> str:
    return text.replace("|", "\\|")


def _table(title: str, options: dict[str, Option], *, has_flags: bool = True) -> str:
    lines = [f"## {title}", "", "| Flag | Key | Value | Meaning |", "|---|---|---|---|"]
    for name, each in options.items():
        flag = flag_of(name, each)
        flags = ", ".join(f"`{own}`" for own in (each.short, flag) if own)
        cells = (
            flags,
            "" if flag in _ONLY_FLAGS else f"`{name}`",
            each.value.metavar and f"`{each.value.metavar}`",
            each.help,
        )
        lines.append(f"| {' | '.join(map(_cell, cells if has_flags else cells[1:]))} |")
    if not has_flags:
        lines[2:4] = "| Key | Value | Meaning |", "|---|---|---|"
    return "\n".join(lines)


def main() -> None:
    every, parts = commands(), [_HEAD]
    shared: dict[str, dict[str, Option]] = {heading: {} for heading in _SHARED}
    seen = set()
    for heading, cls in every[0].groups:
        for name, each in declared(cls).items() if heading in shared else ():
            if (flag := flag_of(name, each)) and flag not in seen:
                seen.add(flag)
                shared[heading][name] = each
    for command in every:
        own = {
            name: each
            for heading, cls in command.groups
            if heading not in shared
            for name, each in declared(cls).items()
        }
        own = {name: each for name, each in own.items() if each not in shared["Selection"].values() and each.flag != ""}
        parts += [_table(command.name, own)] if own else []
    parts += [_table(f"{heading} options", options) for heading, options in shared.items()]
    for name in CONNECTORS.own:
        for side in ("input", "output"):
            if (settings := getattr(CONNECTORS[name], side)) and declared(settings):
                parts.append(_table(f"The {name} {side}", declared(settings), has_flags=False))
    print(*parts, _table("The server", declared(ServerOptions), has_flags=False), sep="\n\n")


main()
