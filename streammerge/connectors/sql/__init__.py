"""Tables and queries in SQLite, PostgreSQL, MySQL and MariaDB."""

from streammerge.connectors.connector import Connector
from streammerge.connectors.sql.settings import SqlInput, SqlOutput

SQL = Connector(
    "sql",
    input=SqlInput,
    reader="streammerge.connectors.sql.reader:SqlReader",
    output=SqlOutput,
    ahead="streammerge.connectors.sql.sync:fed_from",
    sink="streammerge.connectors.sql.sinks:sink_for",
)
