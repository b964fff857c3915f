"""The join command."""

from streammerge.cli.data_command import data_command
from streammerge.options.pairing import JoinOptions

COMMAND = data_command(
    "join",
    """Pair the records of two inputs by key.

For example:
  streammerge join orders.csv customers.csv -k customer --how left
  streammerge join a.csv b.csv --key-a id --key-b ref --validate m:1
  streammerge join a.csv b.csv -k id -c 'in_a.*' -c 'total=qty * in_b.price'
  tail -f events.jsonl | streammerge join - users.csv -k user --lookup

The inputs are sorted first, on disk past --memory. With --sorted, memory is
constant. With --lookup, B must fit in --memory.""",
    "A B (-k KEY | --key-a KEY --key-b KEY) [--how HOW] [-c COLUMN]...",
    JoinOptions,
)
