"""Measures a task's memory in its worker process, and carries the figure back with the result."""

from __future__ import annotations

import itertools
import os
import resource
from typing import Any, Callable

_numbers = itertools.count()
# In the parent, the peaks that have arrived and are yet to be taken, by the task's number.
_peaks: dict[int, int] = {}


class Measured:
    """A task that joblib can send to a worker process."""

    def __init__(self, task: Callable[[], object]) -> None:
        self._task, self._number = task, next(_numbers)

    def __call__(self) -> _Result:
        # What the task starts runs its first job on the task's reservation. It could wait forever
        # for one of its own.
        os.environ["HIPKILN_BUDGET_HELD"] = "1"
        value = self._task()
        # Unlike getrusage, this figure does not start at the size of the parent.
        with open("/proc/self/status", "rb") as status:
            own = next((int(line.split()[1]) for line in status if line.startswith(b"VmHWM")), 0)
        peak_kib = own + resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        return _Result(value, self._number, peak_kib * 1024)

    def take_peak(self) -> int:
        """The peak in bytes, once the result has arrived. It is 0 for a task that failed."""
        return _peaks.pop(self._number, 0)


class _Result:
    """Turns into the bare value when it is unpickled, so that joblib never sees it."""

    def __init__(self, value: object, number: int, peak: int) -> None:
        self._parts = (value, number, peak)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unwrap, self._parts


def _unwrap(value: object, number: int, peak: int) -> object:
    _peaks[number] = peak
    return value
