"""The plan of a run, and binding it: giving every edge its schema. Nothing here reads, writes or waits."""
