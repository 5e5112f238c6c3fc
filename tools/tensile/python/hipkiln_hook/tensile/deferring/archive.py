"""Packs the generator into one file that Python can run, wherever the library is installed."""

from __future__ import annotations

import os
import pickle
import py_compile
import sys
import zipfile
from pathlib import Path

from .. import recognition
from ..faster_text import FasterText
from .kernels import DeferredKernels

_HOOK = Path(__file__).parents[2]
_MAIN = "from tensile.replay import main\n\nmain()\n"
# What `replay.py` imports. They travel too, so that a later hipkiln need not know this generator.
_OURS = ("replay", "faster_text", "parameters", "recognition", "releases")


def write(path: Path, kernels: DeferredKernels) -> None:
    root = kernels.sources.folder.parent
    loaded = {getattr(module, "__file__", None) for module in list(sys.modules.values())}
    # The speed-ups find out now whether they fit, which takes longer than a kernel.
    FasterText()
    # This table is by the number of a thread, which differs in every run.
    instructions = getattr(kernels.context["writer"], "ti", None)
    getattr(instructions, "_kernelInfo", {}).clear()
    header = {
        "python": sys.version_info[:2],
        "modules": sorted({name.partition(".")[0] for name in sys.modules}),
        "speed_ups": recognition.verdicts,
    }
    files = {
        "__main__.py": _MAIN.encode(),
        "tensile/__init__.py": b"",
        "tensile/header": pickle.dumps(header),
        "tensile/context": pickle.dumps(kernels.context),
    }
    sources = {f"tensile/{name}.py": _HOOK / "tensile" / f"{name}.py" for name in _OURS}
    for file in kernels.sources.files():
        if file.endswith(".py"):
            sources[os.path.relpath(file, root)] = Path(file)
    for name, source in sources.items():
        files[name] = source.read_bytes()
        if str(source) in loaded:
            files[name + "c"] = _bytecode(source, name, path.with_suffix(".pyc"))
    # A package without an `__init__.py` is only found by its folder's own entry.
    files.update({f"{folder}/": b"" for folder in map(os.path.dirname, sources)})
    with zipfile.ZipFile(path, "w") as packed:
        for name, content in files.items():
            # A fixed date keeps the library reproducible.
            packed.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    # The kernels' keys have the files as they were at the start.
    if not kernels.sources.unchanged():
        raise OSError("the generator's files changed during the build")


def _bytecode(source: Path, name: str, scratch: Path) -> bytes:
    mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(str(source), str(scratch), name, doraise=True, invalidation_mode=mode)
    return scratch.read_bytes()
