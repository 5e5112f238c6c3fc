"""Caches the assembler's probes for the scripts in Tensile's folder `Ops`, which do little else."""

from __future__ import annotations

import contextlib
import os
import subprocess
from types import ModuleType

from .. import tally
from ..cache import Cache
from .assembler import CachedCommands
from .hashing import digest
from .memo import Memo
from .releases import replace


def adapt(_module: ModuleType) -> None:
    tally.mark("met")
    # Without a server the script runs as it would have anyway.
    with contextlib.suppress(OSError):
        memo = Memo(Cache(os.environ["HIPKILN_TENSILE"]), digest("operations"))
        if not memo.earlier_mismatch():
            replace(subprocess, CachedCommands(memo, None))
