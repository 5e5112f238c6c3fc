"""The client side of a make jobserver."""

from __future__ import annotations

import atexit
import contextlib
import os
import re
import signal
import stat
import threading

_ENDINGS = (signal.SIGTERM, signal.SIGHUP)


class Jobserver:
    """The tokens that this process holds. They go back when it exits or is told to end."""

    def __init__(self, fd: int, size: int | None) -> None:
        self.fd = fd
        self.size = size
        self._held: list[bytes] = []
        self._lock = threading.RLock()
        atexit.register(self._give_all)
        os.register_at_fork(after_in_child=self._disown)

    def try_take(self) -> bool:
        with self._lock:
            try:
                self._held.append(os.read(self.fd, 1))
            except BlockingIOError:
                return False
            return True

    def give(self) -> None:
        with self._lock:
            if self._held:
                os.write(self.fd, self._held.pop())

    def guard(self) -> None:
        """Catches the signals that would lose tokens, unless the program has a use for them."""
        if threading.current_thread() is threading.main_thread():
            for number in _ENDINGS:
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, self._end)

    def _give_all(self) -> None:
        with self._lock:
            while self._held:
                self.give()
            # From now on a thread that wants another token finds an empty pipe.
            os.dup2(os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)[0], self.fd, inheritable=False)

    def _end(self, number: int, _frame: object) -> None:
        self._give_all()
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)

    def _disown(self) -> None:
        self._held, self._lock = [], threading.RLock()
        for number in _ENDINGS:
            if signal.getsignal(number) == self._end:
                signal.signal(number, signal.SIG_DFL)


def join() -> Jobserver | None:
    """The nearest make's jobserver if it is within reach, or else that of `hipkiln run`."""
    words = re.findall(r"(?:\\.|\S)+", os.environ.get("MAKEFLAGS", ""))
    size, advertised = None, None
    for word in words[: [*words, "--"].index("--")]:
        option, _, value = re.sub(r"\\(.)", r"\1", word).partition("=")
        if option in ("--jobserver-auth", "--jobserver-fds"):
            advertised = value[5:] if value.startswith("fifo:") else _inherited(value)
        elif re.fullmatch(r"-j[1-9][0-9]*", option):
            size = int(option[2:])
    for path in filter(None, [advertised, os.environ.get("HIPKILN_JOBSERVER")]):
        with contextlib.suppress(OSError):
            if stat.S_ISFIFO(os.stat(path).st_mode):
                # Opening it anew gives a non-blocking mode that does not reach other clients.
                return Jobserver(os.open(path, os.O_RDWR | os.O_NONBLOCK), size)
    return None


def _inherited(pair: str) -> str | None:
    """A path to the pipe `R,W`, unless those numbers were closed or are now Python's own files."""
    with contextlib.suppress(OSError, ValueError, OverflowError):
        read, write = map(int, pair.split(","))
        if os.get_inheritable(read) and os.path.sameopenfile(read, write):
            return f"/proc/self/fd/{read}"
    return None
