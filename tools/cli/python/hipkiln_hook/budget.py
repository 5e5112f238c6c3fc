"""The memory budget that a build's processes share, through locks on one file.

Byte 0 is a gate, held while choosing. Bytes 1 to N stand for the budget's N MiB.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import resource
import struct
from typing import Any, Callable

# Linux's locks that belong to an open file, not to a process. Python 3.8 has no names for them.
_GET, _SET, _WAIT = 36, 37, 38
_FLOCK = struct.Struct("hhqqi4x")
_FIRST_GUESS_MIB = 512

_largest_kib = 0


class Reservation:
    """Waits in the kernel until the budget has room for one more task."""

    def __init__(self) -> None:
        self._fd: int | None = None
        try:
            total = max(1, int(os.environ["HIPKILN_MEMORY"]) >> 20)
            self._fd = os.open(os.environ["HIPKILN_BUDGET"], os.O_RDWR)
        except (KeyError, ValueError, FileNotFoundError):
            return
        self._lock(_WAIT, fcntl.F_WRLCK, 0, 1)
        held = 0
        # A task that ends during the wait may change the estimate.
        while held != (need := min(total, _largest_kib * 5 // 4 // 1024 or _FIRST_GUESS_MIB)):
            self._lock(_SET, fcntl.F_UNLCK, 1, 0)
            self._lock(_WAIT, fcntl.F_WRLCK, self._free_run(need, total), need)
            held = need
        self._lock(_SET, fcntl.F_UNLCK, 0, 1)

    def release(self) -> None:
        if self._fd is not None:
            # Closing is not enough while a forked worker has a copy of the descriptor.
            self._lock(_SET, fcntl.F_UNLCK, 0, 0)
            os.close(self._fd)
            self._fd = None

    def _free_run(self, need: int, total: int) -> int:
        start = 1
        while start + need - 1 <= total:
            kind, _, taken, length, _ = self._lock(_GET, fcntl.F_WRLCK, start, need)
            if kind == fcntl.F_UNLCK:
                return start
            start = taken + length if length else total + 1
        return 1

    def _lock(self, action: int, kind: int, start: int, length: int) -> tuple[int, ...]:
        assert self._fd is not None
        request = _FLOCK.pack(kind, os.SEEK_SET, start, length, 0)
        while True:
            with contextlib.suppress(InterruptedError):
                return _FLOCK.unpack(fcntl.fcntl(self._fd, action, request))


class Measured:
    """A task for a worker process, whose result tells the parent how much memory it took."""

    def __init__(self, task: Callable[[], object]) -> None:
        self._task = task

    def __call__(self) -> _Result:
        # The reservation covers what the task starts, which could wait forever for one of its own.
        os.environ.pop("HIPKILN_BUDGET", None)
        value = self._task()
        # Unlike getrusage, this figure does not start at the size of the parent.
        with open("/proc/self/status", "rb") as status:
            own = next((int(line.split()[1]) for line in status if line.startswith(b"VmHWM")), 0)
        return _Result(value, own + resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)


class _Result:
    """Turns into the bare value when it is unpickled, so that joblib never sees it."""

    def __init__(self, value: object, peak_kib: int) -> None:
        self._parts = (value, peak_kib)

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, self._parts


def _arrive(value: object, peak_kib: int) -> object:
    global _largest_kib
    _largest_kib = max(_largest_kib, peak_kib)
    return value
