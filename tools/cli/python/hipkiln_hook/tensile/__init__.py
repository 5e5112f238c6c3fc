"""`hipkiln run --tensile`: recognises hipBLASLt's kernel generator, and adapts it from outside."""

from __future__ import annotations

import functools
import gc
import inspect
import os
import random
import re
import shlex
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from .. import warn
from ..cache import Cache
from ..records import record
from .assembler import CachedCommands
from .kernels import Kernels, isolated
from .memo import Memo
from .sources import Sources

# What is replaced or relied on, with its exact parameters.
_FUNCTIONS = {
    "TensileCreateLibrary:processKernelSource": "kernel kernelWriterAssembly ti",
    "Common:ParallelMap2": "function objects message enable multiArg return_as",
    "KernelWriter:KernelWriter._getKernelSource": "self kernel",
    "KernelWriter:KernelWriter.getKernelName": "self kernel",
}
_VALUES = [
    "TensileCreateLibrary:generateLogicDataAndSolutions",
    "Common:globalParameters",
    "KernelWriter:subprocess",
    "TensileInstructions.Base:subprocess",
]


def adapt(library: Any) -> None:
    record("met")
    if not (folder := os.environ.get("HIPKILN_TENSILE")):
        return None
    if problem := _incompatibility():
        return _decline(f"this Tensile is not one that hipkiln knows ({problem})")
    sources = Sources(Path(library.__file__).parent)
    if problem := sources.problem:
        return _decline(problem)
    try:
        memo = Memo(Cache(folder), sources.digest)
    except OSError as error:
        return _decline(f"{error}; let the HIPKILN_EXE of `hipkiln run` through to this program")
    if problem := memo.earlier_mismatch():
        return _decline(f"{problem} in an earlier build; `hipkiln cache clear` forgets that")

    common, writer = _find("Common:"), _find("KernelWriter:")
    commands = CachedCommands(memo)
    writer.subprocess = _find("TensileInstructions.Base:").subprocess = commands
    Kernels(memo, sources, common).adapt(writer.KernelWriter)
    library.processKernelSource = isolated(library.processKernelSource)
    _fix_order(library, common)
    launcher = shlex.join([os.environ["HIPKILN_EXE"], "cc"])
    os.environ.setdefault("Tensile_CXX_COMPILER_LAUNCHER", launcher)
    # What exists now lives to the end, and the library's tables only grow.
    gc.freeze()
    gc.set_threshold(200_000, 20, 100)


def _decline(reason: str) -> None:
    warn(f"--tensile caches nothing: {reason}")
    record(f"declined: {' '.join(reason.split())}")
    # Workers need not find that out again.
    os.environ["HIPKILN_TENSILE"] = ""


def _find(name: str) -> Any:
    module, _, path = name.partition(":")
    found = sys.modules.get(f"Tensile.{module}")
    for part in filter(None, path.split(".")):
        found = getattr(found, part, None)
    return found


def _incompatibility() -> str | None:
    if "rocisa" in sys.modules:
        return "it generates kernels in the native module rocisa"
    for name, parameters in _FUNCTIONS.items():
        found = _find(name)
        if not callable(found) or list(inspect.signature(found).parameters) != parameters.split():
            return f"it has no {name}({parameters.replace(' ', ', ')})"
    return next((f"it has no {name}" for name in _VALUES if _find(name) is None), None)


def _fix_order(library: Any, common: ModuleType) -> None:
    """Keeps the order of a folder, of finishing workers and of sets out of the output."""
    load, parallel_map = library.generateLogicDataAndSolutions, common.ParallelMap2

    @functools.wraps(load)
    def load_sorted(files: list[str], *args: object, **options: object) -> Any:
        random.seed(0)
        return load(sorted(files), *args, **options)

    @functools.wraps(parallel_map)
    def map_in_order(*args: Any, **options: Any) -> Any:
        if options.get("return_as", "list") != "list":
            # For a generator from an older joblib, Tensile turns to a pool of its own.
            release = tuple(map(int, re.findall(r"\d+", import_module("joblib").__version__)[:2]))
            options["return_as"] = "generator" if release >= (1, 4) else "list"
        return parallel_map(*args, **options)

    library.generateLogicDataAndSolutions = load_sorted
    vars(common)["ParallelMap2"] = map_in_order
    os.environ.setdefault("PYTHONHASHSEED", "0")
