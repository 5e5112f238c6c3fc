"""A sample's builds with kernels on demand, and what `hipkiln fill` then makes."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from .bench import Bench, Cost
from .sampled import ONE, THREE, Build, Sample

# By the targets and the options, the most that a cold build may cost of a plain one.
GGML_GOALS = {
    ONE: {
        "--on-demand": 0.42,
        "--on-demand --precompile common.cuh": 0.3,
        "--on-demand=files": 0.3,
    },
    THREE: {"--on-demand": 0.3, "--on-demand=files": 0.15},
}
OTHER_GOALS = {ONE: {"--on-demand=files": 0.6}, THREE: {"--on-demand=files": 0.35}}
PADDING = ("s_nop 0", "s_code_end", "...")


def goals(sample: Sample, targets: str) -> dict[str, float]:
    return (GGML_GOALS if sample.name == "ggml" else OTHER_GOALS)[targets]


def builds(sample: Sample, targets: str) -> list[Build]:
    found = []
    for number, options in enumerate(goals(sample, targets)):
        name = f"deferred-{number}-for-{targets.count('gfx')}"
        found.append(Build(sample, name, targets, options.split()))
    return found


def add_rows(done: list[Build], costs: list[Cost], baseline: Cost) -> None:
    for build, cost in zip(done, costs, strict=True):
        options = " ".join(build.options or [])
        what = "cold" if build.targets == ONE else "three targets"
        goal = goals(build.sample, build.targets)[options]
        build.sample.ratio(f"{what}, `{options}`", cost, baseline, goal)


def fill(build: Build, cost: Cost, plain: Build, baseline: Cost) -> None:
    """Generates all that a build has deferred, and compares it with the plain build's kernels."""
    sample = build.sample
    libraries = build.outputs / "libraries"
    libraries.mkdir()
    expected = {}
    # Each object is linked alone, since several may have a `main`. None of them is run.
    for number in range(len(sample.units)):
        deferred, library = build.outputs / f"{number}.o", libraries / str(number)
        if b"hipkiln-1-passes" in deferred.read_bytes():
            link = ["ld.lld-19", "--noinhibit-exec", "--no-warnings", str(deferred)]
            subprocess.run([*link, "-o", library], check=True)
            source = inspect(sample.bench, library)["deferred"][0]["source"]
            expected[library] = (source, kernels_in(plain.outputs / f"{number}.o"))
    filling, jobs = run_fill(sample.bench, libraries, 1)
    both = Cost(cost.cpu + filling.cpu, cost.wall + filling.wall)
    sample.ratio("building and filling", both, baseline, 1.2)
    compare(sample, "filled", {library: code for library, (_, code) in expected.items()})
    if sample.name != "ggml":
        return

    longest = max(jobs, key=lambda job: job["cpu_seconds"])
    library = next(it for it, (source, _) in expected.items() if source == longest["source"])
    copy = Path(shutil.copy(library, build.outputs))
    _, parts = run_fill(sample.bench, copy, 8)
    seconds = max(job["cpu_seconds"] for job in parts)
    what = f"the longest of {len(parts)} jobs for {longest['source']}"
    whole = Cost(longest["cpu_seconds"], 0)
    sample.bench.ratio(f"ggml: {what}", Cost(seconds, 0), whole, "one job", 0.25)
    compare(sample, "filled in parts", {copy: expected[library][1]})


def inspect(bench: Bench, path: Path) -> Any:
    return json.loads(subprocess.check_output([bench.hipkiln, "inspect", "--json", path]))


def run_fill(bench: Bench, path: Path, tokens: int) -> tuple[Cost, list[Any]]:
    report = path.with_name("filling.json")
    command: list[str | Path] = ["env", f"HIPKILN_CACHE={path}-cache", bench.hipkiln, "fill"]
    cost = bench.run([*command, f"-j{tokens}", "--report", report, path])
    return cost, json.loads(report.read_text())["jobs"]


def compare(sample: Sample, what: str, expected: dict[Path, dict[str, str]]) -> None:
    same = count = 0
    for library, plain in expected.items():
        found: dict[str, str] = {}
        for part in Path(f"{library}.kernels").glob("*/*"):
            found |= kernels_in(part)
        same += sum(found.get(name) == code for name, code in plain.items())
        count += len(plain)
    what = f"{sample.name}: {what}: kernels equal to the plain ones"
    sample.bench.row(what, f"{same} of {count}", "at least 98%", 0 < 0.98 * count <= same)


def kernels_in(path: Path) -> dict[str, str]:
    """The instructions of each kernel in the one code object that a file holds."""
    content = path.read_bytes()
    # It is a shared ELF file for AMDGPU.
    start = re.search(rb"\x7fELF.{12}\x03\x00\xe0\x00", content, re.DOTALL)
    command = ["llvm-objdump-19", "--syms", "-d", "--no-show-raw-insn", "--no-leading-addr", "-"]
    listing = subprocess.check_output(command, input=content[start.start() if start else 0 :])
    symbols, _, text = re.sub(r"[ \t]*//.*", "", listing.decode()).partition("\nDisassembly of")
    # The distance to a constant or a function depends on what else the code object holds.
    text = re.sub(r"(s_getpc_b64.*\n\s*s_add_u32 \w+, \w+).*(\n\s*s_addc_u32 \w+).*", r"\1\2", text)
    kernels = set(re.findall(r"(\S+)\.kd$", symbols, re.MULTILINE))
    found = {}
    for function in text.split("\n\n<")[1:]:
        name, _, code = function.partition(">:\n")
        lines = code.strip().split("\n\t")
        while lines and lines[-1].strip() in PADDING:
            lines.pop()
        if name in kernels:
            found[name] = "\n".join(lines)
    return found
