"""Watches what a kernel's generation does with the generator's global parameters."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Iterator

from .releases import find, replace

# Global parameters that say where and how loudly a build runs, and for which other targets. They
# are out of the key, so a kernel whose generation reads one is not stored.
NOT_IN_KEY = frozenset(
    {
        "Architecture",
        "CpuThreads",
        "CustomKernelDirectory",
        "KeepBuildTmp",
        "LogicPath",
        "OutputPath",
        "PrintTiming",
        "ScriptPath",
        "SourcePath",
        "WorkingPath",
    }
)


def keyed_parameters() -> dict[str, Any]:
    parameters = find("Common:globalParameters")
    return {field: value for field, value in parameters.items() if field not in NOT_IN_KEY}


def _reading_one(method: Callable[..., Any]) -> Callable[..., Any]:
    def read(watched: _Watched, name: str, *default: object) -> Any:
        if name in NOT_IN_KEY:
            watched.uncacheable = f"its generation reads the global parameter {name}"
        return method(watched, name, *default)

    return read


def _reading_all(method: Callable[..., Any]) -> Callable[..., Any]:
    def read(watched: _Watched) -> Any:
        watched.uncacheable = "its generation reads all global parameters"
        return method(watched)

    return read


class _Watched(dict):  # type: ignore[type-arg]
    """The global parameters, noting any use that a key would not cover."""

    uncacheable: str | None = None

    __getitem__ = _reading_one(dict.__getitem__)
    __contains__ = _reading_one(dict.__contains__)
    get = _reading_one(dict.get)
    pop = _reading_one(dict.pop)
    setdefault = _reading_one(dict.setdefault)
    # With an `__iter__` of its own, `dict(x)` and `**x` go through `__getitem__` too.
    __iter__ = _reading_all(dict.__iter__)
    __repr__ = _reading_all(dict.__repr__)
    copy = _reading_all(dict.copy)
    items = _reading_all(dict.items)
    values = _reading_all(dict.values)


@contextlib.contextmanager
def watching() -> Iterator[_Watched]:
    """Gives the generator a watched copy of its global parameters for a while."""
    real = find("Common:globalParameters")
    watched = _Watched(real)
    replace(real, watched)
    try:
        yield watched
    finally:
        replace(watched, real)
        if watched != real:
            real.update(watched)
            watched.uncacheable = "its generation changes the global parameters"
