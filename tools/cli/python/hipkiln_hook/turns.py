"""Holds tasks back until there is a token, and memory, for each."""

from __future__ import annotations

import collections
import contextlib
import os
import select
import threading
from typing import Callable

from .budget import Reservation
from .jobserver import Jobserver


class Task:
    """`start` hands it to a worker; `fail` reports that it could not be started."""

    def __init__(
        self,
        pool: object,
        start: Callable[[Task], object],
        fail: Callable[[Exception], object],
        needs_memory: bool,
    ) -> None:
        self.pool, self.start, self.fail, self.needs_memory = pool, start, fail, needs_memory


class Turns:
    """The tasks of one thread: one runs on that thread's own token, the others on a token each.

    A thread of ours does the waiting, as joblib submits from threads that must not block.
    """

    def __init__(self, server: Jobserver) -> None:
        self._server = server
        self._waiting: collections.deque[Task] = collections.deque()
        self._running: dict[Task, Reservation | None] = {}
        self._bell: int | None = None
        # The collector may close an abandoned pool in a thread that holds this.
        self._lock = threading.RLock()
        # Keeps a pool from closing under a task that is being handed to it.
        self._starting = threading.RLock()

    def add(self, task: Task) -> None:
        with self._lock:
            self._waiting.append(task)
            if self._bell is None:
                ear, self._bell = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
                threading.Thread(target=self._serve, args=(ear,), daemon=True).start()

    def finish(self, task: Task) -> None:
        with self._lock:
            if task not in self._running:
                return
            memory = self._running.pop(task)
            if memory:
                memory.release()
            if self._running:
                self._server.give()
            else:
                self._ring()

    def cancel(self, pool: object) -> list[Task]:
        """Forgets the pool's waiting tasks, and gives its running ones."""
        with self._starting, self._lock:
            self._waiting = collections.deque(t for t in self._waiting if t.pool is not pool)
            self._ring()
            return [task for task in self._running if task.pool is pool]

    def _ring(self) -> None:
        if self._bell is not None:
            with contextlib.suppress(BlockingIOError):
                os.write(self._bell, b".")

    def _serve(self, ear: int) -> None:
        while task := self._next():
            try:
                self._start(task, ear)
            except Exception as error:  # noqa: BLE001 (joblib raises it in the caller)
                with self._lock, contextlib.suppress(ValueError):
                    self._waiting.remove(task)
                self.finish(task)
                task.fail(error)
        os.close(ear)

    def _next(self) -> Task | None:
        with self._lock:
            if self._waiting:
                return self._waiting[0]
            assert self._bell is not None
            os.close(self._bell)
            self._bell = None
            return None

    def _start(self, task: Task, ear: int) -> None:
        # Memory comes first, so that no token lies idle while there is none.
        memory = Reservation() if task.needs_memory else None
        events = select.poll()
        events.register(ear, select.POLLIN)
        events.register(self._server.fd, select.POLLIN)
        while True:
            with self._starting:
                with self._lock:
                    if task not in self._waiting:
                        break
                    if not self._running or self._server.try_take():
                        self._running[self._waiting.popleft()] = memory
                    admitted = task in self._running
                if admitted:
                    task.start(task)
                    return
            if any(fd == ear for fd, _ in events.poll()):
                os.read(ear, 4096)
        if memory:
            memory.release()
