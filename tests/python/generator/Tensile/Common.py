"""The settings, and the map that carries them to workers."""

from collections.abc import Callable, Iterable
from typing import Any

from joblib import Parallel, delayed  # type: ignore[import-untyped]

globalParameters: dict[str, str] = {"Offset": "0"}


def _call(function: Callable[..., Any], args: tuple[Any, ...], settings: dict[str, str]) -> Any:
    globalParameters.update(settings)
    return function(*args)


def ParallelMap2(
    function: Callable[..., Any],
    objects: Iterable[tuple[Any, ...]],
    message: str = "",
    enable: bool = True,
    multiArg: bool = True,
    return_as: str = "list",
) -> Any:
    calls = (delayed(_call)(function, args, globalParameters) for args in objects)
    return Parallel(n_jobs=2, return_as=return_as)(calls)
