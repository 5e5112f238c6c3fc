"""The usual ways to build the same code objects: Make, Ninja, and Ninja through ccache."""

from dataclasses import dataclass

from .bench import CLANG, JOBS, ROCM, Bench, Cost

HIP = f"--rocm-path={ROCM} -isystem {ROCM}/include --rocm-device-lib-path={ROCM}/amdgcn/bitcode"
COMPILE = f"{CLANG} -x hip {HIP} --cuda-device-only -fuse-cuid=none -mcode-object-version=4 -O3"


@dataclass
class Module:
    name: str
    source: str
    flags: str = ""


def code_name(module: Module, target: str) -> str:
    return f"{module.name}/{target.replace(':', '-')}.co"


def make(bench: Bench, modules: list[Module], targets: list[str]) -> Cost:
    """One compile of each source, for all targets."""
    archs = " ".join(f"--offload-arch={target}" for target in targets)
    rules = [f"all: {' '.join(f'make/{module.name}.hipfb' for module in modules)}\n"]
    for module in modules:
        recipe = f"{COMPILE} {archs} {module.flags} -c $< -o $@"
        rules.append(f"make/{module.name}.hipfb: {module.source}\n\t{recipe}\n")
    (bench.folder / "Makefile").write_text("".join(rules))
    (bench.folder / "make").mkdir()
    return bench.run(["make", JOBS])


def ninja(bench: Bench, modules: list[Module], targets: list[str], launcher: str = "") -> Cost:
    """One rule for each module and target, into `ninja` or `ninja-LAUNCHER`."""
    out = f"ninja-{launcher}".rstrip("-")
    command = f"{launcher} {COMPILE} --no-gpu-bundle-output $flags -MD -MF $out.d -c $in -o $out"
    rules = [f"builddir = {out}\nrule hip\n command = {command}\n depfile = $out.d\n deps = gcc\n"]
    for module in modules:
        for target in targets:
            rules.append(f"build {out}/{code_name(module, target)}: hip {module.source}\n")
            rules.append(f" flags = --offload-arch={target} {module.flags}\n")
    (bench.folder / "build.ninja").write_text("".join(rules))
    return bench.run(["ninja", JOBS])
