"""Makes joblib's pools of processes and of threads keep to the job and memory limits."""

from __future__ import annotations

import functools
import threading
import weakref
from concurrent.futures import Future
from types import ModuleType
from typing import Any, Callable

from . import warn
from .measure import Measured
from .scheduler import Scheduler, Task

_Method = Callable[..., Any]

_this_thread = threading.local()
_scheduler_of: weakref.WeakKeyDictionary[object, Scheduler] = weakref.WeakKeyDictionary()


def adapt(backends: ModuleType) -> None:
    loky = backends.LokyBackend
    if not hasattr(loky, "retrieve_result_callback"):
        loky.configure = _warning_once(loky.configure)
        return
    submit = "submit" if hasattr(loky, "submit") else "apply_async"
    for kind in (loky, backends.MultiprocessingBackend, backends.ThreadingBackend):
        kind.configure = _configuring(kind.configure)
        kind.terminate = _closing(kind.terminate)
        kind.abort_everything = _closing(kind.abort_everything)
        setattr(kind, submit, _submitting(getattr(kind, submit), gives_futures=kind is loky))


def _warning_once(original: _Method) -> _Method:
    def configure(pool: Any, *args: Any, **options: Any) -> Any:
        type(pool).configure = original
        warn("this joblib ignores the job and memory limits; install joblib 1.3 or newer")
        return original(pool, *args, **options)

    return configure


def _uses_threads(pool: object) -> bool:
    return bool(getattr(pool, "uses_threads", False))


def _scheduler(pool: object) -> Scheduler | None:
    """The calling thread's scheduler for this kind of pool.

    A thread that makes a pool waits for it, so the pool's first task may have that thread's token.
    A scheduler for each thread gives it that, and so nested pools cannot starve each other.
    """
    uses_threads = _uses_threads(pool)
    schedulers: dict[bool, Scheduler] = vars(_this_thread).setdefault("schedulers", {})
    if uses_threads not in schedulers or not schedulers[uses_threads].usable:
        try:
            schedulers[uses_threads] = Scheduler(uses_threads)
        except OSError as error:
            warn(
                f"joblib runs without job and memory limits ({error}); "
                "let the HIPKILN_EXE of `hipkiln run` through to this program"
            )
            return None
    return schedulers[uses_threads]


def _configuring(original: _Method) -> _Method:
    @functools.wraps(original)
    def configure(pool: Any, n_jobs: int = 1, *args: Any, **options: Any) -> Any:
        n_jobs = pool.effective_n_jobs(n_jobs)
        if n_jobs > 1 and (scheduler := _scheduler(pool)):
            _scheduler_of[pool] = scheduler
            # Spare workers cost memory and start-up time. But with fewer than two, joblib would
            # run tasks in the caller, on arguments that they expect to be copies.
            n_jobs = min(n_jobs, max(2, scheduler.jobs))
        return original(pool, n_jobs, *args, **options)

    return configure


def _closing(original: _Method) -> _Method:
    @functools.wraps(original)
    def close(pool: Any, *args: Any, **options: Any) -> Any:
        if not (scheduler := _scheduler_of.get(pool)):
            return original(pool, *args, **options)
        running = scheduler.cancel(pool)
        # A pool is in a cycle, and would keep the server of an ended thread until it is collected.
        _scheduler_of.pop(pool, None)
        try:
            return original(pool, *args, **options)
        finally:
            for task in running:
                scheduler.finish(task)

    return close


def _submitting(original: _Method, gives_futures: bool) -> _Method:
    @functools.wraps(original)
    def submit(pool: Any, func: Any, callback: _Method | None = None) -> Any:
        scheduler = _scheduler_of.get(pool)
        if not scheduler or not scheduler.usable or not callback:
            return original(pool, func, callback)
        measured = None if _uses_threads(pool) else Measured(func)

        def start(task: Task) -> None:
            def done(outcome: object) -> None:
                scheduler.finish(task, measured.take_peak() if measured else 0)
                callback(outcome)

            original(pool, measured or func, done)

        def fail(error: Exception) -> None:
            future: Future[object] = Future()
            future.set_exception(error)
            callback(future if gives_futures else error)

        # joblib takes the result from the callback, and has no use for what is returned here.
        scheduler.add(Task(pool, start, fail))
        return None

    return submit
