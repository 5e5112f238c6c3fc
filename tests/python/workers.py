"""Asks joblib for eight workers. Each task logs `+` when it starts and `-` when it ends."""

from __future__ import annotations

import argparse
import os
import signal
import sys
import time
from pathlib import Path

from joblib import Parallel, delayed  # type: ignore[import-untyped]


def log(mark: str) -> None:
    with open("log", "a") as file:
        file.write(mark)


def task(number: int, args: argparse.Namespace, parent: int) -> int:
    log("+")
    ballast = b"x" * (args.mebibytes << 20)
    # However loaded the machine is, tasks that may overlap do.
    deadline = time.monotonic() + 60
    while number >= args.alone and "+" * args.together not in Path("log").read_text():
        assert time.monotonic() < deadline, "too few tasks ran together"
        time.sleep(0.02)
    time.sleep(0.1)
    if number == 1:
        if args.fault == "raise":
            raise ValueError("the task failed")
        if args.fault == "kill-worker":
            os.kill(os.getpid(), signal.SIGKILL)
        if args.fault.startswith("SIG"):
            os.kill(parent, signal.Signals[args.fault])
            time.sleep(1)
    del ballast
    log("-")
    return number * number


def group(numbers: range, args: argparse.Namespace, parent: int) -> list[int]:
    pool = Parallel(n_jobs=8, backend=args.nested or args.backend, batch_size=1, timeout=120)
    return list(pool(delayed(task)(number, args, parent) for number in numbers))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--backend", default="loky")
    parser.add_argument("--together", type=int, default=1)
    parser.add_argument("--alone", type=int, default=0, help="tasks that wait for no other")
    parser.add_argument("--mebibytes", type=int, default=0)
    parser.add_argument("--fault", default="")
    parser.add_argument("--nested", nargs="?", const="threading", help="the inner back end")
    args, me = parser.parse_args(), os.getpid()
    if args.nested:
        pool = Parallel(n_jobs=8, backend=args.backend)
        first, second = pool(delayed(group)(range(at, at + 4), args, me) for at in (0, 4))
        squares = first + second
    else:
        squares = group(range(8), args, me)
    sys.exit(squares != [number * number for number in range(8)])


if __name__ == "__main__":
    main()
