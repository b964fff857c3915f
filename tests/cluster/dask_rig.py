"""A Dask cluster of two worker processes on loopback, which tests can watch and harm through files in its folder.

traffic       every byte that the scheduler has sent or received
die-PURPOSE   the next worker to write to a file of this purpose removes this, and is killed
"""

import logging
import os
import signal
import sys
from contextlib import suppress


def dask_setup(worker):
    from streammerge.cluster.shared import Appender

    write = Appender.write

    def write_and_perhaps_die(self, data):
        write(self, data)
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(os.environ["RIG_FOLDER"], f"die-{self.name.partition('-')[0]}"))
            os.kill(os.getpid(), signal.SIGKILL)

    Appender.write = write_and_perhaps_die


def _record_traffic(log):
    from distributed.comm import tcp

    to_frames, from_frames = tcp.to_frames, tcp.from_frames

    async def sent(*arguments, **keywords):
        frames = await to_frames(*arguments, **keywords)
        log.write(b"".join(frames))
        return frames

    async def received(frames, *arguments, **keywords):
        log.write(b"".join(frames))
        return await from_frames(frames, *arguments, **keywords)

    tcp.to_frames, tcp.from_frames = sent, received


def _serve(folder, workers):
    import dask
    from distributed import LocalCluster

    os.environ["RIG_FOLDER"] = folder
    dask.config.set({"temporary-directory": folder, "distributed.comm.compression": False})
    with open(os.path.join(folder, "traffic"), "ab", buffering=0) as log:
        _record_traffic(log)
        with LocalCluster(
            n_workers=int(workers),
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
            preload=["tests.cluster.dask_rig"],
        ) as cluster:
            print(cluster.scheduler_address, flush=True)
            sys.stdin.read()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
