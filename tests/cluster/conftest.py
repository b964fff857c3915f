"""One cluster for all these tests, and a way to hold it equal to one machine."""

import importlib.util
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest

from tests import s3
from tests.brokers.servers import require

# So little that a file of some 100 KB is many pieces and many ranges.
MEMORY = "192K"


class Rig(NamedTuple):
    address: str
    folder: Path
    s3_endpoint: str | None


@pytest.fixture(scope="package")
def rig(tmp_path_factory):
    require(module="distributed")
    importlib.import_module("distributed")  # not within a test, which would have to answer for what it opens
    uuid.uuid1()  # Dask calls this, and the first call opens a file for good
    folder = tmp_path_factory.mktemp("dask")
    with ExitStack() as stack:
        endpoint = stack.enter_context(s3.serving("tests.s3")) if importlib.util.find_spec("moto") else None
        environment = s3.environment(endpoint or f"http://{s3.HOST}:{stack.enter_context(s3.closed_port())}")
        yield Rig(
            stack.enter_context(s3.serving("tests.cluster.dask_rig", folder, 2, env=environment)), folder, endpoint
        )


@pytest.fixture
def shared(tmp_path):
    """The run's --temp-dir. However the run ends, nothing may be left there or beside the output."""
    (folder := tmp_path / "shared").mkdir()
    yield folder
    assert not [*folder.iterdir(), *tmp_path.rglob(".streammerge*")]


@pytest.fixture
def on_cluster(quick_cli, rig, shared):
    return lambda *arguments: quick_cli(*arguments, "--memory", MEMORY, "--cluster", rig.address, "--temp-dir", shared)


@pytest.fixture
def alike(quick_cli, on_cluster, tmp_path):
    """Runs a command on one machine and on the cluster. The exit code, output, messages and summary must be equal."""

    def run(*arguments):
        summary, results = tmp_path / "summary.json", []
        for command in (quick_cli, on_cluster):
            outcome = command(*arguments, "--summary", summary)
            results.append((outcome.code, outcome.stderr, summary.exists() and summary.read_text()))
            # Before it fails, a local run may have written some records; a cluster writes none.
            results[-1] += (outcome.stdout.splitlines(keepends=True) if outcome.code < 2 else None,)
            summary.unlink(missing_ok=True)
        assert results[1] == results[0]
        return outcome

    return run
