"""Builds of a project's sample, each by one tool."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .bench import Bench, Cost
from .samples import Project, draw

ONE = "gfx90a"
THREE = "gfx90a,gfx942,gfx1100"


@dataclass
class Build:
    """One tool's build of a sample, with outputs and a cache of its own."""

    sample: "Sample"
    name: str
    targets: str = ONE
    # For `hipkiln run`. Without them, the build does not go through hipkiln.
    options: list[str] | None = None
    launcher: str = ""
    cache: str = ""

    @property
    def outputs(self) -> Path:
        return self.sample.checkout / f"out-{self.name}"

    def run(self) -> Cost:
        bench = self.sample.bench
        launcher = self.launcher if self.options is None else f"{bench.hipkiln} cc"
        rules = "rule hip\n command = $line -MD -MF $out.d -o $out\n depfile = $out.d\n"
        for number, unit in enumerate(self.sample.units):
            # With a fixed unit id, whole objects can be compared.
            line = f"{launcher} {unit.command} --offload-arch={self.targets} -cuid={number}"
            line = f"cd {unit.folder} && {line}".replace("$", "$$")
            rules += f"build {self.outputs}/{number}.o: hip\n line = {line}\n"
        # Every line runs, as after deleting the outputs.
        shutil.rmtree(self.outputs, ignore_errors=True)
        self.outputs.mkdir()
        (self.outputs / "build.ninja").write_text(rules)
        command: list[str | Path] = ["ninja", "-j1", "-C", self.outputs]
        if self.options is not None:
            cache = bench.folder / f"{self.sample.name}-cache-{self.cache or self.name}"
            run: list[str | Path] = ["env", "-C", self.sample.checkout, f"HIPKILN_CACHE={cache}"]
            run += [bench.hipkiln, "run", "--report", self.outputs / "report.json", *self.options]
            command = [*run, "--", *command]
        return bench.run(command)

    def objects(self) -> list[bytes]:
        return [(self.outputs / f"{n}.o").read_bytes() for n in range(len(self.sample.units))]

    def report(self) -> Any:
        return json.loads((self.outputs / "report.json").read_text())

    def estimate_of_plain(self) -> float:
        command: list[str | Path] = [
            self.sample.bench.hipkiln,
            "report",
            "--json",
            self.outputs / "report.json",
        ]
        return float(json.loads(subprocess.check_output(command))["balance"]["plain_seconds"])


@dataclass
class Sample:
    bench: Bench
    name: str
    project: Project
    folder: str = "one"
    size: int = 15
    checkout: Path = field(init=False)

    def __post_init__(self) -> None:
        self.checkout = self.bench.folder / self.name / self.folder
        self.units = draw(self.project(self.checkout), self.size)

    def ratio(self, what: str, ours: Cost, plain: Cost, most: float | None = None) -> float:
        self.bench.ratio(f"{self.name}: {what}", ours, plain, "plain", most)
        return ours.cpu / plain.cpu

    def compare(self, what: str, ours: Build, plain: Build) -> None:
        same = sum(one == other for one, other in zip(ours.objects(), plain.objects(), strict=True))
        count = len(self.units)
        self.bench.row(
            f"{self.name}: {what}: identical", f"{same} of {count}", "all", same == count
        )


def side_by_side(*builds: Build) -> list[Cost]:
    """So the machine's changes of speed hit each alike."""
    with ThreadPoolExecutor(len(builds)) as threads:
        return list(threads.map(Build.run, builds))
