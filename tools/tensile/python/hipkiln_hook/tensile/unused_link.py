"""Leaves out the link of each kernel alone, where the generator never looks at its result."""

from __future__ import annotations

from typing import Any

from .. import tally
from .recognition import is_known
from .releases import find

_WRITER = "KernelWriter:KernelWriter"
# What links the library, in 6.3 and in 6.4. If it merges kernels, it takes their objects.
_READERS = (
    "TensileCreateLibrary:getAssemblyCodeObjectFiles",
    "BuildCommands.AssemblyCommands:buildAssemblyCodeObjectFiles",
)


def adapt() -> None:
    relied_on = (f"{_WRITER}._getSingleCodeObjectFile", f"{_WRITER}.getSourceFileString")
    if not is_known("link", *relied_on, *filter(find, _READERS)):
        return
    writer_class = find(_WRITER)
    original = writer_class._getSingleCodeObjectFile

    def assemble(writer: Any, kernel: Any) -> Any:
        settings = find("Common:globalParameters")
        if not settings["MergeFiles"] or settings["KeepBuildTmp"]:
            return original(writer, kernel)
        tally.count("link", "unneeded")
        return writer._getAssembledKernelObjectFile(kernel)

    writer_class._getSingleCodeObjectFile = assemble
