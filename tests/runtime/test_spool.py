"""The spool gives back what it was given, within its quota, and leaves no file to find."""

from contextlib import closing

import pytest

import streammerge as sm
from streammerge.runtime.spool import Spool


def test_released_room_is_used_again(tmp_path):
    with closing(Spool(str(tmp_path), 1000)) as spool:
        tickets = []
        for number in range(200):
            tickets.append(spool.write_bytes(bytes([number]) * 100))
            if len(tickets) > 5:
                assert spool.read_bytes(tickets[0]) == bytes([number - 5]) * 100
                spool.release(tickets.pop(0))
        assert spool.size == 500 and not list(tmp_path.iterdir())


def test_the_quota_names_its_option(tmp_path):
    with closing(Spool(str(tmp_path), 1000)) as spool, pytest.raises(sm.ResourceError, match="--max-spool"):
        spool.write_bytes(bytes(1001))


def test_a_missing_folder_names_its_option(tmp_path):
    with closing(Spool(str(tmp_path / "none"), None)) as spool, pytest.raises(sm.ResourceError, match="--temp-dir"):
        spool.write_bytes(b"x")
