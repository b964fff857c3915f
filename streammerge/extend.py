"""The names with which another package adds a connector or a format. See docs/reference/extending.md."""

from streammerge.connectors.batch_reader import BatchReader
from streammerge.connectors.connector import Connector, InputSettings, OutputSettings
from streammerge.connectors.message_sink import MessageSink
from streammerge.connectors.messages import InputContext, MessageLog, Messages
from streammerge.connectors.sink import OutputContext, Sink
from streammerge.formats.encoder import ArrowEncoder, DictEncoder
from streammerge.formats.file_decoder import FileDecoder
from streammerge.formats.format import Format
from streammerge.formats.line_decoder import LineDecoder
from streammerge.options import values
from streammerge.options.declare import option
from streammerge.records.batch import Batch
from streammerge.records.schema.layout import Layout

__all__ = [
    "ArrowEncoder",
    "Batch",
    "BatchReader",
    "Connector",
    "DictEncoder",
    "FileDecoder",
    "Format",
    "InputContext",
    "InputSettings",
    "Layout",
    "LineDecoder",
    "MessageLog",
    "MessageSink",
    "Messages",
    "OutputContext",
    "OutputSettings",
    "Sink",
    "option",
    "values",
]
