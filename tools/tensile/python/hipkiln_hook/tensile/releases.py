"""The generators whose kernels are cached one by one, and how each is recognised."""

from __future__ import annotations

import inspect
import sys
from typing import Any, NamedTuple


class Release(NamedTuple):
    """Each function is written as `module:name`, followed by its exact parameters."""

    # Does all the work for one kernel, as a task of a pool.
    process: str
    # Gives a kernel's text.
    generate: str
    # If it merges logic in any order: what loads the files, and what runs its tasks.
    unordered: tuple[str, str] | None
    # Whether a writer keeps what it learns in its `states`, rather than in itself.
    has_states: bool
    # Whether each kernel is also linked alone.
    links_each: bool
    # Only deferring needs the rest. This finds the solutions' kernels and helper kernels.
    collect: str
    # Writes all code into the folder `library` of its first argument.
    write: str
    # Runs that function's tasks.
    map: str


_MAP = "Common:ParallelMap2 function objects message enable multiArg return_as"
_NAME = "KernelWriter:KernelWriter.getKernelName self kernel"

_RELEASES = [
    # hipBLASLt 6.3 and 6.4.
    Release(
        "TensileCreateLibrary:processKernelSource kernel kernelWriterAssembly ti",
        "KernelWriter:KernelWriter._getKernelSource self kernel",
        ("TensileCreateLibrary:generateLogicDataAndSolutions", _MAP),
        has_states=True,
        links_each=True,
        collect="TensileCreateLibrary:generateKernelObjectsFromSolutions",
        write="TensileCreateLibrary:writeSolutionsAndKernels",
        map="Common:ParallelMap2",
    ),
    # hipBLASLt of February 2025.
    Release(
        "TensileCreateLibrary.Run:processKernelSource kernelWriterAssembly ti kernel",
        "KernelWriter:KernelWriter._getKernelSource self kernel",
        ("TensileCreateLibrary.Run:generateLogicDataAndSolutions", f"{_MAP} procs"),
        has_states=True,
        links_each=False,
        collect="TensileCreateLibrary.Run:generateKernelObjectsFromSolutions",
        write="TensileCreateLibrary.Run:writeSolutionsAndKernelsTCL",
        map="Common:ParallelMap2",
    ),
    # Classic Tensile, which rocBLAS uses.
    Release(
        "TensileCreateLibrary:processKernelSource kernel kernelWriterSource kernelWriterAssembly",
        "KernelWriter:KernelWriter.getKernelSource self kernel",
        None,
        has_states=False,
        links_each=True,
        collect="TensileCreateLibrary:generateKernelObjectsFromSolutions",
        write="TensileCreateLibrary:writeKernels",
        map="Common:ParallelMap",
    ),
]


class UnknownReleaseError(Exception):
    """Says how the generator differs from those that are known."""


def recognise(package: str) -> Release:
    """The release of the generator that has just been imported."""
    if "rocisa" in sys.modules:
        raise UnknownReleaseError("it generates kernels in the native module rocisa")
    if package != "Tensile":
        raise UnknownReleaseError(f"its package is named {package}")
    release = _closest_release()
    needed = [release.process, release.generate, *(release.unordered or ()), _NAME]
    for function in [*needed, "Common:globalParameters"]:
        if not _has(function):
            name, *parameters = function.split()
            listed = f"({', '.join(parameters)})" if parameters else ""
            raise UnknownReleaseError(f"it has no {name}{listed}")
    return release


def _closest_release() -> Release:
    for release in _RELEASES:
        if _has(release.process):
            return release
    # The error then names what it lacks of this one.
    return _RELEASES[0]


def find(function: str) -> Any:
    """What a name of this file's form stands for, or None."""
    module, _, path = function.split()[0].partition(":")
    found = sys.modules.get(f"Tensile.{module}")
    for part in filter(None, path.split(".")):
        found = getattr(found, part, None)
    return found


def replace(old: object, new: object) -> None:
    """Rebinds every name that one of the generator's modules has for an object."""
    for name, module in list(sys.modules.items()):
        if name.startswith("Tensile."):
            names = vars(module)
            names.update({alias: new for alias, value in names.items() if value is old})


def _has(function: str) -> bool:
    found = find(function)
    parameters = function.split()[1:]
    if not parameters:
        return found is not None
    return callable(found) and list(inspect.signature(found).parameters) == parameters
