"""What a running operation stands on: tasks, channels, the spool and the counters."""
