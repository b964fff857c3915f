"""Inputs that are objects at fsspec URLs."""

import os
import re
from dataclasses import field
from functools import partial
from http import HTTPStatus
from typing import Any

from streammerge.connectors.files.file_bytes import InputFile, RawBytes, is_uncommitted, natural_order, replaced
from streammerge.connectors.object_store.storage import S3, locate, reaching, status_of
from streammerge.errors import UsageError, shown
from streammerge.options.urls import public
from streammerge.structs import dataclass

_WILDCARD = re.compile(r"[*?]|\[.+\]")
_MARKS = ("size", "ETag", "etag", "generation", "mtime", "Last-Modified")  # one of these changes when an object does


@dataclass(frozen=True)
class RemoteObject:
    """An object as it was when the run began."""

    url: str = field(repr=False)
    details: dict[str, Any] = field(repr=False)

    @property
    def size(self) -> int:
        return self.details.get("size") or 0


def objects_at(url: str) -> list[InputFile]:
    if url.lower().startswith(("http://", "https://")):
        from streammerge.connectors.object_store.web import page_at

        return [page_at(url)]
    return [
        InputFile(each.url, public(each.url), status_of(each.details), fetch=partial(ObjectBytes, each))
        for each in expand(url)
    ]


def expand(url: str) -> list[RemoteObject]:
    """The objects that a URL or a glob names."""
    store, path = locate(url)
    name = public(url)
    with reaching("read", url):
        is_pattern = _WILDCARD.search(name) and _WILDCARD.search(path)
        if not is_pattern or ("[" in path and store.isfile(path)):
            return [RemoteObject(url, _details(store, path, url))]
        found = _matches(store, path, flat=url.partition(":")[0] in S3)
    if not found:
        raise UsageError(f"no object matches {shown(name, 400)}.", "Check the pattern and the bucket.")
    # What surrounds the path, such as a host or an archive, is the same for every match.
    before, _, after = url.partition(path.lstrip("/"))
    return [
        RemoteObject(before + match.lstrip("/") + after, found[match]) for match in sorted(found, key=natural_order)
    ]


def _matches(store: Any, pattern: str, *, flat: bool) -> dict[str, dict[str, Any]]:
    """fsspec's own glob leaves out, in silence, a folder that it fails to list."""
    from fsspec.utils import glob_translate

    folder = _WILDCARD.split(pattern)[0].rpartition("/")[0]
    rest = pattern[len(folder) :]
    try:
        if "/" in rest[1:] or "**" in rest:
            entries = store.find(folder, detail=True, **{} if flat else {"on_error": "raise"}).values()
        else:
            entries = store.ls(folder, detail=True)
    except FileNotFoundError:
        return {}
    fits = re.compile(glob_translate(pattern)).match
    files = {each["name"]: each for each in entries if each["type"] == "file" and fits(each["name"])}
    files = {name: each for name, each in files.items() if not is_uncommitted(name, pattern)}
    # As on a disk, a wildcard does not match a hidden name. Drafts have such names.
    return {name: each for name, each in files.items() if "/." in rest or "/." not in name[len(folder) :]}


def _details(store: Any, path: str, url: str) -> dict[str, Any]:
    try:
        details: dict[str, Any] = store.info(path)
    except FileNotFoundError:
        raise UsageError(f"there is no object {shown(public(url), 400)}.", "Check its name and its bucket.") from None
    if details["type"] == "directory":
        name = public(url).rstrip("/")
        raise UsageError(f"{shown(name, 400)} is a folder.", f"Give a glob, such as '{name}/*.csv'.")
    return details


class ObjectBytes(RawBytes):
    """Nothing is fetched until the first read, which is made off the event loop."""

    def __init__(self, object: RemoteObject, block: int) -> None:
        self._object = object
        self._block = block
        self._store: Any = None  # an archive closes when this is collected
        self._file: Any = None
        self._position = 0

    def seekable(self) -> bool:
        return self._object.details.get("size") is not None

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._object.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            return self.readall()
        with reaching("read", self._object.url):
            data = self._read(size)
        if size and not data and self._position < self._object.size:
            raise replaced(public(self._object.url))
        self._position += len(data)
        return data

    def _read(self, size: int) -> bytes:
        self._file = self._file or self._open()
        if self._file.tell() != self._position:
            self._file.seek(self._position)
        try:
            data: bytes = self._file.read(size)
        except Exception as error:
            if getattr(error, "status", None) == HTTPStatus.PRECONDITION_FAILED:
                raise replaced(public(self._object.url)) from None
            raise
        return data

    def _release(self) -> None:
        if file := self._file:
            self._file = None
            file.close()

    def _open(self) -> Any:
        self._store, path = locate(self._object.url)
        now, then = self._store.info(path), self._object.details
        if any(now[mark] != then[mark] for mark in _MARKS if mark in now and mark in then):
            raise replaced(public(self._object.url))
        return self._store.open(path, "rb", block_size=self._block)
