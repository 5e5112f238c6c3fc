"""Takes the hook's server through one event in its life: server.py FUNCTION."""

from __future__ import annotations

import contextlib
import fcntl
import multiprocessing
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from joblib import Parallel, delayed  # type: ignore[import-untyped]


def servers() -> list[int]:
    """The servers that this process has started and not reaped."""
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            text = status.read_text()
            if "Name:\thipkiln\n" in text and f"PPid:\t{os.getpid()}\n" in text:
                found.append(int(status.parent.name))
    return found


def squares(backend: str = "threading", timeout: float | None = None) -> None:
    pool = Parallel(2, backend, timeout=timeout)
    assert pool(delayed(pow)(number, 2) for number in range(6)) == [0, 1, 4, 9, 16, 25]


def while_holding_a_token(action: Callable[[], None]) -> None:
    """Calls `action` once while two tasks run, with four more to come."""
    both_running = threading.Barrier(2, action)

    def task(number: int) -> int:
        if number < 2:
            both_running.wait()
        return number

    assert Parallel(2, "threading")(map(delayed(task), range(6))) == list(range(6))


def signal_server(*numbers: int) -> None:
    [server] = servers()
    for number in numbers:
        os.kill(server, number)


def server_is_signalled() -> None:
    while_holding_a_token(lambda: signal_server(signal.SIGINT, signal.SIGTERM, signal.SIGHUP))


def server_is_killed() -> None:
    while_holding_a_token(lambda: signal_server(signal.SIGKILL))
    squares()


def parent_is_killed_and_a_fork_lives() -> None:
    def fork_and_die() -> None:
        if os.fork():
            os.kill(os.getpid(), signal.SIGKILL)
        readable, _, _ = select.select([os.open("../fifo", os.O_RDWR)], [], [], 60)
        print("the token came back" if readable else "the token is lost", flush=True)
        os._exit(0)

    while_holding_a_token(fork_and_die)


def process_group_is_killed() -> None:
    os.setpgid(0, 0)
    while_holding_a_token(lambda: os.killpg(os.getpid(), signal.SIGKILL))


def threads_end() -> None:
    for _ in range(3):
        Parallel(2, "threading")(delayed(squares)() for _ in range(4))
    while len(servers()) > 1:
        time.sleep(0.02)
    assert len(servers()) == 1


def budget_is_taken() -> None:
    # The lock lasts until after the exit handlers, which wait for the server.
    fcntl.lockf(os.open(os.environ["HIPKILN_BUDGET"], os.O_RDWR), fcntl.LOCK_EX)
    squares("threading")
    try:
        squares("multiprocessing", timeout=0.2)
    except multiprocessing.TimeoutError:
        print("only processes waited")


def run_ends_first() -> None:
    subprocess.Popen([sys.executable, __file__, "after_the_run"])


def after_the_run() -> None:
    jobserver, budget = os.environ["HIPKILN_JOBSERVER"], os.environ["HIPKILN_BUDGET"]
    while os.path.exists(jobserver) or os.path.exists(budget):
        time.sleep(0.02)
    squares("multiprocessing")
    print("it went on")


if __name__ == "__main__":
    # A hang ends as a failure.
    signal.alarm(120)
    globals()[sys.argv[1]]()
