"""Builds the kernels that the JSON files in `logic` describe, alone or as a library."""

import json
import os
import shlex
import subprocess
import time
from pathlib import Path

from . import Common, Library
from .KernelWriter import Kernel, KernelWriter
from .Library import Helper, Solution
from .TensileInstructions.Base import Instructions


def processKernelSource(
    kernel: Kernel, kernelWriterAssembly: KernelWriter, ti: Instructions
) -> str:
    kernelWriterAssembly.ti = ti
    return kernelWriterAssembly.build(kernel)


def _load(file: str) -> Kernel:
    kernel: Kernel = json.loads(Path(file).read_text())
    time.sleep(kernel.get("delay", 0))
    return kernel


def generateLogicDataAndSolutions(files: list[str]) -> list[Kernel]:
    return list(Common.ParallelMap2(_load, zip(files), return_as="generator_unordered"))


def generateKernelObjectsFromSolutions(solutions: list[Solution]) -> list[Helper]:
    return [helper for solution in solutions for helper in solution.getHelperKernelObjects()]


def writeSolutionsAndKernels(output: str, kernels: list[Solution], helpers: list[Helper]) -> None:
    ti = Instructions(Common.globalParameters["AssemblerPath"], "v_invented v0")
    unique = {kernel["name"]: kernel for kernel in kernels}
    work = [(kernel, KernelWriter(), ti) for kernel in unique.values()]
    Common.ParallelMap2(processKernelSource, work, "Generating kernels")
    Library.link(Path(output), kernels)
    Library.compile_helpers(Path(output), helpers)


def create_library(output: str) -> None:
    os.makedirs(f"{output}/library")
    Common.globalParameters.update(AssemblerPath=os.environ["CLANG"], WorkingPath=output)
    solutions = list(map(Solution, json.loads(Path("logic.json").read_text())))
    writeSolutionsAndKernels(output, solutions, generateKernelObjectsFromSolutions(solutions))
    Library.write_tables(Path(output), solutions)


def main(output: str, settings: dict[str, str]) -> None:
    os.makedirs(output, exist_ok=True)
    Common.globalParameters.update(settings, WorkingPath=output)
    ti = Instructions(settings["AssemblerPath"], settings.get("Probe", "v_invented v0"))
    files = sorted(map(str, Path("logic").iterdir()), reverse=True)
    work = [(kernel, KernelWriter(), ti) for kernel in generateLogicDataAndSolutions(files)]
    lines = Common.ParallelMap2(processKernelSource, work)
    accepted = [name for name, accepts in ti.accepts.items() if accepts]
    Path(output, "list").write_text(", ".join([*accepted, *lines]))
    if Path("helper.hip").exists():
        launcher = shlex.split(os.getenv("Tensile_CXX_COMPILER_LAUNCHER", ""))
        flags = ["--cuda-device-only", "-x", "hip", "-O3", "--offload-arch=gfx90a"]
        flags += ["-Xoffload-linker", "--build-id=sha1", "helper.hip", "-c", "-o", "helper.o"]
        subprocess.check_call([*launcher, "clang++-19", *flags])
