"""`hipkiln run --tensile`: recognises a kernel generator, and adapts it from outside."""

from __future__ import annotations

import gc
import os
import shlex
import subprocess
from pathlib import Path
from types import ModuleType

from .. import warn
from ..cache import Cache
from ..records import record
from . import faster_loading, order, unused_link, whole
from .assembler import CachedCommands
from .kernels import Kernels, isolated
from .memo import Memo
from .releases import UnknownReleaseError, find, recognise, replace
from .sources import Sources


def adapt(library: ModuleType) -> None:
    record("met")
    if not (folder := os.environ.get("HIPKILN_TENSILE")):
        return None
    if os.environ.get("HIPKILN_TENSILE_WHOLE") == "1":
        reason = "HIPKILN_TENSILE_WHOLE is set"
        return _decline(f"{reason}, but {whole.start_again(reason)}")
    try:
        release = recognise(library.__name__.partition(".")[0])
    except UnknownReleaseError as unknown:
        reason = f"this Tensile is not one that hipkiln knows ({unknown})"
        return _decline(f"{reason}, and {whole.start_again(reason)}")
    sources = Sources(Path(find("KernelWriter:").__file__).parent)
    if problem := sources.problem:
        return _decline(problem)
    try:
        memo = Memo(Cache(folder), sources.digest)
    except OSError as error:
        return _decline(f"{error}; let the HIPKILN_EXE of `hipkiln run` through to this program")
    if problem := memo.earlier_mismatch():
        return _decline(f"{problem} in an earlier build; `hipkiln cache clear` forgets that")

    replace(subprocess, CachedCommands(memo))
    if not release.links_each:
        record("link unneeded")
    Kernels(memo, sources, release).adapt()
    replace(find(release.process), isolated(find(release.process), memo.cache))
    faster_loading.adapt(memo)
    unused_link.adapt()
    if release.unordered:
        order.adapt(*release.unordered)
    os.environ.setdefault("PYTHONHASHSEED", "0")
    launcher = shlex.join([os.environ["HIPKILN_EXE"], "serve-hook", "helpers", "--"])
    os.environ.setdefault("Tensile_CXX_COMPILER_LAUNCHER", launcher)
    # What exists now lives to the end.
    gc.freeze()


def _decline(reason: str) -> None:
    warn(f"--tensile caches nothing: {reason}")
    record(f"declined: {' '.join(reason.split())}")
    # Workers need not find that out again.
    os.environ["HIPKILN_TENSILE"] = ""
