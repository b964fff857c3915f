"""An input that reads the tracks of a followed file as they grow, oldest first."""

import asyncio
import logging
from dataclasses import asdict
from functools import partial

from streammerge.connectors.follow.contents import Unreadable
from streammerge.connectors.follow.first_line import first_line
from streammerge.connectors.follow.track import Track
from streammerge.connectors.follow.tracker import Tracker
from streammerge.connectors.source import Source
from streammerge.describing.input import ReadContext
from streammerge.errors import ResourceError, shown, system_error
from streammerge.formats.decoding import Ahead
from streammerge.formats.names import FORMATS, from_name
from streammerge.formats.options import InputOptions
from streammerge.formats.text_reader import TextPosition, TextReader
from streammerge.messages import say
from streammerge.plan.description import Pace
from streammerge.runtime.state import PartName
from streammerge.structs import dataclass

log = logging.getLogger("streammerge")

_LONG_WAIT = 10.0  # seconds


@dataclass
class _Reading:
    reader: TextReader
    heard_at: float
    nudged: bool = False  # the reader has been told of the pause since then
    is_told: bool = False  # the user has been, that a record waits for its end
    start: bytes | None = None  # what is held back while the first line may be either a header or a record


class Followed(Source):
    """Each track has its place in the tracker's state. The cursor only keeps the latest header for the next track."""

    number = 0  # by which tracks name it

    def __init__(
        self,
        context: ReadContext,
        key: PartName,
        name: str,
        options: InputOptions,
        path: str,
        tracker: Tracker,
    ) -> None:
        super().__init__(context, key, name, options, options.format or from_name(path)[0], Pace.ENDLESS)
        self.tracker, self.path = tracker, path
        self.channel.set_working(True)
        self._now = asyncio.get_running_loop().time
        self._readings: dict[Track, _Reading] = {}

    async def read(self) -> None:
        while not self.exhausted:
            tracks = self.tracker.open_tracks(self.number)
            if not (tracks and await self._advance(tracks[0])):
                self.channel.set_working(any(track.behind for track in tracks))
                if self.format == "log" and not (self.layout or self.channel.working or any(t.read for t in tracks)):
                    self.take_for_empty_log()
                await self.tracker.next_survey()

    def finish(self, track: Track) -> None:
        del self._readings[track]
        self.tracker.finish(track)
        self.move_to(self.cursor, new_file=True)

    async def _advance(self, track: Track) -> bool:
        """False if there is nothing to do until the next survey."""
        reading = self._readings.get(track) or self._begin(track)
        if track.behind and not track.gone:
            with self.channel.busy():
                if chunk := await self._next_block(track):
                    await self._parse(track, chunk, Ahead.MORE)
                    await self.room()
                    reading.heard_at, reading.nudged = self._now(), False
            return bool(chunk)
        if self.tracker.is_over(track):
            if track.pending and reading.reader.patience is None:
                name = shown(track.location.name, 400)
                log.warning("%s has ended without a line end. Check that its last record is whole.", name)
            await self._parse(track, b"", Ahead.END)
            self.finish(track)
            return True
        patience = reading.reader.patience
        paused = patience is not None and self._now() - reading.heard_at >= patience
        if paused and not reading.nudged:
            await self._parse(track, b"", Ahead.QUIET)
            reading.nudged = True
        is_stuck = track.pending and patience is None and self._now() - reading.heard_at >= _LONG_WAIT
        if is_stuck and not reading.is_told:
            reading.is_told = True
            log.warning(
                "%s ends in a record that is not whole, and it is not read until it is. If the file is complete, end "
                "its last line or close its open quote.",
                shown(track.location.name, 400),
            )
        return False

    def _begin(self, track: Track) -> _Reading:
        reader = self.text_reader(modified=track.location.modified and track.location.modified / 1e9)
        if not track.gone:
            track.read = reader.resume(TextPosition(**track.text)) if track.text else 0
        reading = self._readings[track] = _Reading(reader, self._now())
        had_header = self.cursor and self.layout and FORMATS[self.cursor["decoder"]].header and not self.options.names
        if had_header and not (track.read or reader.position.decoder):
            reading.start = b""
        elif self.cursor and self.cursor["decoder"] == "log" and not track.text:
            from streammerge.formats.log.decoder import LogDecoder

            reader.resume(TextPosition(0, 1, decoder="log", state=LogDecoder.after_rotation(self.cursor["state"])))
        return reading

    async def _next_block(self, track: Track) -> bytes:
        """Nothing if the file no longer holds the track. A survey will find what does."""
        contents, mark, offset = track.location.contents, track.location.mark, track.read
        if not contents:
            return b""

        def read() -> bytes:
            chunk = contents.read(offset, min(self.run.budget.block, mark.size - offset))
            return chunk if contents.file.compressed or contents.holds(mark) else b""  # afterwards, to cover the chunk

        try:
            return await self.run.compute(read, None if contents.file.compressed else mark.size - offset)
        except OSError as error:
            raise system_error(f"follow {track.location.name}", error) from error
        except Unreadable as error:
            problem = f"{shown(contents.file.path, 400)} is damaged: {shown(error, 200)}."
            raise ResourceError(
                problem, say("Put a whole copy in its place, or remove it and use {--lost:skip}.", about=self.name)
            ) from error

    async def _parse(self, track: Track, chunk: bytes, ahead: Ahead) -> None:
        reading = self._readings[track]
        track.read, track.pending = track.read + len(chunk), track.pending + len(chunk)
        self.counts.progress(self.counts.bytes_read + len(chunk))
        if reading.start is not None:
            chunk = reading.start = reading.start + chunk
            if not self._choose_header(track, chunk, ahead):
                return
        reader, reading.start = reading.reader, None
        await self.parse_and_deliver(partial(reader.push, chunk, ahead), reader.pending + len(chunk))
        track.text, track.pending = asdict(reader.position), reader.pending
        self.move_to(track.text if reader.position.decoder else self.cursor)

    def _choose_header(self, track: Track, start: bytes, ahead: Ahead) -> bool:
        """Read a track under the latest header, unless it has its own. False if it is too soon to tell."""
        assert self.layout
        last = TextPosition(**self.cursor | {"offset": 0, "line": 1})
        kind = first_line(start, ahead, self.text_reader, self.layout, last, track.continues)
        if kind in ("record", "doubtful"):
            self._readings[track].reader.resume(last)
        if kind == "doubtful":
            log.warning(
                "%s does not repeat its header after a rotation, so its first line is read as a record.",
                shown(track.location.name, 400),
            )
        return kind is not None
