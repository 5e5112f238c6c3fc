"""Does a piece of work once, and now and then again to check the stored result."""

from __future__ import annotations

import os
import random
import subprocess
from typing import Callable

from ..shelf import Shelf, digest
from .records import note

# Any change to what an entry holds, or to what a key covers, changes this.
_FORMAT = 1
# Any other failure to make what was once made shows that the entry is stale.
_ACCIDENTS = (MemoryError, OSError, subprocess.SubprocessError)


class StaleCacheError(Exception):
    """Not a RuntimeError, which the generator would take for a kernel that does not fit."""


class Memo:
    def __init__(self, folder: str, generator: bytes) -> None:
        self.shelf = Shelf(folder)
        self._verdict = digest(_FORMAT, "distrust", generator)
        self._share = float(os.environ.get("HIPKILN_TENSILE_SAMPLE") or 0.01)
        self._checked: set[str] = set()

    def distrust(self) -> str | None:
        """What was found wrong with this generator's entries, if anything ever was."""
        reason = self.shelf.get(self._verdict)
        return reason.decode() if reason else None

    def recall(
        self, kind: str, name: str, parts: object, make: Callable[[], bytes | None]
    ) -> bytes | None:
        """Gives the stored result; or else runs `make`, stores any result, and gives None."""
        key = digest(_FORMAT, kind, parts)
        stored = self.shelf.get(key)
        if stored is not None and not self._is_due(kind):
            note(f"{kind} cached")
            return stored
        try:
            fresh = make()
        except _ACCIDENTS:
            raise
        except Exception as error:
            if stored is None:
                raise
            raise self._stale(kind, name) from error
        if stored is None and fresh is not None:
            self.shelf.put(key, fresh)
        elif fresh is not None and fresh != stored:
            raise self._stale(kind, name)
        note(f"{kind} {'made' if stored is None or fresh is None else 'checked'}")
        return None

    def _stale(self, kind: str, name: str) -> StaleCacheError:
        reason = f"the cached {kind} of {name} differed from a fresh one"
        self.shelf.put(self._verdict, reason.encode())
        note("stale")
        return StaleCacheError(
            f"hipkiln: {reason}, so it depends on something that hipkiln cannot see. Discard"
            " this build's output and build again: this generator will get no cache"
        )

    def _is_due(self, kind: str) -> bool:
        """A process's first hit of each kind is checked, as a cause is seldom confined to one."""
        first = kind not in self._checked
        self._checked.add(kind)
        return self._share > 0 and (first or random.SystemRandom().random() < self._share)
