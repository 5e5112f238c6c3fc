"""Keeps the order of a folder, of finishing workers and of sets out of hipBLASLt's output."""

from __future__ import annotations

import functools
import random
import re
from importlib import import_module
from typing import Any, Callable

from .releases import find, replace


def adapt(loader: str, unordered_map: str) -> None:
    load, parallel_map = find(loader), find(unordered_map)

    @functools.wraps(load)
    def load_sorted(files: list[str], *args: object, **options: object) -> Any:
        random.seed(0)
        return load(sorted(files), *args, **options)

    @functools.wraps(parallel_map)
    def map_in_order(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        if options.get("return_as", "list") != "list":
            # For a generator from an older joblib, Tensile turns to a pool of its own.
            version = tuple(map(int, re.findall(r"\d+", import_module("joblib").__version__)[:2]))
            options["return_as"] = "generator" if version >= (1, 4) else "list"
        return parallel_map(functools.partial(_call_adapted, function), *args, **options)

    replace(load, load_sorted)
    replace(parallel_map, map_in_order)


def _call_adapted(function: Callable[..., Any], *args: object) -> Any:
    """A worker that only loads logic would not otherwise import the module that the hook awaits."""
    import_module("Tensile.TensileCreateLibrary")
    return function(*args)
