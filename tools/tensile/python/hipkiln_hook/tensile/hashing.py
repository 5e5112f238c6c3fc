"""Hashes and copies the values and files that go into a key."""

from __future__ import annotations

import hashlib
import io
import os
import pickle
from pathlib import Path
from typing import Any, NamedTuple

_KEY_BYTES = 32


def digest(*parts: object) -> bytes:
    """Hashes values by their types and all their contents, whatever their identity."""
    stream = io.BytesIO()
    pickler = pickle.Pickler(stream, protocol=4)
    pickler.fast = True
    pickler.dump(parts)
    return hashlib.blake2b(stream.getbuffer(), digest_size=_KEY_BYTES).digest()


def fresh_copy(value: Any) -> Any:
    """What a worker would be sent."""
    return pickle.loads(pickle.dumps(value))


def digest_file(path: str | Path) -> bytes:
    hasher = hashlib.blake2b(digest_size=_KEY_BYTES)
    with open(path, "rb") as file:
        while piece := file.read(1 << 20):
            hasher.update(piece)
    return hasher.digest()


class Stamp(NamedTuple):
    """Changes whenever its file does."""

    device: int
    inode: int
    size: int
    modified_ns: int
    changed_ns: int


def stamp(path: str | Path) -> Stamp:
    file = os.stat(path)
    return Stamp(file.st_dev, file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns)
