"""Sets up, and runs the chosen cases."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import builds, ggml, launcher, projects, remote, running, scale
from .bench import ROOT, Bench

CASES: dict[str, Callable[[Bench], None]] = {
    "kernels": builds.kernels,
    "waiting": scale.waiting,
    "gemm": builds.gemm,
    "scale": scale.many_jobs,
    "tail": scale.long_tail,
    "cmake": launcher.cmake,
    "cmake-newest": launcher.cmake_newest,
    "only-targets": launcher.only_targets,
    "hit": launcher.hit,
    "folders": launcher.folders,
    "remote": remote.hits,
    "projects": projects.projects,
    "on-demand": running.launch_and_start,
    "ggml": ggml.ggml,
    "ggml-newest": ggml.ggml_newest,
}


def main(names: list[str]) -> int:
    if unknown := [name for name in names if name not in CASES]:
        print(f"no case is named {unknown[0]}; there are {', '.join(CASES)}", file=sys.stderr)
        return 2
    subprocess.run([ROOT / "tools/setup", "test"], check=True)
    binary = os.environ.get("HIPKILN_EXE")
    if not binary:
        build = ["cargo", "build", "--release", "-p", "hipkiln-cli", "--no-default-features"]
        subprocess.run([*build, "-Fremote", "--target-dir", ROOT / "target"], cwd=ROOT, check=True)
        binary = str(ROOT / "target/release/hipkiln")
    missed = []
    # Everything is removed at the end, so that no case pays for another's deletions.
    with tempfile.TemporaryDirectory(prefix="hipkiln-bench-") as folder:
        hipkiln = Path(shutil.copy(binary, Path(folder, "hipkiln")))
        for name in names or CASES:
            print(f"\n## {name}", flush=True)
            bench = Bench(Path(folder, name), hipkiln)
            CASES[name](bench)
            bench.print()
            missed += bench.missed
    print(f"\nmissed: {'; '.join(missed)}" if missed else "\nevery goal is met")
    return 1 if missed else 0
