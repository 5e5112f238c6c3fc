"""Makes joblib's pools of processes and of threads take turns."""

from __future__ import annotations

import functools
import os
import threading
import weakref
from concurrent.futures import Future
from types import ModuleType
from typing import Any, Callable

from . import jobserver, warn
from .budget import Measured
from .turns import Task, Turns

_Method = Callable[..., Any]

_this_thread = threading.local()
_turns_of: weakref.WeakKeyDictionary[object, Turns] = weakref.WeakKeyDictionary()


def adapt(backends: ModuleType) -> None:
    loky = backends.LokyBackend
    if not hasattr(loky, "retrieve_result_callback"):
        loky.configure = _warning(loky.configure)
        return
    os.register_at_fork(after_in_child=lambda: vars(_this_thread).clear())
    submit = "submit" if hasattr(loky, "submit") else "apply_async"
    for kind in (loky, backends.MultiprocessingBackend, backends.ThreadingBackend):
        kind.configure = _configuring(kind.configure)
        kind.terminate = _closing(kind.terminate)
        kind.abort_everything = _closing(kind.abort_everything)
        setattr(kind, submit, _submitting(getattr(kind, submit), gives_futures=kind is loky))


def _warning(original: _Method) -> _Method:
    def configure(pool: Any, *args: Any, **options: Any) -> Any:
        type(pool).configure = original
        warn("this joblib ignores the job and memory limits; install joblib 1.3 or newer")
        return original(pool, *args, **options)

    return configure


@functools.lru_cache(maxsize=None)
def _server() -> jobserver.Jobserver | None:
    server = jobserver.join()
    if not server:
        warn("joblib cannot reach the jobserver; let HIPKILN_JOBSERVER through to this program")
    return server


def _configuring(original: _Method) -> _Method:
    @functools.wraps(original)
    def configure(pool: Any, n_jobs: int = 1, *args: Any, **options: Any) -> Any:
        if server := _server():
            server.guard()
            _turns_of[pool] = vars(_this_thread).setdefault("turns", Turns(server))
            # Spare workers cost memory and start-up time. But with fewer than two, joblib would
            # run tasks in the caller, on arguments that they expect to be copies.
            n_jobs = pool.effective_n_jobs(n_jobs)
            n_jobs = min(n_jobs, max(2, server.size or n_jobs))
        return original(pool, n_jobs, *args, **options)

    return configure


def _closing(original: _Method) -> _Method:
    @functools.wraps(original)
    def close(pool: Any, *args: Any, **options: Any) -> Any:
        if not (turns := _turns_of.get(pool)):
            return original(pool, *args, **options)
        running = turns.cancel(pool)
        try:
            return original(pool, *args, **options)
        finally:
            for task in running:
                turns.finish(task)

    return close


def _submitting(original: _Method, gives_futures: bool) -> _Method:
    @functools.wraps(original)
    def submit(pool: Any, func: Any, callback: _Method | None = None) -> Any:
        turns = _turns_of.get(pool)
        if not turns or not callback:
            return original(pool, func, callback)
        in_process = bool(getattr(pool, "uses_threads", False))

        def start(task: Task) -> None:
            def done(outcome: object) -> None:
                turns.finish(task)
                callback(outcome)

            original(pool, func if in_process else Measured(func), done)

        def fail(error: Exception) -> None:
            future: Future[object] = Future()
            future.set_exception(error)
            callback(future if gives_futures else error)

        # joblib takes the result from the callback, and has no use for what is returned here.
        turns.add(Task(pool, start, fail, needs_memory=not in_process))
        return None

    return submit
