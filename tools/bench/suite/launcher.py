"""Unmodified projects through `hipkiln cc`."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

from . import sources
from .bench import CLANG, DEPS, JOBS, NINE, ROOT, Bench, Cost, compiled

NEWEST = DEPS / "newest"


LIBRARIES = """\
file(GLOB folders LIST_DIRECTORIES true library*)
foreach(folder ${folders})
  get_filename_component(name ${folder} NAME)
  file(GLOB kernels ${folder}/*.hip)
  add_library(${name} STATIC ${kernels})
  target_include_directories(${name} PRIVATE ${folder}/include)
  target_compile_definitions(${name} PRIVATE ${name}_VERSION=1)
endforeach()
"""


def write_project(bench: Bench) -> None:
    """The tests' CMake project, and 8 libraries with an include folder and a macro each."""
    shutil.copytree(ROOT / "tests/cmake", bench.folder, dirs_exist_ok=True)
    with (bench.folder / "CMakeLists.txt").open("a") as file:
        file.write(LIBRARIES)
    texts = list(sources.everyday().items())[::2]
    for number in range(8):
        folder = bench.folder / f"library{number}"
        (folder / "include").mkdir(parents=True)
        (folder / "include/version.h").write_text(f"enum {{ version = {folder.name}_VERSION }};\n")
        own = {name: f'#include "version.h"\n{text}' for name, text in texts[number::8]}
        sources.write(folder, own)


def cmake(bench: Bench) -> None:
    """A project of 27 small sources for three targets, with clang 19."""
    bench.env["LIBRARY_PATH"] = str(DEPS / "hipcc/lib")
    build_project(bench, CLANG)


def cmake_newest(bench: Bench) -> None:
    """The same with clang 23 and HIP 7.2."""
    bench.env |= {"ROCM_PATH": str(NEWEST), "LIBRARY_PATH": str(NEWEST / "lib")}
    # That runtime needs a newer C library than the one that the program is linked with.
    bench.env["HIPFLAGS"] = "-Wl,--allow-shlib-undefined -Qunused-arguments"
    build_project(bench, str(NEWEST / "llvm/bin/clang++"))


def build_project(bench: Bench, clang: str) -> None:
    write_project(bench)
    ours = [str(bench.hipkiln), "run", JOBS, "--report", "report.json", "--"]

    def build(under: list[str], folder: str, targets: str, launcher: str = "") -> Cost:
        settings = ["-DCMAKE_BUILD_TYPE=Release", f"-DCMAKE_HIP_COMPILER={clang}"]
        settings.append(f"-DCMAKE_HIP_ARCHITECTURES={targets}")
        settings += [f"-DCMAKE_HIP_COMPILER_LAUNCHER={launcher}"] if launcher else []
        bench.run([*under, "cmake", "-GNinja", "-B", folder, *settings])
        return bench.run([*under, "ninja", "-C", folder, *([] if under else [JOBS])])

    three = "gfx90a;gfx942;gfx1100"
    plain = build([], "plain", three)
    bench.row("cold: plain", f"{plain.cpu:.1f} CPU s")
    bench.ratio("cold: hipkiln", build(ours, "ours", three), plain, "plain", 0.35)
    bench.ratio("cold: ccache", build([], "cached", three, "ccache"), plain, "plain")
    bench.run(["ninja", "-C", "ours", "clean"])
    build(["env", "HIPKILN_VERIFY=1", *ours], "ours", three)
    verified_row(bench)
    bench.ratio("one more target", build(ours, "ours", f"{three};gfx1030"), plain, "plain")
    report = json.loads((bench.folder / "report.json").read_text())
    built = sorted({job["target"] for job in compiled(report) if job["kind"] == "compile"})
    bench.row("compiled for it", ", ".join(built), "that one alone", built == ["gfx1030"])


def verified_row(bench: Bench) -> None:
    """For a run under HIPKILN_VERIFY=1 on a warm cache, which a difference would have failed."""
    jobs = json.loads((bench.folder / "report.json").read_text())["jobs"]
    hits = sum(job["cached"] and job["kind"] in ("compile", "bundle") for job in jobs)
    # Each hit is verified, and then each whole line in the driver's order.
    verified = sum(job["kind"] == "verify" for job in jobs)
    figure = f"{verified} checks of {hits} hits"
    bench.row("verified, with no difference", figure, "every hit", 0 < hits <= verified)


def only_targets(bench: Bench) -> None:
    """A Makefile of 12 small sources that names nine targets, held to gfx90a."""
    texts = dict(list(sources.everyday().items())[::4])
    sources.write(bench.folder, texts)
    for name, targets in {"nine": NINE, "one": ["gfx90a"]}.items():
        flags = " ".join(f"--offload-arch={target}" for target in targets)
        rules = f"all: {' '.join(f'$(OUT)/{source}.o' for source in texts)}\n$(OUT)/%.o: %.hip\n"
        recipe = f"\t@mkdir -p $(OUT)\n\t$(LAUNCHER) {CLANG} -O3 {flags} -c $< -o $@\n"
        (bench.folder / name).write_text(rules + recipe)

    def ours(makefile: str, *options: str, verify: int = 0) -> list[str]:
        under = ["env", f"HIPKILN_CACHE=cache-{makefile}", f"HIPKILN_VERIFY={verify}"]
        under += [str(bench.hipkiln), "run", "-j1", *options, "--"]
        return [*under, "make", f"-f{makefile}", f"OUT={makefile}.out", "LAUNCHER=$$HIPKILN_EXE cc"]

    held = ["-t", "gfx90a", "--only-targets", "--report", "report.json"]
    commands = [ours("nine", *held), ours("one"), ["make", "-fone", "OUT=plain"]]
    commands.append(["make", "-fone", "OUT=cached", "LAUNCHER=ccache"])
    # All at once, so that the machine's changes of speed hit each alike.
    with ThreadPoolExecutor(len(commands)) as threads:
        nine, one, plain, ccache = threads.map(bench.run, commands)
    bench.row("gfx90a alone: plain", f"{plain.cpu:.1f} CPU s")
    bench.ratio("gfx90a alone: ccache", ccache, plain, "plain")
    bench.ratio("gfx90a alone: hipkiln", one, plain, "plain")
    bench.ratio("the nine, held to gfx90a", nine, one, "that", 1.05)
    bench.remove("nine.out")
    bench.run(ours("nine", *held, verify=1))
    verified_row(bench)


def hit(bench: Bench) -> None:
    """One small source for two targets, 200 times from a warm cache."""
    shutil.copy(ROOT / "tests/cmake/add.hip", bench.folder)
    line = f"{CLANG} -O3 --offload-arch=gfx90a --offload-arch=gfx1100 -MD -c add.hip"
    costs = {}
    for launcher in ("ccache", f"{bench.hipkiln} cc"):
        # Neither tool trusts the time of a file that is this new.
        bench.run(["sh", "-c", f"sleep 2; {launcher} {line}; {launcher} {line}"])
        loop = f"for _ in $(seq 200); do {launcher} {line}; done"
        costs[launcher] = bench.run(["sh", "-ec", loop])
    ccache, ours = costs.values()
    bench.row("a hit: ccache", f"{ccache.cpu * 5:.1f} CPU ms")
    bench.row("a hit: hipkiln", f"{ours.cpu * 5:.1f} CPU ms")
    bench.ratio("200 hits", ours, ccache, "ccache", 1)


def folders(bench: Bench) -> None:
    """One small source with 8,000 include folders, from an empty cache."""
    shutil.copy(ROOT / "tests/cmake/add.hip", bench.folder)
    for number in range(8000):
        (bench.folder / f"include/{number}").mkdir(parents=True)
    (bench.folder / "flags").write_text(" ".join(f"-Iinclude/{n}" for n in range(8000)))
    line = [CLANG, "-O3", "--offload-arch=gfx90a", "@flags", "-c", "add.hip"]
    plain = bench.run(line)
    bench.row("plain", f"{plain.cpu:.1f} CPU s")
    bench.ratio("cold", bench.run([bench.hipkiln, "cc", *line]), plain, "plain")
    bench.ratio("again", bench.run([bench.hipkiln, "cc", *line]), plain, "plain")
