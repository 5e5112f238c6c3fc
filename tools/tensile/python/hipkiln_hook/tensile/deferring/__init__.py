"""`--tensile --on-demand`: lets the generator write its tables, and leaves its kernels for later.

The generator runs as ever, but gets a stand-in for each kernel's text. `commands` follows that
through the assembler and the linker, and so learns both what the generator would have run, and which
file would have held the kernel. `plan` hands all that to hipkiln, which writes those files.
"""

from __future__ import annotations

import functools
import inspect
import os
import re
import sys
from pathlib import Path
from typing import Any, Callable

from ..hashing import fresh_copy
from ..labels import bare
from ..releases import Release, find, replace
from ..sources import Sources
from . import plan
from .commands import Commands
from .kernels import DeferredKernels

_Function = Callable[..., Any]


def is_wanted() -> bool:
    return bool(os.environ.get("HIPKILN_ON_DEMAND") or os.environ.get("HIPKILN_KERNELS"))


def obstacle(release: Release) -> str | None:
    """Why this run's kernels cannot be deferred."""
    for function in (release.write, release.collect, release.map):
        if not find(function):
            return f"this Tensile has no {function}"
    if any(word.startswith("--embed-library") for word in sys.argv):
        return "--embed-library puts them where a program does not load them from a file"
    if os.uname().machine != "x86_64":
        return "the host is not x86-64"
    return None


class Deferral:
    """It only acts while the generator's one function that writes all code is running."""

    def __init__(self, sources: Sources, release: Release) -> None:
        self._sources = sources
        self._release = release
        self._kernels: DeferredKernels | None = None
        # By the name of a file of code, the writers of its solutions' helper kernels.
        self._helpers: dict[str, dict[int, Any]] = {}
        self.commands = Commands()

    def adapt(self) -> None:
        """It comes after the other adaptations, which serve whatever is not deferred."""
        release = self._release
        for name, wrap in [
            (release.collect, self._collecting),
            (release.write, self._writing),
            (release.map, self._mapping),
            (release.process, self._processing),
        ]:
            function = find(name)
            replace(function, functools.wraps(function)(wrap(function)))
        generate = find(release.generate)
        writer_class = find("KernelWriter:KernelWriter")
        setattr(writer_class, generate.__name__, self._generating(generate))
        # It would stand in the commands that are kept for later, and has nothing to do now.
        os.environ.pop("Tensile_ASM_COMPILER_LAUNCHER", None)

    def _collecting(self, collect: _Function) -> _Function:
        def collect_helpers(solutions: Any) -> Any:
            for solution in solutions:
                writers = self._helpers.setdefault(solution.get("codeObjectFile") or "", {})
                writers.update({id(it): it for it in solution.getHelperKernelObjects()})
            return collect(solutions)

        return collect_helpers

    def _writing(self, write: _Function) -> _Function:
        def write_deferred(output: str, *args: Any, **options: Any) -> Any:
            # A tuning run must know which kernels fail, and drops them from its tables.
            is_tuning = options.get("errorTolerant")
            if is_tuning or find("Common:globalParameters").get("GenerateSourcesAndExit"):
                return write(output, *args, **options)
            self._kernels = kernels = DeferredKernels(self._sources, self._release, self.commands)
            try:
                result = write(output, *args, **options)
            finally:
                self._kernels = None
            folder = Path(output, "library").absolute()
            plan.hand_over(folder, kernels, self.commands, self._companions())
            return result

        return write_deferred

    def _mapping(self, parallel_map: _Function) -> _Function:
        def map_here(*args: Any, **options: Any) -> Any:
            """Deferring a kernel takes less than sending it to a worker would."""
            given = inspect.signature(parallel_map).bind(*args, **options).arguments
            if not self._kernels or not given.get("message", "").startswith("Generating"):
                return parallel_map(*args, **options)
            if given.get("multiArg", True):
                return [given["function"](*task) for task in given["objects"]]
            return [given["function"](task) for task in given["objects"]]

        return map_here

    def _processing(self, process: _Function) -> _Function:
        own = inspect.unwrap(process)
        signature = inspect.signature(own)

        def process_copies(*args: Any, **options: Any) -> Any:
            """A worker would have had copies, so nothing that it does reaches the tables."""
            if not self._kernels:
                return process(*args, **options)
            given = signature.bind(*args, **options).arguments
            return own(**fresh_copy({**given, "kernel": bare(given["kernel"])}))

        return process_copies

    def _generating(self, generate: _Function) -> _Function:
        @functools.wraps(generate)
        def generate_later(writer: Any, kernel: Any) -> Any:
            if not self._kernels or kernel.get("KernelLanguage") == "Source":
                return generate(writer, kernel)
            return self._kernels.defer(inspect.unwrap(generate), writer, kernel)

        return generate_later

    def _companions(self) -> dict[str, set[str]]:
        """By the name of a file of code, the helper kernels that its solutions may launch."""
        declared: dict[str, list[str]] = {}
        companions: dict[str, set[str]] = {}
        for file, writers in self._helpers.items():
            companions[file] = set()
            for writer in writers.values():
                name = writer.getKernelName()
                if name not in declared:
                    header = fresh_copy(writer).getHeaderFileString()
                    declared[name] = re.findall(r"__global__\s+void\s+(\w+)", header)
                companions[file].update(declared[name])
        return companions
