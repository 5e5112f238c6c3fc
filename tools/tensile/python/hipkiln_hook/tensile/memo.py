"""Does a piece of work once, and now and then again to check the stored result."""

from __future__ import annotations

import random
import subprocess
from typing import Callable

from ..cache import Cache
from ..records import record
from .hashing import digest

# Any change to what an entry holds, or to what a key covers, changes this.
_FORMAT = 2
# Any other failure to make what was once made shows that the entry is stale.
_TRANSIENT_ERRORS = (MemoryError, OSError, subprocess.SubprocessError)


class StaleCacheError(Exception):
    """Not a RuntimeError, which the generator would take for a kernel that does not fit."""


class Memo:
    def __init__(self, cache: Cache, generator: bytes) -> None:
        self.cache = cache
        self._mismatch_key = digest(_FORMAT, "mismatch", generator)
        self._checked: set[str] = set()

    def earlier_mismatch(self) -> str | None:
        """What was found wrong with this generator's entries, if anything ever was."""
        reason = self.cache.get(self._mismatch_key)
        return reason.decode() if reason else None

    def get_or_make(
        self, kind: str, name: str, parts: object, make: Callable[[bool], bytes | None]
    ) -> bytes | None:
        """Gives the stored result; or else runs `make`, stores any result, and gives None.

        `make` is told whether it runs to check a stored result.
        """
        key = digest(_FORMAT, kind, parts)
        stored = self.cache.get(key)
        if stored is not None and not (self.cache.verified_share and self._is_drawn(kind)):
            record(f"{kind} cached")
            return stored
        stale = f"the cached {kind} of {name} differed from a fresh one"
        try:
            fresh = make(stored is not None)
        except _TRANSIENT_ERRORS:
            raise
        except Exception as error:
            if stored is None:
                raise
            raise self.mismatch(stale) from error
        if stored is None and fresh is not None:
            self._store(key, fresh)
        elif fresh is not None and fresh != stored:
            raise self.mismatch(stale)
        record(f"{kind} {'made' if stored is None or fresh is None else 'checked'}")
        return None

    def _store(self, key: bytes, value: bytes) -> bool:
        if problem := self.cache.put(key, value):
            # `hipkiln run` says so once, for all the processes of the build.
            record("not stored: " + problem.replace("\n", " "))
        return not problem

    def mismatch(self, reason: str) -> StaleCacheError:
        """Fails the run, and leaves this generator to itself in later ones."""
        record("stale")
        if self._store(self._mismatch_key, reason.encode()):
            cure = "build again: this generator will get no cache"
        else:
            cure = "build again without --tensile, as this cache cannot be written to"
        return StaleCacheError(
            f"hipkiln: {reason}, so the generator does something that hipkiln does not expect."
            f" Discard this build's output and {cure}"
        )

    def should_check_speed_up(self, name: str) -> bool:
        return self._is_drawn(f"speed-up of {name}")

    def _is_drawn(self, kind: str) -> bool:
        """A process's first result of each kind is checked, as a cause is seldom confined to one."""
        first = kind not in self._checked
        self._checked.add(kind)
        return first or random.SystemRandom().random() < self.cache.verified_share
