"""Coroutines from channels to channels. They start no task and open no file."""
