"""Tells `hipkiln run` each kernel's cost."""

from __future__ import annotations

import contextlib
import json
import os
import resource
import time
from typing import Any, Iterator

from . import tally


@contextlib.contextmanager
def job(name: str, kernel: Any) -> Iterator[None]:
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
        line = {"version": 1, "event": "finished", "pid": os.getpid(), "time": time.time()}
        _append("HIPKILN_JOURNAL", json.dumps({**line, "job": costs}))


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _append(variable: str, line: str) -> None:
    # One write to a file opened for appending is never mixed with another process's.
    with contextlib.suppress(OSError), open(os.environ.get(variable, ""), "ab", 0) as file:
        file.write(f"{line}\n".encode())
