"""Hands a generator the logic that is left by the choices of `hipkiln run --tensile`.

Every release of Tensile reads its two folders with argparse, under the same names. So this depends
on nothing else of the generator's, and also serves those that hipkiln cannot cache.
"""

from __future__ import annotations

import functools
import json
import os
import subprocess
from typing import Any

from . import tally

# The pruned tree of each folder of logic.
_pruned: dict[str, str] = {}


def adapt(argparse: Any) -> None:
    parse = argparse.ArgumentParser.parse_known_args

    @functools.wraps(parse)
    def parse_and_prune(*args: Any, **options: Any) -> Any:
        found, rest = parse(*args, **options)
        logic = getattr(found, "LogicPath", None)
        output = getattr(found, "OutputPath", None)
        if logic and output and logic not in _pruned.values():
            found.LogicPath = _prune(os.path.abspath(logic), os.path.abspath(output))
        return found, rest

    argparse.ArgumentParser.parse_known_args = parse_and_prune


def _prune(logic: str, output: str) -> str:
    """Writes the tree beside the generator's output. A failure ends the generator."""
    if logic not in _pruned:
        tree = f"{output}-logic"
        choices = json.loads(os.environ["HIPKILN_TENSILE_CHOICES"])
        command = [os.environ.get("HIPKILN_EXE", "hipkiln"), "logic", logic, "-o", tree, *choices]
        try:
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True, close_fds=False)
        except (OSError, subprocess.CalledProcessError) as error:
            raise SystemExit(f"hipkiln: error: the logic was not pruned: {error}") from None
        tally.remark("pruned", tree)
        _pruned[logic] = tree
    return _pruned[logic]
