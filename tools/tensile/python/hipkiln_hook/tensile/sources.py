"""The identity of the generator's own files."""

from __future__ import annotations

import importlib.util
import os
import sys
import time
from pathlib import Path
from typing import Iterator

from .hashing import Stamp, digest, digest_file, stamp

_SKIPPED = {"__pycache__", "Tests"}


class Sources:
    """Every file of the package, and the Python that runs it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._stamps: dict[str, Stamp] = {}
        contents = []
        for path in _files_below(folder):
            self._stamps[path] = stamp(path)
            name = os.path.relpath(path, folder)
            contents.append((name, digest_file(path), _outdated_bytecode(path)))
        self.digest = digest(sys.version, sys.flags.optimize, contents)
        # Why the digest may not be that of the code that runs.
        self.problem = self._find_problem(folder)

    def _find_problem(self, folder: Path) -> str | None:
        if not self._stamps:
            return f"cannot read {folder}"
        started = _process_start_ns()
        for path, stamped in self._stamps.items():
            # Such a file may have been imported as it was before.
            if stamped.changed_ns > started:
                return f"{path} has just changed"
        return None

    def files(self) -> list[str]:
        return list(self._stamps)

    def unchanged(self) -> bool:
        try:
            return all(stamp(path) == stamped for path, stamped in self._stamps.items())
        except OSError:
            return False


def _files_below(folder: Path) -> Iterator[str]:
    """In an order that depends only on their names."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(set(folders) - _SKIPPED)
        for name in sorted(names):
            path = os.path.join(parent, name)
            if os.path.isfile(path):
                yield path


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
    # The program's name may hold anything, so the fields are counted from its closing bracket.
    fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    ticks_since_boot = int(fields[19]) + 1
    started = ticks_since_boot * 10**9 // os.sysconf("SC_CLK_TCK")
    age = time.clock_gettime_ns(time.CLOCK_BOOTTIME) - started
    return time.time_ns() - age
