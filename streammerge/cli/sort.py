"""The sort command."""

from streammerge.cli.data_command import data_command
from streammerge.options.operations import SortOptions

COMMAND = data_command(
    "sort",
    """Put the records of one or more inputs in key order.

For example:
  streammerge sort orders.csv -k time -o sorted.csv
  streammerge sort 'part-*.jsonl' -k city,total:desc --duplicates last

The sort is stable. Past --memory it spills to --temp-dir.""",
    "INPUT... -k KEY",
    SortOptions,
)
