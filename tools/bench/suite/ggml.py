"""Heavy files of ggml's HIP back end: cold, and after three kinds of change in one folder."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .bench import CLANG, DEPS, ROCM, ROOT, Bench, Cost, compiled

HIPBLAS = DEPS / "hipblas/usr"
NEWEST = DEPS / "newest"
COMPILER = f"{CLANG} --rocm-path={HIPBLAS} -isystem {HIPBLAS}/include"
COMPILER += f" --rocm-device-lib-path={ROCM}/amdgcn/bitcode"
# One in six of each class of the 144 files that a default build compiles.
CLASSES = {
    "{}": "acc clamp diagmask im2col norm pad rope scale sumrows cpy binbcast",
    "template-instances/fattn-vec-instance-{}": "f16-f16",
    "template-instances/mmf-instance-ncols_{}": "2 8 13",
    "template-instances/mmq-instance-{}": "iq3_s q4_1 q5_k q8_0",
    "template-instances/fattn-tile-instance-{}": "dkq72-dv72 dkq128-dv128",
    "template-instances/fattn-mma-f16-instance-{}": "ncols1_2-ncols2_8 ncols1_8-ncols2_4 "
    "ncols1_16-ncols2_1",
}
FILES = [form.format(name) for form, names in CLASSES.items() for name in names.split()]
FEW = ["norm", "scale", "cpy"]
FEW += [f"template-instances/{name}" for name in ("mmq-instance-q4_1", "mmq-instance-q8_0")]

HOST_FUNCTION = "\n// Twice as much.\nstatic inline int ggml_twice(int x) { return 2 * x; }\n"
# It is in the template that loads the tiles of one type of weights, on AMD's matrix cores.
KERNEL_EDIT = ("(qs0 >> 4) & 0x0F0F0F0F;", "(qs0 >> 3) & 0x0F0F0F0F;")


def ggml(bench: Bench) -> None:
    """24 files, with clang 19 and HIP 6.4."""
    compare(bench, COMPILER, FILES)


def ggml_newest(bench: Bench) -> None:
    """Five files, with clang 23 and HIP 7.2."""
    # HIP 7.2's half types use these functions, which clang 23 no longer declares.
    text = "typedef _Float16 Halves __attribute__((ext_vector_type(2)));\n"
    text += "typedef short Shorts __attribute__((ext_vector_type(2)));\n"
    declarations = ["float __ockl_fdot2(Halves, Halves, float, bool)"]
    declarations.append("Shorts __ocml_isinf_2f16(Halves)")
    for suffix, kind in (("f16", "_Float16"), ("2f16", "Halves"), ("f32", "float")):
        declarations.append(f"{kind} __ocml_fma_{suffix}({kind}, {kind}, {kind})")
        for name in ("cos", "sin", "exp", "exp2", "exp10", "log", "log2", "log10", "sqrt", "rsqrt"):
            declarations.append(f"{kind} __ocml_{name}_{suffix}({kind})")
    text += "".join(f'extern "C" __attribute__((device)) {line};\n' for line in declarations)
    # Nor does it convert the vectors that ggml gives this built-in function.
    name, cast = "__builtin_amdgcn_mfma_f32_16x16x16bf16_1k", "__builtin_bit_cast(Quarters, {})"
    text += "typedef short Quarters __attribute__((ext_vector_type(4)));\n"
    text += (
        f"#define {name}(a, b, ...) {name}({cast.format('a')}, {cast.format('b')}, __VA_ARGS__)\n"
    )
    (bench.folder / "mended/hip").mkdir(parents=True)
    header = bench.folder / "mended/hip/hip_fp16.h"
    header.write_text(f"#pragma once\n{text}#include_next <hip/hip_fp16.h>\n")
    flags = f"--rocm-path={NEWEST} -isystem {bench.folder}/mended -isystem {NEWEST}/include"
    compare(bench, f"{NEWEST}/llvm/bin/clang++ {flags} -idirafter {HIPBLAS}/include", FEW)


def compare(bench: Bench, compiler: str, names: list[str]) -> None:
    subprocess.run([ROOT / "tools/setup", "ggml"], check=True)
    source = bench.folder / "source"
    launchers = {"plain": "", "ccache": "ccache"}
    launchers |= {tool: f"{bench.hipkiln} cc" for tool in ("hipkiln", "named")}
    for tool, launcher in launchers.items():
        write_rules(bench, tool, f"{launcher} {compiler}", names)

    shutil.copytree(DEPS / "ggml-old/source", source)
    build_all(bench, "cold", 0.85)
    size = sum(path.stat().st_size for path in (bench.folder / "cache").rglob("*"))
    bench.row("cold: hipkiln's cache", f"{size / 2**20:.0f} MiB")

    shutil.rmtree(source)
    shutil.copytree(DEPS / "ggml-new/source", source, copy_function=shutil.copy)
    build_all(bench, "the upgrade", 0.65)

    with (source / "src/ggml-cuda/common.cuh").open("a") as common:
        common.write(HOST_FUNCTION)
    build_all(bench, "a comment and a host function", 0.25)
    count = sum(job["target"] != "host" and not job.get("cut_off") for job in compiles(bench))
    bench.row("a comment and a host function: device back ends", f"{count} of {len(names)}")

    before = objects(bench, "plain")
    tiles = source / "src/ggml-cuda/mmq-load-tiles.cuh"
    head, name, tail = tiles.read_text().partition("void ggml_cuda_mmq_load_tiles_q4_1(")
    tiles.write_text(head + name + tail.replace(*KERNEL_EDIT, 1))
    build_all(bench, "an edit to one template", None)
    changed = {name for name, code in objects(bench, "plain").items() if code != before[name]}
    jobs = compiles(bench)
    ran = {job["module"] for job in jobs if not job.get("cut_off")}
    figure = f"{len(ran)} of {len({job['module'] for job in jobs})} compiled again"
    goal = f"the {len(changed)} whose code changed"
    bench.row("an edit to one template: back ends", figure, goal, bool(ran) and ran == changed)


def compiles(bench: Bench) -> list[Any]:
    """Those that ran in hipkiln's last build, if only as a front end."""
    jobs = compiled(json.loads((bench.folder / "report.json").read_text()))
    return [job for job in jobs if job["kind"] == "compile"]


