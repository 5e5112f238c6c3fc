"""`hipkiln run --tensile`: recognises a kernel generator, and adapts it from outside."""

from __future__ import annotations

import gc
import os
import shlex
import subprocess
from pathlib import Path
from types import ModuleType

from .. import tally, warn
from ..cache import Cache
from . import deferring, faster_loading, order, unused_link, whole
from .assembler import CachedCommands
from .kernels import Kernels, isolated
from .memo import Memo
from .releases import Release, UnknownReleaseError, find, recognise, replace
from .sources import Sources


class _DeclinedError(Exception):
    """Says why this generator gets no cache."""


def adapt(library: ModuleType) -> None:
    tally.mark("met")
    if not (folder := os.environ.get("HIPKILN_TENSILE")):
        return
    try:
        release = _known_release(library)
    except _DeclinedError as declined:
        _decline(str(declined))
        return
    sources = Sources(Path(find("KernelWriter:").__file__).parent)
    try:
        memo = _open_memo(folder, sources)
    except _DeclinedError as declined:
        _decline_to_defer(str(declined))
        _decline(str(declined))
        return
    _patch(release, sources, memo)


def _known_release(library: ModuleType) -> Release:
    """For a generator that is cached as a whole run, this starts that run and does not return."""
    if os.environ.get("HIPKILN_TENSILE_WHOLE") == "1":
        reason = "HIPKILN_TENSILE_WHOLE is set"
    else:
        try:
            return recognise(library.__name__.partition(".")[0])
        except UnknownReleaseError as unknown:
            reason = f"this Tensile is not one that hipkiln knows ({unknown})"
    _decline_to_defer(reason)
    raise _DeclinedError(f"{reason}, and {whole.start_again(reason)}")


def _open_memo(folder: str, sources: Sources) -> Memo:
    if sources.problem:
        raise _DeclinedError(sources.problem)
    try:
        memo = Memo(Cache(folder), sources.digest)
    except OSError as error:
        cure = "let the HIPKILN_EXE of `hipkiln run` through to this program"
        raise _DeclinedError(f"{error}; {cure}") from error
    if problem := memo.earlier_mismatch():
        raise _DeclinedError(f"{problem} in an earlier build; `hipkiln cache clear` forgets that")
    return memo


def _patch(release: Release, sources: Sources, memo: Memo) -> None:
    deferral = None
    if deferring.is_wanted():
        if why := deferring.obstacle(release):
            _decline_to_defer(why)
        else:
            deferral = deferring.Deferral(sources, release)
    replace(subprocess, CachedCommands(memo, deferral.commands.take if deferral else None))
    if not release.links_each:
        tally.count("link", "unneeded")
    Kernels(memo, sources, release).adapt()
    replace(find(release.process), isolated(find(release.process), memo.cache))
    faster_loading.adapt(memo)
    unused_link.adapt()
    if release.unordered:
        order.adapt(*release.unordered)
    os.environ.setdefault("PYTHONHASHSEED", "0")
    launcher = [os.environ["HIPKILN_EXE"], "serve-hook", "helpers"]
    if deferral:
        deferral.adapt()
        launcher.append("--defer")
    os.environ.setdefault("Tensile_CXX_COMPILER_LAUNCHER", shlex.join([*launcher, "--"]))
    # What exists now lives to the end.
    gc.freeze()


def _decline_to_defer(reason: str) -> None:
    if not deferring.is_wanted():
        return
    warn(f"--on-demand defers none of Tensile's kernels, as {reason}")
    tally.remark("not_deferred", " ".join(reason.split()))


def _decline(reason: str) -> None:
    warn(f"--tensile caches nothing: {reason}")
    tally.remark("declined", " ".join(reason.split()))
    # Workers need not find that out again.
    os.environ["HIPKILN_TENSILE"] = ""
