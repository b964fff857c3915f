"""The stored forms of bytes and batches, as formats 2 and 3 have them."""

import base64
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np


def as_bytes(data: bytes) -> dict[str, str]:
    return {"$bytes": base64.b64encode(data).decode()}


def as_batch(batch: list[Any], mark: str = "$batch") -> dict[str, str]:
    return {mark: base64.b64encode(msgspec.msgpack.encode(batch)).decode()}


def integers(values: Iterable[int]) -> bytes:
    return np.fromiter(values, "<i8").tobytes()
