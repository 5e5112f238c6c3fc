"""Writes a library's files of code, its helper kernels and its tables, for bf16 and TN."""

import os
import shlex
import subprocess
from collections import UserDict
from pathlib import Path
from typing import Any

import msgpack  # type: ignore[import-untyped]

from .Common import globalParameters

_BUNDLER = ["clang-offload-bundler-19", "--type=o"]
_TARGET = "hipv4-amdgcn-amd-amdhsa--gfx90a"
_TYPES = dict.fromkeys(["aType", "bType", "dType"], "BFloat16")
_PROBLEM = {"operationIdentifier": "Contraction_l_Alik_Bljk_Cijk_Dijk", **_TYPES}


class Helper:
    def __init__(self, name: str) -> None:
        self._name = name

    def getKernelName(self) -> str:
        return self._name

    def getHeaderFileString(self) -> str:
        return f'extern "C"\n__global__ void {self._name}()'

    def source(self) -> str:
        """It is long enough to be deferred."""
        body = f'#define STEP {len(self._name)}\n  asm volatile(NOP :: "n"(STEP));\n#undef STEP'
        return f"{self.getHeaderFileString()}\n{{\n{body}\n  // {'-' * 300_000}\n}}\n"


class Solution(UserDict[str, Any]):
    def getHelperKernelObjects(self) -> list[Helper]:
        return [Helper(name) for name in self.get("helpers", [])]


def _by_file(solutions: list[Solution]) -> dict[str, list[Solution]]:
    files: dict[str, list[Solution]] = {}
    for solution in solutions:
        files.setdefault(solution["codeObjectFile"], []).append(solution)
    return files


def link(output: Path, kernels: list[Solution]) -> None:
    clang = [globalParameters["AssemblerPath"], "-target", "amdgcn-amd-amdhsa"]
    for file, own in _by_file(kernels).items():
        objects = [f"{kernel['name']}.o" for kernel in own]
        subprocess.check_call([*clang, "-o", f"{file}.raw", *objects], cwd=output)
        inputs = ["--input=/dev/null", f"--input={output}/{file}.raw"]
        targets = f"--targets=host-x86_64-unknown-linux-gnu,{_TARGET}"
        subprocess.check_output(
            [*_BUNDLER, targets, *inputs, f"--output={output}/library/{file}.co"]
        )


def compile_helpers(output: Path, helpers: list[Helper]) -> None:
    header = '#include <hip/hip_runtime.h>\n#define NOP "s_nop %0"\n'
    (output / "Kernels.h").write_text(header + os.getenv("MORE_HEADER", ""))
    source = '#include "Kernels.h"\n' + "".join(helper.source() for helper in helpers)
    (output / "Kernels.cpp").write_text(source)
    launcher = shlex.split(os.getenv("Tensile_CXX_COMPILER_LAUNCHER", ""))
    flags = ["--cuda-device-only", "-x", "hip", "-O3", "-I", str(output), "--offload-arch=gfx90a"]
    files = [f"{output}/Kernels.cpp", "-c", "-o", f"{output}/Kernels.o"]
    subprocess.check_call([*launcher, globalParameters["AssemblerPath"], *flags, *files])
    files = [f"--input={output}/Kernels.o", f"--output={output}/library/Kernels.hsaco"]
    subprocess.check_call([*_BUNDLER, f"--targets={_TARGET}", *files, "--unbundle"])


def write_tables(output: Path, solutions: list[Solution]) -> None:
    """A file's first solution gives its `kind` and any count of compute `units`."""
    rows = []
    for file, own in _by_file(solutions).items():
        described = [_describe(index, solution) for index, solution in enumerate(own)]
        properties = ["FreeSizeA", "FreeSizeB", "BatchSize", "BoundSize"]
        table = {
            "type": "Matching",
            "distance": own[0].get("kind", "GridBased"),
            "properties": [{"type": name} for name in properties],
            "table": [{"key": it["size"], "index": index} for index, it in enumerate(own)],
        }
        packed = msgpack.packb({"solutions": described, "library": table})
        (output / f"library/{file}.dat").write_bytes(packed)
        hardware = [{"type": "Processor", "value": "gfx90a"}]
        if "units" in own[0]:
            hardware.append({"type": "CUCount", "value": own[0]["units"]})
        predicate = {"type": "AMDGPU", "value": {"type": "And", "value": hardware}}
        rows.append({"predicate": predicate, "library": {"type": "Placeholder", "value": file}})
    root = {"solutions": [], "library": {"type": "Hardware", "rows": rows}}
    (output / "library/TensileLibrary_lazy_gfx90a.dat").write_bytes(msgpack.packb(root))


def _describe(index: int, solution: Solution) -> dict[str, object]:
    multiple = {"type": "Free0SizeMultiple", "index": 0, "value": solution.get("multiple", 1)}
    return {
        "index": index,
        "kernelName": solution["name"],
        "problemType": _PROBLEM,
        "problemPredicate": {"type": "And", "value": [multiple]},
        "sizeMapping": {"globalSplitU": solution.get("split", 1)},
        # What generating does to a solution must not reach the tables.
        "fields": sorted(solution),
    }
