"""Run streammerge beside its peers as whole processes, check that they agree, and compare time and memory."""

import argparse
import os
import re
import sys
import tempfile
from pathlib import Path

from benchmarks import cluster, files, groups, library, limits, live, matches, report, steps, tables, time_joins, tpch
from benchmarks.job import Data
from benchmarks.measure import Failure, measure

SUITES = (files, tpch, groups, matches, steps, tables, time_joins, limits, library, cluster, live)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    default_folder = Path(tempfile.gettempdir(), "streammerge-benchmark")
    parser.add_argument("--data", type=Path, default=default_folder, help="where data is kept (%(default)s)")
    parser.add_argument("--scale", type=float, default=1, help="multiply the number of records by this")
    parser.add_argument("--runs", type=int, default=3, help="take the best of this many (%(default)s)")
    parser.add_argument("--only", action="append", metavar="PATTERN", help="run the jobs whose name has this")
    parser.add_argument("--without", action="append", default=[], metavar="PEER", help="leave out a peer, as Miller")
    parser.add_argument("--large", action="store_true", help="add the jobs on files of 1.5 GB, run once each")
    parser.add_argument("--list", action="store_true", help="name the jobs, and run nothing")
    parser.add_argument(
        "--write-docs", action="store_true", help="run the jobs of docs/performance.md, and put their figures there"
    )
    options = parser.parse_args()
    scripts = Path(__file__).resolve().parent.parent
    # Contenders run in other folders, and those with a broker start it as the tests do.
    os.environ["PYTHONPATH"] = f"{scripts}{os.pathsep}{scripts.parent}"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # the peers' were compiled when they were installed
    data = Data(options.data.resolve(), options.scale)
    every_job = [job for suite in SUITES for job in suite.jobs(data)]
    jobs = [job for job in every_job if options.large or not job.large]
    jobs = [job for job in jobs if not options.only or any(re.search(part, job.name) for part in options.only)]
    jobs = [job for job in jobs if job.name in report.FOR_USERS or not options.write_docs]
    if not jobs:
        parser.error("no job has such a name; see --list --large")
    if options.list:
        return print(*(job.name for job in jobs), sep="\n")
    results, failed = [], False
    for job in jobs:
        try:
            results.append(measure(job, data, 1 if job.large else options.runs, options.without))
            print(report.paragraph(results[-1]), flush=True)
        except Failure as failure:
            failed = True
            print(f"error: {job.name}: {failure}", file=sys.stderr)
    if options.write_docs:
        report.write_docs(results, every_job)
    sys.exit(failed)


main()
