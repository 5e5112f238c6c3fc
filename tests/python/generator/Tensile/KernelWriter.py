"""Writes, assembles and links one kernel."""

import os
import random
import subprocess
from collections.abc import MutableMapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .Common import globalParameters
from .TensileInstructions.Base import Instructions

Kernel = MutableMapping[str, Any]
alias = globalParameters

_KERNEL = """.globl {name}
.protected {name}
.p2align 8
.type {name},@function
{name}:
{code}
s_endpgm
.rodata
.p2align 6
.amdhsa_kernel {name}
.amdhsa_next_free_vgpr 4
.amdhsa_next_free_sgpr 8
.amdhsa_accum_offset 4
.end_amdhsa_kernel
.amdgpu_metadata
---
amdhsa.version: [1, 1]
amdhsa.kernels:
- {{.name: {name}, .symbol: {name}.kd, .kernarg_segment_size: 0, .kernarg_segment_align: 8,
   .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .wavefront_size: 64,
   .sgpr_count: 8, .vgpr_count: 4, .max_flat_workgroup_size: 64}}
...
.end_amdgpu_metadata
"""


class KernelWriter:
    def __init__(self) -> None:
        self.ti: Instructions | None = None
        self.states = SimpleNamespace()

    def getKernelName(self, kernel: Kernel) -> str:
        return str(kernel["name"])

    def _getKernelSource(self, kernel: Kernel) -> str:
        name = self.getKernelName(kernel)
        with open(os.getenv("TENSILE_LOG", "generated"), "a") as log:
            log.write(name + "\n")
        self.states = SimpleNamespace(version="gfx90a", kernel=kernel)
        kernel["registers"] = len(name)
        value = kernel["value"] + int(globalParameters["Offset"]) + int(os.getenv("UNSEEN", "0"))
        value += len(eval(kernel.get("reads", "''")))
        if value < 0:
            raise RuntimeError("the kernel does not fit")
        label = f"label_{random.getrandbits(64)}"
        body = kernel.get("line", "s_nop 0")
        return _KERNEL.format(name=name, code=f"{label}:\ns_mov_b32 s0, {value}\n{body}")

    def build(self, kernel: Kernel) -> str:
        name, folder = self.getKernelName(kernel), globalParameters["WorkingPath"]
        try:
            Path(folder, f"{name}.s").write_text(self._text(kernel))
        except RuntimeError:
            return f"{name} rejected"
        clang = [globalParameters["AssemblerPath"], "-target", "amdgcn-amd-amdhsa"]
        assemble = [
            "-x",
            "assembler",
            "-mcode-object-version=4",
            f"-mcpu={self.states.version}",
            "-c",
        ]
        subprocess.check_call([*clang, *assemble, "-o", f"{name}.o", f"{name}.s"], cwd=folder)
        subprocess.check_call([*clang, "-o", f"{name}.co", f"{name}.o"], cwd=folder)
        return f"{name} {self.states.kernel.get('registers')}"

    def _text(self, kernel: Kernel) -> str:
        if "by hand" not in kernel:
            return self._getKernelSource(kernel)
        self.states = SimpleNamespace(version="gfx90a", kernel=kernel)
        return _KERNEL.format(name=self.getKernelName(kernel), code=kernel["by hand"])
