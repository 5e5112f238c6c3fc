"""The hook's shelf in hipkiln's cache, which `hipkiln cache` measures, checks and evicts.

A file is named by its key. It holds a BLAKE2b checksum, keyed by that name, then a zlib stream.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import io
import os
import pickle
import zlib
from pathlib import Path

from . import warn

_SUM = 32
_BLOCK = 4096


def digest(*parts: object) -> bytes:
    """Hashes values by their types and all their contents, whatever their identity."""
    stream = io.BytesIO()
    pickler = pickle.Pickler(stream, protocol=4)
    pickler.fast = True
    pickler.dump(parts)
    return hashlib.blake2b(stream.getbuffer(), digest_size=_SUM).digest()


def digest_file(path: str | Path) -> bytes:
    hasher = hashlib.blake2b(digest_size=_SUM)
    with open(path, "rb") as file:
        while piece := file.read(1 << 20):
            hasher.update(piece)
    return hasher.digest()


def stamp(path: str | Path) -> tuple[int, ...]:
    """Changes whenever the file does."""
    file = os.stat(path)
    return file.st_dev, file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns


def replace(path: Path, temporary: Path, content: bytes, mode: int = 0o666) -> None:
    """Writes a file whole or not at all."""
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
        temporary.replace(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise


class Shelf:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        self._warned = False

    def get(self, key: bytes) -> bytes | None:
        path = self._path(key)
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        if stored[:_SUM] != _checksum(key, stored[_SUM:]):
            return None
        # Eviction goes by this time. Another user's file cannot be marked, and only goes sooner.
        with contextlib.suppress(OSError):
            os.utime(path)
        return zlib.decompress(stored[_SUM:])

    def put(self, key: bytes, content: bytes) -> None:
        body = zlib.compress(content, 1)
        path, temporary = self._path(key), self._folder.parent / "tmp" / os.urandom(16).hex()
        try:
            for folder in (path.parent, temporary.parent):
                folder.mkdir(parents=True, exist_ok=True)
            replace(path, temporary, _checksum(key, body) + body)
            self._count(_SUM + len(body))
        except OSError as error:
            if not self._warned:
                warn(f"cannot write to the cache ({error}); name another with HIPKILN_CACHE")
            self._warned = True

    def _path(self, key: bytes) -> Path:
        return self._folder / key[:1].hex() / key[1:].hex()

    def _count(self, size: int) -> None:
        """Adds to the cache's size file, which tells hipkiln when to evict."""
        fd = os.open(self._folder.parent / "size", os.O_RDWR | os.O_CREAT, 0o666)
        try:
            with contextlib.suppress(OSError):
                fcntl.flock(fd, fcntl.LOCK_EX)
            total = min(int.from_bytes(os.pread(fd, 8, 0), "little"), 1 << 63)
            os.pwrite(fd, (total + size + -size % _BLOCK).to_bytes(8, "little"), 0)
        finally:
            os.close(fd)


def _checksum(key: bytes, body: bytes) -> bytes:
    return hashlib.blake2b(body, digest_size=_SUM, key=key).digest()
