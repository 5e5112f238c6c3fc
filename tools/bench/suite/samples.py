"""Samples of other people's projects. Each is drawn evenly from all its HIP files, by name."""

import itertools
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import ggml
from .bench import CLANG, DEPS

SIZE = 15
SOURCES = DEPS / "projects"
ROCM = SOURCES / "rocm"
COMPILER = f"{CLANG} --rocm-path={ROCM} -isystem {ROCM}/include -D__HIP_PLATFORM_AMD__"


@dataclass
class Unit:
    """One compile, without its targets and its output."""

    folder: Path
    command: str


# Makes a configured checkout in a folder, and gives all of its HIP compiles.
Project = Callable[[Path], list[Unit]]


def draw(units: list[Unit], count: int = SIZE) -> list[Unit]:
    """The middle one of each of `count` equal parts."""
    count = min(count, len(units))
    return [units[(2 * part + 1) * len(units) // (2 * count)] for part in range(count)]


def fill_in(template: Path, output: Path) -> None:
    """Writes a header of version numbers, which no kernel depends on."""
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(re.sub(r"@\w+@", "1", template.read_text()))


def in_build_folder(checkout: Path, flags: str, sources: list[Path]) -> list[Unit]:
    """As CMake compiles: by absolute paths, from a folder of its own."""
    (checkout / "build").mkdir(exist_ok=True)
    return [Unit(checkout / "build", f"{flags} -c {source}") for source in sorted(sources)]


def hypre(checkout: Path) -> list[Unit]:
    """The lines are those of its own configure script and Makefiles."""
    shutil.copytree(SOURCES / "hypre/src", checkout)
    configure = ["./configure", "--with-hip", "--without-MPI", "--disable-fortran"]
    configure += [f"ROCM_PATH={ROCM}", f"CUCC={COMPILER}"]
    subprocess.run(configure, cwd=checkout, check=True, capture_output=True)
    units = []
    for makefile in sorted(checkout.glob("*/Makefile")):
        if "CUFILES" not in makefile.read_text():
            continue
        # It fails for want of the other folders' libraries, once it has printed the compiles.
        plan = subprocess.run(
            ["make", "-nk"], check=False, cwd=makefile.parent, capture_output=True, text=True
        )
        for line in sorted(plan.stdout.splitlines()):
            if " -x hip " in line and " -c " in line:
                words = shlex.split(line)
                del words[words.index("-o") :]
                units.append(Unit(makefile.parent, shlex.join(words)))
    return units


def rocsparse(checkout: Path) -> list[Unit]:
    shutil.copytree(SOURCES / "rocsparse/library", checkout)
    made = checkout / "build/include"
    fill_in(checkout / "include/rocsparse-version.h.in", made / "rocsparse/rocsparse-version.h")
    export = '#define ROCSPARSE_EXPORT __attribute__((visibility("default")))\n'
    (made / "rocsparse/rocsparse-export.h").write_text(export)
    flags = f"{COMPILER} -x hip -O3 -DNDEBUG -std=c++14 -fPIC -fvisibility=hidden -Wall"
    flags += f" -I{checkout}/src/include -I{checkout}/include -I{made}/rocsparse -I{made}"
    names = re.findall(r"src/\S+\.cpp", (checkout / "src/CMakeLists.txt").read_text())
    return in_build_folder(checkout, flags, [checkout / name for name in names])


def rocthrust(checkout: Path) -> list[Unit]:
    """Its examples."""
    for part in ("thrust", "examples"):
        shutil.copytree(SOURCES / "rocthrust" / part, checkout / part)
    made = checkout / "build/include"
    fill_in(checkout / "thrust/rocthrust_version.hpp.in", made / "thrust/rocthrust_version.hpp")
    flags = f"{COMPILER} -x hip -O3 -DNDEBUG -std=c++14 -I{checkout} -I{made}"
    rules = (checkout / "examples/CMakeLists.txt").read_text()
    names = re.findall(r'^add_thrust_example\("(\w+)"\)', rules, re.MULTILINE)
    return in_build_folder(checkout, flags, [checkout / f"examples/{name}.cu" for name in names])


def ggml_hip(checkout: Path) -> list[Unit]:
    """The files that a default build of its HIP back end compiles."""
    shutil.copytree(DEPS / "ggml-new/source", checkout)
    folder = checkout / "src/ggml-cuda"
    sources = [*folder.glob("*.cu")]
    for kind in ("fattn-mma", "fattn-tile", "mmq", "mmf"):
        sources += folder.glob(f"template-instances/{kind}*.cu")
    built = ("q4_0", "q8_0", "f16", "bf16")
    for kind in built:
        sources.append(folder / f"template-instances/fattn-vec-instance-{kind}-{kind}.cu")
    flags = f"{ggml.COMPILER} {ggml.flags(checkout)} '-DGGML_CUDA_FA_QUANTS=\"default\"'"
    for keys, values in itertools.product([*built, "q4_1", "q5_0", "q5_1"], repeat=2):
        is_built = keys == values and keys in built
        flags += f" -DGGML_CUDA_FA_{keys.upper()}_{values.upper()}={is_built:d}"
    return in_build_folder(checkout, flags, sources)


PROJECTS: dict[str, Project] = {
    "hypre": hypre,
    "rocsparse": rocsparse,
    "rocthrust": rocthrust,
    "ggml": ggml_hip,
}
