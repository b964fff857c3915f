"""A job: an operation with its inputs and outputs, as the flags or a job file give it."""
