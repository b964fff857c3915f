"""Bringing a checkpoint of an earlier format to the present one, a format at a time.

A migration takes the stored JSON of one format and gives that of the next. It imports nothing of the engine, so later
changes to the engine cannot alter it. What it must know of the job, it is told as `Facts`.
"""
