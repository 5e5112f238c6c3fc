"""Holds each task back until a server grants it a slot: a token, and memory if it needs any."""

from __future__ import annotations

import collections
import contextlib
import struct
import threading
from typing import Callable

from . import warn
from .connection import ACQUIRE, RELEASE, Connection


class Task:
    """`start` hands it to a worker; `fail` reports that it could not be started."""

    def __init__(
        self, pool: object, start: Callable[[Task], object], fail: Callable[[Exception], object]
    ) -> None:
        self.pool = pool
        self.start = start
        self.fail = fail


class Scheduler:
    """Starts tasks in order, one for each slot. The server grants the first without a token.

    A thread of ours does the waiting, as joblib submits from threads that must not block. It lives
    only while requests are open, so that a scheduler that nobody uses is freed, with its server.
    """

    def __init__(self, uses_threads: bool) -> None:
        self._connection = Connection("threads" if uses_threads else "processes")
        self.jobs = self._connection.jobs
        self._waiting: collections.deque[Task] = collections.deque()
        self._slots: dict[Task, int] = {}
        self._open_requests = 0
        self._server_lost = False
        # The collector may close an abandoned pool in a thread that holds this.
        self._lock = threading.RLock()
        # Keeps a pool from closing under a task that is being handed to it.
        self._starting = threading.RLock()

    @property
    def usable(self) -> bool:
        return not (self._server_lost or self._connection.closed)

    def add(self, task: Task) -> None:
        with self._lock:
            self._waiting.append(task)
            self._open_requests += 1
            self._send(ACQUIRE)
            if self._open_requests == 1:
                try:
                    threading.Thread(target=self._dispatch, daemon=True).start()
                except RuntimeError:
                    # Nobody would read the server's answers, so the next pool must get another.
                    self._connection.close()
                    raise

    def finish(self, task: Task, peak_bytes: int = 0) -> None:
        with self._lock:
            if task in self._slots:
                self._release(self._slots.pop(task), peak_bytes)

    def cancel(self, pool: object) -> list[Task]:
        """Forgets the pool's waiting tasks, and gives its running ones.

        Their requests stay open. A slot for which no task is left goes straight back.
        """
        with self._starting, self._lock:
            self._waiting = collections.deque(t for t in self._waiting if t.pool is not pool)
            return [task for task in self._slots if task.pool is pool]

    def _release(self, slot: int, peak_bytes: int) -> None:
        self._send(RELEASE, struct.pack("<QQ", slot, peak_bytes))

    def _send(self, kind: bytes, body: bytes = b"") -> None:
        # If the server has gone, `_dispatch` finds that out.
        with contextlib.suppress(OSError):
            self._connection.send(kind, body)

    def _dispatch(self) -> None:
        more = True
        while more and (slot := self._wait_for_slot()) is not None:
            failure = None
            with self._starting:
                with self._lock:
                    self._open_requests -= 1
                    more = self._open_requests > 0
                    if not self._waiting:
                        self._release(slot, 0)
                        continue
                    task = self._waiting.popleft()
                    self._slots[task] = slot
                try:
                    task.start(task)
                except Exception as error:  # noqa: BLE001 (joblib raises it in the caller)
                    failure = error
            if failure:
                self.finish(task)
                task.fail(failure)

    def _wait_for_slot(self) -> int | None:
        """None when this process is ending. Without a server, every task gets slot 0 at once."""
        try:
            return int.from_bytes(self._connection.receive()[1], "little")
        except OSError as error:
            if self._connection.closed:
                return None
            warn(f"this joblib pool goes on without job and memory limits, as {error}")
            self._server_lost = True
            return 0
