"""Group and dedupe."""

from collections.abc import Sequence
from typing import Any, TypeVar, Unpack, overload

from streammerge.api.keywords import DedupeKeywords, GroupKeywords, KeySpec, stream_of
from streammerge.api.stream import Source, Stream
from streammerge.operations.dedupe import DEDUPE
from streammerge.operations.group import GROUP

T = TypeVar("T")


def group(
    *inputs: Source[Any], key: str | Sequence[str] | None = None, **options: Unpack[GroupKeywords]
) -> Stream[dict[str, Any]]:
    """One record for each key, in key order: the key's fields, and then `columns` such as "total=sum(price)"."""
    return stream_of(GROUP, inputs, {**options, "key": key})


@overload
def dedupe(
    *inputs: Source[T], key: KeySpec[T] | None = None, label: None = None, **options: Unpack[DedupeKeywords]
) -> Stream[T]: ...
@overload
def dedupe(
    *inputs: Source[Any], key: KeySpec[Any] | None = None, label: str, **options: Unpack[DedupeKeywords]
) -> Stream[dict[str, Any]]: ...
def dedupe(*inputs: Source[Any], **options: Any) -> Stream[Any]:
    """The first record of each key, at once and in order. Without `key`, the whole record is the key."""
    return stream_of(DEDUPE, inputs, options)
