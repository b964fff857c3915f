"""Which sink writes a table."""

from streammerge.connectors.sink import OutputContext
from streammerge.connectors.sql.ending_sink import EndingSink
from streammerge.connectors.sql.live_sink import LiveSink
from streammerge.connectors.sql.settings import SqlOutput
from streammerge.connectors.sql.sink import SqlSink
from streammerge.errors import UsageError, shown
from streammerge.operations.diff import SYNC


def sink_for(settings: SqlOutput, context: OutputContext) -> SqlSink:
    is_live = context.resumes or (context.endless and not context.env.folder)
    if settings.write == "sync" and context.endless:
        problem = f"{shown(context.name, 400)} is synced at the end of the run, and an input never ends."
        raise UsageError(problem, SYNC.if_endless)
    return (LiveSink if is_live else EndingSink)(settings, context)
