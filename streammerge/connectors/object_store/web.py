"""Inputs at http:// and https:// URLs."""

import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import field, replace
from email.utils import parsedate_to_datetime
from functools import partial
from http import HTTPStatus
from typing import IO, Any

import httpx

from streammerge.connectors.files.file_bytes import InputFile, RawBytes, replaced
from streammerge.connectors.object_store import storage
from streammerge.connectors.object_store.storage import reaching, status_of
from streammerge.errors import UsageError, shown
from streammerge.formats.compression import decompressed
from streammerge.formats.names import from_name
from streammerge.options.urls import public
from streammerge.structs import dataclass

_CODINGS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "gzip", "br": "brotli", "zstd": "zstd"}  # as Arrow calls them


@dataclass(frozen=True)
class Page:
    """What a server said of a URL when the run began."""

    url: str = field(repr=False)
    headers: httpx.Headers = field(repr=False)

    @property
    def size(self) -> int | None:
        length = self.headers.get("Content-Length", "")
        return int(length) if length.isdecimal() and not _coding(self.headers, self.url) else None

    @property
    def conditions(self) -> dict[str, str]:
        """The headers that make the server refuse any other version. A weak ETag never matches."""
        if self.headers.get("ETag", "").startswith('"'):
            return {"If-Match": self.headers["ETag"]}
        return {"If-Unmodified-Since": self.headers["Last-Modified"]} if "Last-Modified" in self.headers else {}


def page_at(url: str) -> InputFile:
    """It asks with GET, since a signed URL may allow nothing else."""
    with reaching("read", url), _client() as client, client.stream("GET", url) as response:
        if response.status_code == HTTPStatus.NOT_FOUND:
            raise UsageError(f"there is no object {shown(public(url), 400)}.", "Check its address.")
        page = Page(url, _checked(response).headers)
    details: dict[str, Any] = {"size": page.size}
    with suppress(ValueError):
        details["mtime"] = parsedate_to_datetime(page.headers.get("Last-Modified", ""))
    return InputFile(url, public(url), status_of(details), fetch=partial(_Download, page))


def _client() -> httpx.Client:
    timeout = httpx.Timeout(storage.SILENCE, connect=storage.CONNECTING)
    return httpx.Client(headers={"Accept-Encoding": "identity"}, timeout=timeout, follow_redirects=True)


def _checked(response: httpx.Response) -> httpx.Response:
    if not response.is_success:
        raise OSError(f"{response.status_code} {response.reason_phrase}".strip())
    return response


def _coding(headers: httpx.Headers, url: str) -> str | None:
    """That which a server has applied though it was asked not to. A file named .gz is unpacked as such."""
    coding = headers.get("Content-Encoding", "identity").strip().lower()
    if coding == "identity" or _CODINGS.get(coding) == from_name(public(url))[1] is not None:
        return None
    if coding not in _CODINGS:
        raise OSError(f"the server has encoded it as {shown(coding)}")
    return _CODINGS[coding]


class _Body(RawBytes):
    def __init__(self, response: httpx.Response) -> None:
        self._response, self._chunks, self._rest = response, response.iter_raw(), memoryview(b"")

    def read(self, size: int = -1) -> bytes:
        """No more than has come, so that a failure loses nothing."""
        if size < 0:
            return self.readall()
        rest = self._rest or memoryview(next(self._chunks, b""))
        self._rest = rest[size:]
        return bytes(rest[:size])

    def _release(self) -> None:
        self._response.close()


class _Download(RawBytes):
    """It is read in one request, and after a seek in ranges of a `block`. Nothing is fetched until the first read."""

    def __init__(self, page: Page, block: int) -> None:
        self._page, self._block = page, block
        self._client: httpx.Client | None = None
        self._body: Any = None  # that is being read
        self._copy: IO[bytes] | None = None  # of it all, if the server has no ranges
        self._position = self._body_at = 0
        self._stop: int | None = None  # of the range that is being read

    def seekable(self) -> bool:
        return self._page.size is not None

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._page.size or 0)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            return self.readall()
        parts: list[bytes] = []
        with reaching("read", self._page.url):
            while size and (self._page.size is None or self._position < self._page.size) and (part := self._some(size)):
                parts.append(part)
                self._position, size = self._position + len(part), size - len(part)
        if size and self._position < (self._page.size or 0):
            raise replaced(public(self._page.url))
        return b"".join(parts)

    def _some(self, size: int) -> bytes:
        if self._copy:
            return os.pread(self._copy.fileno(), size, self._position)
        is_in_place = self._body and self._body_at == self._position != self._stop
        if not (is_in_place or self._request(self._position + max(size, self._block) if self._position else None)):
            self._copy = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            shutil.copyfileobj(self._body, self._copy)
            return self._some(size)
        try:
            data: bytes = self._body.read(size)
        except httpx.TransportError:
            # A server drops a download that is held back for long, as one is while other inputs have their turn.
            if not (self._position and self._page.conditions and self.seekable() and self._request(None)):
                raise
            data = self._body.read(size)
        self._body_at += len(data)
        return data

    def _request(self, stop: int | None) -> bool:
        """Ask for the bytes from the position on. False if the server sends them all instead."""
        self._close_body()
        page, start, self._client = self._page, self._position, self._client or _client()
        wanted = {"Range": f"bytes={start}-{stop - 1 if stop else ''}", **page.conditions} if start else {}
        response = self._client.send(self._client.build_request("GET", page.url, headers=wanted), stream=True)
        self._body, self._body_at, self._stop = _Body(response), start, stop
        marks = [name for name in ("ETag", "Last-Modified") if name in response.headers and page.conditions]
        if response.status_code == HTTPStatus.PRECONDITION_FAILED or any(
            response.headers[name] != page.headers.get(name) for name in marks if response.is_success
        ):
            raise replaced(public(page.url))
        is_whole = _checked(response).status_code != HTTPStatus.PARTIAL_CONTENT
        if not start:  # a page that is made for each request has no size but that of this answer
            self._page = replace(page, headers=response.headers)
        if coding := _coding(response.headers, page.url):
            self._body = decompressed(self._body, coding)
        return not (start and is_whole)

    def _close_body(self) -> None:
        if body := self._body:
            self._body = None
            body.close()

    def _release(self) -> None:
        self._close_body()
        if self._copy:
            self._copy.close()
        if self._client:
            self._client.close()
