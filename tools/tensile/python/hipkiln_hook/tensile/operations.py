"""The scripts in Tensile's folder `Ops`, which hipBLASLt's build starts all at once.

Each writes one small kernel, and spends most of its time on imports and on the assembler's probes.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
from types import ModuleType

from .. import tally
from ..cache import Cache
from ..connection import Connection
from .assembler import CachedCommands
from .hashing import digest
from .memo import Memo
from .releases import replace

# The slot is given back when its server's connection closes, which is when this process ends.
_held: list[Connection] = []


def adapt(module: ModuleType) -> None:
    # Without a server the script runs as it would have anyway.
    with contextlib.suppress(OSError):
        if module.__name__ == "Tensile":
            tally.mark("met")
            _held.append(Connection("slot"))
            os.environ.pop("HIPKILN_SLOTS", None)
            return
        memo = Memo(Cache(os.environ["HIPKILN_TENSILE"]), digest("operations"))
        if not memo.earlier_mismatch():
            replace(subprocess, CachedCommands(memo, None))
