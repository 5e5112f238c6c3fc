"""Real compiles, beside the peers."""

import itertools
import json
import shutil
import tomllib

from . import peers, sources
from .bench import JOBS, NINE, ROOT, Bench, Cost, compiled
from .peers import Module


def cold_and_warm(
    bench: Bench, modules: list[Module], targets: list[str], what: list[str], goals: bool
) -> tuple[Cost, Cost]:
    """Returns the cold builds of hipkiln and of the best peer."""
    arguments = [*what, JOBS, "-t", ";".join(targets)]
    cold, _ = bench.build(*arguments)
    costs = {
        "Make": peers.make(bench, modules, targets),
        "Ninja": peers.ninja(bench, modules, targets),
        "Ninja with ccache": peers.ninja(bench, modules, targets, "ccache"),
    }
    for name, cost in costs.items():
        bench.row(f"cold: {name}", f"{cost.cpu:.1f} CPU s")
    best = min(costs.values(), key=lambda cost: cost.cpu)
    bench.ratio("cold: hipkiln", cold, best, "the best peer", 1 / 4 if goals else None)

    bench.remove("kernels", "ninja-ccache")
    ccache = peers.ninja(bench, modules, targets, "ccache")
    warm, _ = bench.build(*arguments)
    bench.ratio("outputs deleted: Ninja with ccache", ccache, best, "a plain build")
    bench.ratio("outputs deleted: hipkiln", warm, best, "a plain build", 1 / 100 if goals else None)
    bench.ratio("the same", warm, ccache, "Ninja with ccache", 1 if goals else None)

    names = [peers.code_name(module, target) for module in modules for target in targets]
    ours, theirs = bench.folder / "kernels", bench.folder / "ninja"
    same = sum((ours / name).read_bytes() == (theirs / name).read_bytes() for name in names)
    bench.row("identical to Ninja's", f"{same} of {len(names)} files", "all", same == len(names))
    return cold, best


def kernels(bench: Bench) -> None:
    """64 sources for three targets."""
    files = sources.write(bench.folder, sources.everyday() | sources.with_rocprim())
    modules = [Module(file.removesuffix(".hip"), file) for file in files]
    targets = ["gfx90a", "gfx942", "gfx1100"]
    _, best = cold_and_warm(bench, modules, targets, files, goals=True)

    more, report = bench.build(*files, JOBS, "-t", ";".join([*targets, "gfx1030"]))
    built = sorted({job["target"] for job in compiled(report)})
    bench.ratio("one more target", more, best, "a plain build of the three")
    bench.row("targets compiled for it", ", ".join(built), "that one alone", built == ["gfx1030"])
    _, report = bench.build(*files, JOBS, "-t", ";".join(["gfx1030", *reversed(targets)]))
    ran = len(compiled(report))
    bench.row("targets reordered", f"{ran} jobs run", "none", ran == 0)

    # A difference would fail the build.
    _, report = bench.build(*files, JOBS, "-t", ";".join(targets), "--verify")
    verified = sum(job["kind"] == "verify" for job in report["jobs"])
    total = len(files) * len(targets)
    bench.row("verified", f"{verified} of {total} results", "all", verified == total)


def gemm(bench: Bench) -> None:
    """The GEMM example for the nine targets."""
    shutil.copytree(ROOT / "examples/gemm", bench.folder, dirs_exist_ok=True)
    table = tomllib.loads((bench.folder / "kiln.toml").read_text())["module"][0]
    modules = []
    for values in itertools.product(*table["variants"].values()):
        chosen = dict(zip(table["variants"], values, strict=True))
        flags = " ".join(f"-D{name}={value}" for name, value in chosen.items())
        modules.append(Module(table["name"].format(**chosen), table["source"], flags))
    nine = [JOBS, "-t", ";".join(NINE)]

    planned = [*nine, "--cache", "cache-plan", "-o", "planned"]
    sample = bench.run(
        ["sh", "-c", '"$@" >plan.json', "-", bench.hipkiln, "plan", "--json", *planned]
    )
    forecast = json.loads((bench.folder / "plan.json").read_text())
    rest, report = bench.build(*planned)
    measured = {"cpu_seconds": rest.cpu, "wall_seconds": rest.wall}
    measured["peak_rss_bytes"] = max(job["peak_rss_bytes"] for job in report["jobs"])
    for key, value in measured.items():
        error = forecast[key] / value - 1
        bench.row(f"forecast of {key}", f"{error:+.1%}", "within 25%", abs(error) <= 0.25)
    errors = []
    for row in forecast["targets"]:
        spent = sum(job["cpu_seconds"] for job in report["jobs"] if job["target"] == row["target"])
        errors.append(row["cpu_seconds"] / spent - 1)
    worst = max(errors, key=abs)
    bench.row(
        "forecast of the worst target's CPU", f"{worst:+.1%}", "within 25%", abs(worst) <= 0.25
    )
    bench.ratio("the forecast's sample", sample, rest, "the rest of the build")

    _, best = cold_and_warm(bench, modules, NINE, [], goals=False)
    for how, count in (("features", "seven"), ("generic", "five")):
        merged, _ = bench.build(
            *nine, f"--merge-targets={how}", "--cache", f"cache-{how}", "-o", how
        )
        bench.ratio(f"cold, merged into {count} targets", merged, best, "the best peer")
