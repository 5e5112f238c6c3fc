"""Builds samples of real projects in each way that a site does, beside plain clang and ccache."""

import statistics
import subprocess

from . import deferred
from .bench import ROOT, Bench, Cost, compiled
from .sampled import ONE, THREE, Build, Sample, side_by_side
from .samples import PROJECTS


def one_target(sample: Sample) -> tuple[float, Cost]:
    """Cold, again, and with one more target. Gives the cold ratio and the plain cost."""
    plain = Build(sample, "plain")
    ccache = Build(sample, "ccache", launcher="ccache")
    ours = Build(sample, "ours", options=[])
    on_demand = deferred.builds(sample, ONE)
    baseline, by_ccache, cost, *costs = side_by_side(plain, ccache, ours, *on_demand)
    sample.bench.row(f"{sample.name}: cold: plain", f"{baseline.cpu:.1f} CPU s")
    sample.ratio("cold: ccache", by_ccache, baseline)
    ratio = sample.ratio("cold", cost, baseline, 0.95)
    sample.compare("cold", ours, plain)
    share = ours.estimate_of_plain() / baseline.cpu
    what = f"{sample.name}: the report's estimate"
    sample.bench.row(what, f"{share:.2f} of plain", "within 10%", 0.9 <= share <= 1.1)
    deferred.add_rows(on_demand, costs, baseline)
    deferred.fill(on_demand[0], costs[0], plain, baseline)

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
    on_demand = deferred.builds(sample, THREE)
    baseline, cost, *costs = side_by_side(plain, ours, *on_demand)
    sample.bench.row(f"{sample.name}: three targets: plain", f"{baseline.cpu:.1f} CPU s")
    deferred.add_rows(on_demand, costs, baseline)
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
