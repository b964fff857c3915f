"""Reaching a Dask scheduler, or starting one on this machine."""

import asyncio
import logging
import os
import tempfile
from contextlib import AsyncExitStack, suppress
from importlib.metadata import version
from typing import Any

import dask
from distributed import Client, LocalCluster, Security
from distributed.utils import silence_logging_cmgr

from streammerge.cluster import calls
from streammerge.errors import ResourceError, system_error
from streammerge.options.urls import public, reason_without_secrets

_LOOPBACK = "127.0.0.1"
_SILENT = logging.CRITICAL + 1


async def connect(stack: AsyncExitStack, address: str, scratch: str | None) -> Any:
    """A client, which `stack` closes. Local workers spill in `scratch`."""
    stack.enter_context(silence_logging_cmgr(_SILENT))  # what fails is reported as an error of ours
    kind, _, count = address.partition(":")
    try:
        place = await _start_local(stack, int(count), scratch) if kind == "local" else public(address)
        client = Client(place, asynchronous=True, set_as_default=False)
        stack.push_async_callback(_close, client)
        await client
    except (OSError, RuntimeError, ValueError, TypeError) as error:
        raise ResourceError(
            f"cannot reach the scheduler {public(address)}: {reason_without_secrets(_root(error), address)}.",
            "Check the address, that the scheduler is running, and Dask's TLS settings.",
        ) from None
    return client


async def check_versions(client: Any) -> None:
    """Workers exchange pickles of our classes, which another release would misread."""
    ours = version("streammerge")
    for worker, theirs in (await client.run(version, "streammerge", on_error="return")).items():
        if theirs != ours and not isinstance(theirs, OSError):  # one that has just died does not matter
            found = f"streammerge {theirs}" if isinstance(theirs, str) else "no streammerge"
            raise ResourceError(f"the worker {worker} has {found}.", f"Install {ours} there and on the scheduler.")


async def _start_local(stack: AsyncExitStack, workers: int, scratch: str | None) -> Any:
    try:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix=".streammerge-", dir=scratch))
    except OSError as error:
        raise system_error(f"write in {scratch or tempfile.gettempdir()}", error) from error
    stack.callback(_forget_variables, set(os.environ))
    settings = {
        "temporary-directory": folder,
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
        "distributed.worker.profile.enabled": False,
        # Dask's default makes malloc return each block to the system, and take it again for the next.
        "distributed.nanny.pre-spawn-environ": {"OPENBLAS_NUM_THREADS": 1},
    }
    stack.enter_context(dask.config.set(settings))
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host=_LOOPBACK,
        security=Security.temporary(),  # or any user of this machine could have the workers run code
        scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
        memory_limit=0,  # --memory is the limit, and Dask holds none of the data
        silence_logs=_SILENT,
        preload=[calls.__name__],
        asynchronous=True,
    )
    stack.push_async_callback(_close, cluster)
    return await cluster


async def _close(closable: Any) -> None:
    with suppress(Exception, asyncio.CancelledError):  # the run's outcome is settled
        await closable.close()


def _forget_variables(before: set[str]) -> None:
    """Dask sets its workers' environment variables in this process."""
    for name in {"OPENBLAS_NUM_THREADS", "PYTHONHASHSEED"} - before:
        os.environ.pop(name, None)


def _root(error: BaseException) -> BaseException:
    return _root(error.__cause__) if error.__cause__ else error
