"""Does a piece of work once, and now and then again to check the stored result."""

from __future__ import annotations

import random
import subprocess
from typing import Callable

from ..cache import Cache
from ..records import record
from .hashing import digest

# Any change to what an entry holds, or to what a key covers, changes this.
_FORMAT = 1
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
        self, kind: str, name: str, parts: object, make: Callable[[], bytes | None]
    ) -> bytes | None:
        """Gives the stored result; or else runs `make`, stores any result, and gives None."""
        key = digest(_FORMAT, kind, parts)
        stored = self.cache.get(key)
        if stored is not None and not self._should_check(kind):
            record(f"{kind} cached")
            return stored
        try:
            fresh = make()
        except _TRANSIENT_ERRORS:
            raise
        except Exception as error:
            if stored is None:
                raise
            raise self._stale(kind, name) from error
        if stored is None and fresh is not None:
            self._store(key, fresh)
        elif fresh is not None and fresh != stored:
            raise self._stale(kind, name)
        record(f"{kind} {'made' if stored is None or fresh is None else 'checked'}")
        return None

    def _store(self, key: bytes, value: bytes) -> bool:
        if problem := self.cache.put(key, value):
            # `hipkiln run` says so once, for all the processes of the build.
            record("not stored: " + problem.replace("\n", " "))
        return not problem

    def _stale(self, kind: str, name: str) -> StaleCacheError:
        reason = f"the cached {kind} of {name} differed from a fresh one"
        record("stale")
        if self._store(self._mismatch_key, reason.encode()):
            cure = "build again: this generator will get no cache"
        else:
            cure = "build again without --tensile, as this cache cannot be written to"
        return StaleCacheError(
            f"hipkiln: {reason}, so it depends on something that hipkiln cannot see. Discard"
            f" this build's output and {cure}"
        )

    def _should_check(self, kind: str) -> bool:
        """A process's first hit of each kind is checked, as a cause is seldom confined to one."""
        first = kind not in self._checked
        self._checked.add(kind)
        share = self.cache.verified_share
        return share > 0 and (first or random.SystemRandom().random() < share)
