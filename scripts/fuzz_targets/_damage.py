"""Damage to the files of a folder, as a fuzzer's input describes it."""

import struct
from pathlib import Path

_EDIT = struct.Struct("<BBHB")  # which file, what is done to it, where, and with which byte
SEEDS = [b"", *(_EDIT.pack(file, action, 70, 1) for file in range(4) for action in range(4))]


def damage(folder: Path, data: bytes) -> None:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    for file, action, place, byte in _EDIT.iter_unpack(data[: len(data) - len(data) % _EDIT.size]):
        if not (path := paths[file % len(paths)]).exists():
            continue
        content = path.read_bytes()
        at, new = place % (len(content) + 1), bytes([byte])
        match action % 4:
            case 0:
                path.write_bytes(content[:at] + new + content[at + 1 :])
            case 1:
                path.write_bytes(content[:at])
            case 2:
                path.write_bytes(content + content[at:] + new)
            case 3:
                path.unlink()