def flags(source: Path) -> str:
    return (
        f"-x hip -O3 -std=gnu++17 -fPIC -I{source}/include -I{source}/src "
        "-DGGML_USE_HIP -DGGML_HIP_NO_VMM -D__HIP_PLATFORM_AMD__ -DNDEBUG"
    )


def write_rules(bench: Bench, tool: str, compiler: str, names: list[str]) -> None:
    source = bench.folder / "source"
    compiler += f" {flags(source)} --offload-arch=gfx90a"
    # With a fixed unit id, whole objects can be compared.
    command = f"{compiler} -cuid=$id -MD -MF $out.d -c $in -o $out"
    rules = f"builddir = {tool}\nrule hip\n command = {command}\n depfile = $out.d\n deps = gcc\n"
    for number, name in enumerate(names):
        rules += f"build {tool}/{Path(name).name}.o: hip {source}/src/ggml-cuda/{name}.cu\n"
        rules += f" id = {number}\n"
    (bench.folder / f"{tool}.ninja").write_text(rules)


def build_all(bench: Bench, what: str, most: float | None) -> None:
    """All build at once, so that the machine's changes of speed hit each alike.

    `most` is the limit for the build that names ggml's common header.
    """

    def build(tool: str) -> Cost:
        ninja = ["ninja", "-j1", "-f", f"{tool}.ninja"]
        if tool == "hipkiln":
            return bench.run([bench.hipkiln, "run", "--report", "report.json", "--", *ninja])
        if tool == "named":
            run = [str(bench.hipkiln), "run", "--precompile", "common.cuh", "--"]
            return bench.run(["env", f"HIPKILN_CACHE={bench.folder}/cache-named", *run, *ninja])
        return bench.run(ninja)

    with ThreadPoolExecutor(4) as threads:
        plain, ccache, ours, named = threads.map(build, ("plain", "ccache", "hipkiln", "named"))
    bench.row(f"{what}: plain", f"{plain.cpu:.1f} CPU s")
    bench.ratio(f"{what}: ccache", ccache, plain, "plain")
    bench.ratio(f"{what}: hipkiln", ours, plain, "plain")
    bench.ratio(f"{what}: hipkiln, with common.cuh named", named, plain, "plain", most)
    pairs = []
    for tool in ("hipkiln", "named"):
        found = objects(bench, tool)
        pairs += [(found[name], code) for name, code in objects(bench, "plain").items()]
    same = sum(one == other for one, other in pairs)
    bench.row(f"{what}: identical objects", f"{same} of {len(pairs)}", "all", same == len(pairs))


def objects(bench: Bench, tool: str) -> dict[str, bytes]:
    return {path.stem: path.read_bytes() for path in (bench.folder / tool).glob("*.o")}
