"""Which step of a job an error comes from. The tasks that a step starts carry its name along."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from streammerge.errors import Error

_part = ContextVar("part", default="")


@contextmanager
def working_for(part: str) -> Iterator[None]:
    token = _part.set(part)
    try:
        yield
    except Error as error:
        blame(error)
        raise
    finally:
        _part.reset(token)


def blame(error: BaseException | None) -> None:
    if isinstance(error, Error):
        error.blame(_part.get())
