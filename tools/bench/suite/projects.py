"""Builds samples of real projects in each way that a site does, beside plain clang and ccache."""

import json
import shutil
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .bench import ROOT, Bench, Cost, compiled
from .samples import PROJECTS, Project, draw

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


def one_target(sample: Sample) -> tuple[float, Cost]:
    """Cold, again, and with one more target. Gives the cold ratio and the plain cost."""
    plain = Build(sample, "plain")
    ccache = Build(sample, "ccache", launcher="ccache")
    ours = Build(sample, "ours", options=[])
    baseline, by_ccache, cost = side_by_side(plain, ccache, ours)
    sample.bench.row(f"{sample.name}: cold: plain", f"{baseline.cpu:.1f} CPU s")
    sample.ratio("cold: ccache", by_ccache, baseline)
    ratio = sample.ratio("cold", cost, baseline, 0.95)
    sample.compare("cold", ours, plain)
    share = ours.estimate_of_plain() / baseline.cpu
    what = f"{sample.name}: the report's estimate"
    sample.bench.row(what, f"{share:.2f} of plain", "within 10%", 0.9 <= share <= 1.1)

    sample.ratio("again: ccache", ccache.run(), baseline)
    sample.ratio("again", ours.run(), baseline, 0.03)
    sample.compare("again", ours, plain)

    more = Build(sample, "more", f"{ONE},gfx942", options=[], cache="ours")
    sample.ratio("one more target", more.run(), baseline)
    ran = {job["target"] for job in compiled(more.report()) if job["kind"] == "compile"}
    what = f"{sample.name}: one more target: passes"
    sample.bench.row(what, ", ".join(sorted(ran)) or "none", "only gfx942", ran <= {"gfx942"})
    return ratio, baseline


def new_folder(sample: Sample, baseline: Cost) -> None:
    first = Build(sample, "mapped", options=["--map-paths"], cache="ours")
    first.run()
    other = Sample(sample.bench, sample.name, sample.project, "another", sample.size)
    second = Build(other, "mapped", options=["--map-paths"], cache="ours")
    sample.ratio("in a new folder", second.run(), baseline, 0.05)
    sample.compare("in a new folder", second, first)


def three_targets(sample: Sample) -> float:
    plain = Build(sample, "plain-3", THREE)
    ours = Build(sample, "ours-3", THREE, options=[])
    baseline, cost = side_by_side(plain, ours)
    sample.bench.row(f"{sample.name}: three targets: plain", f"{baseline.cpu:.1f} CPU s")
    sample.compare("three targets", ours, plain)
    return sample.ratio("three targets", cost, baseline)


def two_files(bench: Bench, name: str) -> None:
    sample = Sample(bench, f"two-of-{name}", PROJECTS[name], size=2)
    plain = Build(sample, "plain")
    ours = Build(sample, "ours", options=[])
    baseline, cost = side_by_side(plain, ours)
    sample.ratio("cold", cost, baseline, 1.25)
    sample.compare("cold", ours, plain)


def comment_in_ggml(sample: Sample, baseline: Cost) -> None:
    """It follows `one_target`. A comment at a header's end changes no object and no plain cost."""
    ours = Build(sample, "ours", options=[])
    named = Build(sample, "named", options=["--precompile", "common.cuh"], cache="ours")
    named.run()
    with (sample.checkout / "src/ggml-cuda/common.cuh").open("a") as common:
        common.write("// A comment.\n")
    cost, cost_if_named = side_by_side(ours, named)
    sample.ratio("after a comment", cost, baseline, 0.4)
    sample.ratio("after a comment, with common.cuh named", cost_if_named, baseline, 0.25)
    for build in (ours, named):
        sample.compare(f"after a comment, {build.name}", build, Build(sample, "plain"))


def projects(bench: Bench) -> None:
    subprocess.run([ROOT / "tools/setup", "projects"], check=True)
    cold, three = [], []
    for name, project in PROJECTS.items():
        sample = Sample(bench, name, project)
        ratio, baseline = one_target(sample)
        cold.append(ratio)
        new_folder(sample, baseline)
        three.append(three_targets(sample))
        if name == "ggml":
            comment_in_ggml(sample, baseline)
    two_files(bench, "rocthrust")
    # The goals of 0.75 and 0.65 are for these together with four that are measured by hand.
    bench.row("cold: geometric mean", f"{statistics.geometric_mean(cold):.2f} of plain")
    bench.row("three targets: geometric mean", f"{statistics.geometric_mean(three):.2f} of plain")
