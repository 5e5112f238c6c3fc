"""Gets and puts entries of hipkiln's cache, and journals jobs, by asking a server."""

from __future__ import annotations

import contextlib
import json
import os
import struct
import threading
from typing import NamedTuple

from . import warn
from .connection import CHECK, GET, HIT, JOURNAL, PUT, REJECT, SPEED_UP, STORED, TRUST, Connection


class Hit(NamedTuple):
    value: bytes
    # Whether the server has drawn it to be made afresh and compared.
    is_drawn: bool


class Cache:
    """Making one raises `OSError` if no server can be started. A later failure is only a miss."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._connection = Connection("cache", folder)
        self._lock = threading.Lock()
        os.register_at_fork(after_in_child=self._renew_lock)

    def get(self, key: bytes) -> bytes | None:
        """A note of the hook's own, which is no result and so is never checked."""
        hit = self.get_result(key, "")
        return hit.value if hit else None

    def get_result(self, key: bytes, work: str) -> Hit | None:
        try:
            kind, value = self._ask(GET, key + work.encode())
        except OSError as error:
            warn(f"cannot read the cache ({error}); check that HIPKILN_EXE names hipkiln")
            return None
        if kind not in (HIT, CHECK):
            return None
        return Hit(value, is_drawn=kind == CHECK)

    def reject(self, key: bytes, value: bytes) -> None:
        """Says that a hit has failed its check, so that it is never given again."""
        with contextlib.suppress(OSError):
            self._ask(REJECT, key + value)

    def should_check_speed_up(self, name: str) -> bool:
        """Whether this use of it is to be compared with the generator's own code."""
        try:
            kind, _ = self._ask(SPEED_UP, name.encode())
        except OSError:
            return True
        return kind != TRUST

    def put(self, key: bytes, value: bytes) -> str | None:
        """Gives the reason if the value was not stored."""
        try:
            kind, reason = self._ask(PUT, key + value)
        except OSError as error:
            return str(error)
        return None if kind == STORED else reason.decode()

    def journal(self, job: dict[str, object]) -> None:
        """Waits for the server's answer, so that the line is there before this process can end."""
        # A failure costs only the job's row in a report.
        with contextlib.suppress(OSError):
            self._ask(JOURNAL, struct.pack("<Q", os.getpid()) + json.dumps(job).encode())

    def _ask(self, kind: bytes, body: bytes) -> tuple[bytes, bytes]:
        with self._lock:
            if self._connection.closed:
                self._connection = Connection("cache", self._folder)
            try:
                self._connection.send(kind, body)
                return self._connection.receive()
            except BaseException:
                # After a KeyboardInterrupt, say, the next request would get this one's answer.
                self._connection.close()
                raise

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()
