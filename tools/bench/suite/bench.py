"""Runs and measures commands, and keeps a case's table."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[3]
DEPS = Path(os.environ.get("HIPKILN_DEPS", ROOT / ".deps")).resolve()
ROCM = DEPS / "rocm"
CLANG = shutil.which("clang++-19") or "clang++-19"
JOBS = f"-j{len(os.sched_getaffinity(0))}"
NINE = [
    *("gfx908:xnack+", "gfx908:xnack-", "gfx90a:xnack+", "gfx90a:xnack-", "gfx942"),
    *("gfx1100", "gfx1101", "gfx1200", "gfx1201"),
]

Command = Sequence[str | Path]


@dataclass
class Cost:
    """By the kernel's accounting of a command and all its descendants."""

    cpu: float
    wall: float


class Bench:
    def __init__(self, folder: Path, hipkiln: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self.hipkiln = hipkiln
        self.rows: list[list[str]] = []
        self.missed: list[str] = []
        self.env = {
            "PATH": f"{DEPS}/peers/bin:{DEPS}/python/bin:{os.environ['PATH']}",
            "HOME": str(folder),
            "ROCM_PATH": str(ROCM),
            "HIPKILN_CLANG": CLANG,
            "HIPKILN_CACHE": str(folder / "cache"),
            "CCACHE_DIR": str(folder / "ccache"),
        }

    def run(self, command: Command) -> Cost:
        print("running", *command[:8], file=sys.stderr, flush=True)
        with tempfile.TemporaryFile("w+") as output:
            start = time.monotonic()
            child = subprocess.Popen(
                command, cwd=self.folder, env=self.env, stdout=output, stderr=output
            )
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
            if child.returncode:
                output.seek(0)
                sys.exit(f"{command[0]} failed:\n{output.read()[-4000:]}")
        return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - start)

    def build(self, *arguments: str) -> tuple[Cost, Any]:
        """Runs `hipkiln build`, and gives its report too."""
        cost = self.run([self.hipkiln, "build", "--report", "report.json", *arguments])
        return cost, json.loads((self.folder / "report.json").read_text())

    def remove(self, *names: str) -> None:
        for name in names:
            shutil.rmtree(self.folder / name)

    def row(self, what: str, figure: str, goal: str = "", met: bool = True) -> None:
        self.rows.append([what, figure, f"{goal}: {'met' if met else 'MISSED'}" if goal else ""])
        print(*self.rows[-1], sep=" | ", file=sys.stderr, flush=True)
        if not met:
            self.missed.append(what)

    def ratio(self, what: str, ours: Cost, peer: Cost, of: str, most: float | None = None) -> None:
        ratio = ours.cpu / peer.cpu
        figure = f"{ours.cpu:.2f} CPU s, {ratio:.3g} of {of}"
        self.row(what, figure, f"at most {most:.3g}" if most else "", not most or ratio <= most)

    def print(self) -> None:
        print("\n| what | measured | goal |\n|---|---|---|")
        for row in self.rows:
            print(f"| {' | '.join(row)} |", flush=True)


def compiled(report: Any) -> list[Any]:
    """The jobs that ran."""
    return [job for job in report["jobs"] if not job["cached"] or job.get("cut_off")]
