"""Benchmarks. A suite is a module with `jobs(data)`, listed in `__main__.SUITES`."""
