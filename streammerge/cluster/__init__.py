"""Sort, diff, join and sorted merge on a Dask cluster, by key range through shared storage.

    settle   the client runs the plan on the samples alone, which fixes layouts, types and intakes
    survey   each piece of each file is read once, for its record boundaries and a sample of its keys
    deal     each piece is read again, and its records are written to shared storage by key range
    operate  the plan runs on each range, and writes its part of the output

The scheduler carries calls and references. Records, keys and even errors go through shared storage.
"""
