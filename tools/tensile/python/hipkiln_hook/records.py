"""What the hook tells `hipkiln run`: a tally for the summary, and each kernel's cost."""

from __future__ import annotations

import contextlib
import os
import resource
import time
from typing import Any, Callable, Iterator

_events: list[str] = []


def record(event: str) -> None:
    _events.append(event)
    tally = os.environ.get("HIPKILN_TENSILE_TALLY", "")
    # One write to a file opened for appending is never mixed with another process's.
    with contextlib.suppress(OSError), open(tally, "ab", 0) as file:
        file.write(f"{event}\n".encode())


def run_folder() -> str | None:
    """The run's temporary folder, which goes even if this process is killed."""
    folder = os.path.dirname(os.environ.get("HIPKILN_TENSILE_TALLY", ""))
    return folder if os.path.isdir(folder) else None


@contextlib.contextmanager
def job(name: str, kernel: Any, journal: Callable[[dict[str, object]], None]) -> Iterator[None]:
    """Journals a kernel's generation, assembly and link as one job."""
    _events.clear()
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
            "cached": bool(_events) and all(e.endswith((" cached", " unneeded")) for e in _events),
            "failed": failed,
            "cpu_seconds": _cpu_seconds() - cpu,
            "wall_seconds": time.monotonic() - wall,
        }
        journal(costs)


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
