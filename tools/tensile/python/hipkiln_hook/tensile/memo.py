"""Does a piece of work once, and now and then again to check the stored result."""

from __future__ import annotations

import subprocess
from typing import Callable

from .. import tally
from ..cache import Cache
from .hashing import digest

# Any change to what an entry holds, or to what a key covers, changes this.
_FORMAT = 2
# Any other failure to make what was once made shows that the entry is stale.
_TRANSIENT_ERRORS = (MemoryError, OSError, subprocess.SubprocessError)


class StaleCacheError(Exception):
    """Not a RuntimeError, which the generator would take for a kernel that does not fit."""


class Memo:
    """The results of one generator. The server says which of them are to be checked."""

    def __init__(self, cache: Cache, generator: bytes) -> None:
        self.cache = cache
        self._mismatch_key = digest(_FORMAT, "mismatch", generator)

    def earlier_mismatch(self) -> str | None:
        """What was found wrong with this generator's entries, if anything ever was."""
        reason = self.cache.get(self._mismatch_key)
        return reason.decode() if reason else None

    def get_or_make(
        self, work: tally.Work, name: str, parts: object, make: Callable[[bool], bytes | None]
    ) -> bytes | None:
        """Gives the stored result; or else runs `make`, stores any result, and gives None.

        `make` is told whether it runs to check a stored result.
        """
        key = digest(_FORMAT, work, parts)
        hit = self.cache.get_result(key, work)
        if hit is None:
            if (fresh := make(False)) is not None:
                self._store(key, fresh)
            tally.count(work, "made")
            return None
        if not hit.is_drawn:
            tally.count(work, "cached")
            return hit.value

        stale = f"the cached {work} of {name} differed from a fresh one"
        try:
            fresh = make(True)
        except _TRANSIENT_ERRORS:
            raise
        except Exception as error:
            self.cache.reject(key, hit.value)
            raise self.mismatch(stale) from error
        if fresh is None:
            # What could not be stored says nothing of what was.
            tally.count(work, "made")
        elif fresh == hit.value:
            tally.count(work, "checked")
        else:
            self.cache.reject(key, hit.value)
            raise self.mismatch(stale)
        return None

    def _store(self, key: bytes, value: bytes) -> bool:
        if problem := self.cache.put(key, value):
            # `hipkiln run` says so once, for all the processes of the build.
            tally.remark("not_stored", problem)
        return not problem

    def mismatch(self, reason: str) -> StaleCacheError:
        """Fails the run, and leaves this generator to itself in later ones."""
        tally.mark("stale")
        if self._store(self._mismatch_key, reason.encode()):
            cure = "build again: this generator will get no cache"
        else:
            cure = "build again without --tensile, as this cache cannot be written to"
        return StaleCacheError(
            f"hipkiln: {reason}, so the generator does something that hipkiln does not expect."
            f" Discard this build's output and {cure}"
        )
