"""The identity of the generator's own files."""

from __future__ import annotations

import importlib.util
import os
import sys
import time
from pathlib import Path

from .hashing import digest, digest_file, stamp

_SKIPPED = {"__pycache__", "Tests"}


class Sources:
    """Every file of the package, and the Python that runs it."""

    def __init__(self, folder: Path) -> None:
        self.digest = b""
        self.problem: str | None = None
        self._stamps: dict[str, tuple[int, ...]] = {}
        contents = []
        for parent, folders, names in os.walk(folder, followlinks=True):
            folders[:] = sorted(set(folders) - _SKIPPED)
            for path in filter(os.path.isfile, (os.path.join(parent, n) for n in sorted(names))):
                self._stamps[path] = stamp(path)
                name = os.path.relpath(path, folder)
                contents.append((name, digest_file(path), _outdated_bytecode(path)))
        started = _process_start_ns()
        # Such a file may have been imported as it was before.
        newer = [path for path, stamped in self._stamps.items() if stamped[-1] > started]
        if newer or not contents:
            self.problem = f"{newer[0]} has just changed" if newer else f"cannot read {folder}"
        self.digest = digest(sys.version, sys.flags.optimize, contents)

    def unchanged(self) -> bool:
        try:
            return all(stamp(path) == stamped for path, stamped in self._stamps.items())
        except OSError:
            return False


def _outdated_bytecode(path: str) -> bytes | None:
    """Bytecode from before the source last changed, which Python runs if size and date agree."""
    try:
        bytecode = importlib.util.cache_from_source(path)
        is_older = os.stat(bytecode).st_mtime_ns < os.stat(path).st_ctime_ns
        return digest_file(bytecode) if is_older else None
    except OSError:
        return None


def _process_start_ns() -> int:
    """By the wall clock, rounded up to the kernel's tick."""
    ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19]) + 1
    age = time.clock_gettime_ns(time.CLOCK_BOOTTIME) - ticks * 10**9 // os.sysconf("SC_CLK_TCK")
    return time.time_ns() - age
