"""The group operation."""

from streammerge.messages import say
from streammerge.operations.group.options import GroupOptions
from streammerge.operations.operation import Operation

GROUP = Operation(
    "group",
    GroupOptions,
    "streammerge.operations.group.wiring:Group",
    "INPUT... [-k KEY] [-c NAME=EXPRESSION]...",
    """Give one record for each key, with counts, sums and other aggregates.

For example:
  streammerge group sales.csv -k shop -c 'n=count()' -c 'total=sum(qty * price)'
  streammerge group customers.csv -k id --time updated -c 'last(*)'
  streammerge group events.jsonl --follow --time time --every 1m -k level

The aggregates are count, countDistinct, sum, avg, min, max, first and last.
--where keeps groups, and after --for it keeps records. Past --memory, the groups spill to --temp-dir.""",
    needs_every_record=True,
    if_endless=say("To group it by period, add {--time:FIELD} and {--every:1m}."),
)
