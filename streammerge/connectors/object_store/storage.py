"""Reaching the storage behind a URL through fsspec, and wording its failures without the URL's secrets."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from streammerge.errors import Error, ResourceError, UsageError, shown
from streammerge.options.urls import public, reason_without_secrets

S3 = ("s3", "s3a")
_WEB = ("http", "https")
CONNECTING, SILENCE = 30, 300  # seconds


@contextmanager
def reaching(action: str, url: str) -> Iterator[None]:
    """Each backend has exceptions of its own. None is chained, as its text may hold a secret."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        raise ResourceError(
            f"cannot {action} {public(url)}: {reason_without_secrets(error, url)}.",
            "Check the address, the credentials, and what they are allowed to do.",
        ) from None


def locate(url: str) -> tuple[Any, str]:
    """The fsspec file system, and the path within it."""
    scheme = url.partition(":")[0]
    install = UsageError(
        f"{scheme}:// needs a library that is not installed.",
        "In streammerge's source folder, run: pip install '.[s3]'",
    )
    if scheme in S3 and public(url).partition("?")[0] != url.partition("?")[0]:
        raise UsageError(
            f"{public(url)}: an S3 URL cannot hold a login.", "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead."
        )
    try:
        import fsspec
    except ImportError:
        raise install from None
    if scheme not in fsspec.available_protocols():
        raise UsageError(f"{public(url)}: there is no storage named {shown(scheme)}.", "Use s3://, gs:// or a path.")
    with reaching("reach", url):
        try:
            found: tuple[Any, str] = fsspec.url_to_fs(url, **_settings(url))
        except ImportError as error:
            raise install if scheme in S3 else UsageError(install.problem, f"{error}.") from None
    return found


def _settings(url: str) -> dict[str, dict[str, Any]]:
    """For each storage in a URL, which may be a chain such as `zip://a.csv::https://host/all.zip`."""
    settings: dict[str, dict[str, Any]] = {}
    for scheme in (link.partition("://")[0] for link in url.split("::")):
        if scheme in S3:
            # In a process that lives long, a cached listing would hide new objects. R2 refuses unequal parts.
            settings[scheme] = {"use_listings_cache": False, "fixed_upload_size": True}
        elif scheme in _WEB:
            from aiohttp import ClientTimeout

            # By default a whole download has five minutes, however well it is going.
            settings[scheme] = {"timeout": ClientTimeout(total=None, sock_connect=CONNECTING, sock_read=SILENCE)}
    return settings


def object_exists(url: str) -> bool:
    store, path = locate(url)
    with reaching("reach", url), suppress(FileNotFoundError, PermissionError):  # credentials may be only for writing
        return bool(store.info(path))
    return False


def status_of(details: dict[str, Any]) -> os.stat_result:
    """An object as a regular file. What the storage does not tell is 0."""
    times = (details.get(name) for name in ("LastModified", "last_modified", "mtime"))
    time = next(filter(None, times), 0)
    seconds = time.timestamp() if isinstance(time, datetime) else time if isinstance(time, int | float) else 0
    return os.stat_result((stat.S_IFREG, 0, 0, 1, 0, 0, details.get("size") or 0, 0, int(seconds), 0))
