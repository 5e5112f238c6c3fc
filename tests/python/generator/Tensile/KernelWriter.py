"""Writes, assembles and links one kernel."""

import os
import random
import subprocess
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .Common import globalParameters
from .TensileInstructions.Base import Instructions

Kernel = dict[str, Any]
alias = globalParameters


class KernelWriter:
    def __init__(self) -> None:
        self.ti: Instructions | None = None
        self.states = SimpleNamespace()

    def getKernelName(self, kernel: Kernel) -> str:
        return str(kernel["name"])

    def _getKernelSource(self, kernel: Kernel) -> str:
        name = self.getKernelName(kernel)
        with open("generated", "a") as log:
            log.write(name + "\n")
        self.states = SimpleNamespace(version="gfx90a", kernel=kernel)
        kernel["registers"] = len(name)
        value = kernel["value"] + int(globalParameters["Offset"]) + int(os.getenv("UNSEEN", "0"))
        value += len(eval(kernel.get("reads", "''")))
        if value < 0:
            raise RuntimeError("the kernel does not fit")
        label = f"label_{random.getrandbits(64)}"
        body = kernel.get("line", "s_nop 0")
        return f".globl {name}\n{name}:\n{label}:\ns_mov_b32 s0, {value}\n{body}\ns_endpgm\n"

    def build(self, kernel: Kernel) -> str:
        name, folder = self.getKernelName(kernel), globalParameters["WorkingPath"]
        try:
            Path(folder, f"{name}.s").write_text(self._getKernelSource(kernel))
        except RuntimeError:
            return f"{name} rejected"
        clang = [globalParameters["AssemblerPath"], "-target", "amdgcn-amd-amdhsa"]
        assemble = ["-x", "assembler", f"-mcpu={self.states.version}", "-c"]
        subprocess.check_call([*clang, *assemble, "-o", f"{name}.o", f"{name}.s"], cwd=folder)
        subprocess.check_call([*clang, "-o", f"{name}.co", f"{name}.o"], cwd=folder)
        return f"{name} {self.states.kernel['registers']}"
