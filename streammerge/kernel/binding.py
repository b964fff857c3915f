"""Loading the kernel's library, and calling its functions."""

import ctypes
import os
from functools import cache
from typing import Any, TypeAlias, TypeVar

import numpy as np

from streammerge.errors import ResourceError
from streammerge.kernel import build

_Scalar = TypeVar("_Scalar", bound=np.generic)
NDArray: TypeAlias = np.ndarray[Any, np.dtype[_Scalar]]  # numpy's own name takes 4 ms to import
Bytes: TypeAlias = NDArray[np.uint8]
Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

_WORTH_THE_GIL = 4096  # values; getting the GIL back from another thread takes longer than less work does


@cache
def _function(name: str, arity: int, releases_gil: bool) -> Any:
    path = os.environ.get("STREAMMERGE_KERNEL") or _library()
    function = getattr((ctypes.CDLL if releases_gil else ctypes.PyDLL)(path), name)
    function.argtypes, function.restype = [ctypes.c_void_p] * arity, ctypes.c_int64
    return function


@cache
def _library() -> str:
    if not (path := build.library()).exists():
        raise ResourceError(
            f"the kernel in {build.FOLDER} has not been built from its present sources.",
            "Install streammerge again with pip.",
        )
    return str(path)


def address(array: NDArray[Any]) -> int:
    if array.size and array.flags.writeable:  # this is far quicker, and refuses an array that has gaps
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    assert array.flags.c_contiguous
    return array.ctypes.data


def call(name: str, work: int, *arguments: NDArray[Any] | int | None) -> int:
    """`work` is about how many values or records the function will go through."""
    plain = [address(each) if isinstance(each, np.ndarray) else each for each in arguments]
    result: int = _function(name, len(plain), work >= _WORTH_THE_GIL)(*plain)
    return result


def as_bytes(data: Any) -> Bytes:
    """A view of anything that has a buffer."""
    return np.frombuffer(data, np.uint8)
