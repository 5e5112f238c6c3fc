"""Tells `hipkiln run` each kernel's cost."""

from __future__ import annotations

import contextlib
import resource
import time
from typing import Any, Callable, Iterator

from . import tally


@contextlib.contextmanager
def job(name: str, kernel: Any, journal: Callable[[dict[str, object]], None]) -> Iterator[None]:
    """Journals a kernel's generation, assembly and link as one job."""
    tally.outcomes.clear()
    wall, cpu, failed = time.monotonic(), _cpu_seconds(), True
    try:
        yield
        failed = False
    finally:
        isa = kernel.get("ISA")
        costs = {
            "kind": "generate",
            "module": name,
            "target": "gfx{}{}{:x}".format(*isa) if isa else "",
            "cached": tally.is_all_cached(),
            "failed": failed,
            "cpu_seconds": _cpu_seconds() - cpu,
            "wall_seconds": time.monotonic() - wall,
        }
        journal(costs)


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
