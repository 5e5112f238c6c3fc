"""Speed-ups of the loading of solutions that leave the solutions as they are."""

from __future__ import annotations

import copy
import functools
from typing import Any

from .hashing import digest
from .memo import Memo
from .recognition import is_known
from .releases import find

_SOLUTION = "SolutionStructs:Solution"
_KINDS = [
    "BetaOnlyKernel",
    "ConversionKernel",
    "ActivationEnumHeader",
    "ActivationFunction",
    "ActivationOnlyKernel",
    "ReductionKernel",
]
# The attributes that hold a solution's writers of helper kernels.
_WRITERS = [f"{kind[0].lower()}{kind[1:]}Objects" for kind in _KINDS]
# All that those writers are made from.
_FIELDS = [
    "ProblemType",
    "GlobalSplitU",
    "GlobalSplitUAlgorithm",
    "_GlobalAccumulation",
    "ISA",
    "StreamK",
    "StreamKAtomic",
    "ActivationFused",
    "WavefrontSize",
]


def adapt(memo: Memo) -> None:
    makers = [f"{_SOLUTION}.init{kind}Objects" for kind in ("HelperKernel", *_KINDS)]
    if is_known("writers", *makers):
        _share_writers(find(_SOLUTION), memo)
    used = ("getKeyNoInternalArgs", "__str__", "__hash__", "__eq__")
    if is_known("key", *(f"{_SOLUTION}.{name}" for name in used)):
        _lighten_keys(find(_SOLUTION), memo)


def _share_writers(solution_class: Any, memo: Memo) -> None:
    """Each solution makes some twenty writers, which depend on only a few of its fields."""
    original = solution_class.initHelperKernelObjects
    made: dict[bytes, dict[str, list[Any]]] = {}

    def make(solution: Any) -> dict[str, list[Any]]:
        original(solution)
        return {name: getattr(solution, name) for name in _WRITERS}

    @functools.wraps(original)
    def share(solution: Any) -> None:
        fields = [solution._state.get(field) for field in _FIELDS]
        key = digest(fields, getattr(solution, "cxxCompiler", None))
        if key not in made:
            made[key] = make(solution)
        elif memo.cache.should_check_speed_up("writers"):
            fresh = make(solution)
            if digest(fresh) != digest(made[key]):
                raise memo.mismatch("the shared writers of helper kernels differed from fresh ones")
        vars(solution).update({name: list(writers) for name, writers in made[key].items()})

    solution_class.initHelperKernelObjects = share


def _lighten_keys(solution_class: Any, memo: Memo) -> None:
    """A solution's key is a deep copy of it, writers included, of which only the name is used."""
    original = solution_class.getKeyNoInternalArgs

    @functools.wraps(original)
    def key(solution: Any) -> Any:
        if not isinstance(solution, solution_class):
            return original(solution)
        light = copy.copy(solution)
        vars(light).update({name: [] for name in _WRITERS})
        result = original(light)
        if memo.cache.should_check_speed_up("key") and result != original(solution):
            raise memo.mismatch("a solution's key differed from the generator's own")
        return result

    solution_class.getKeyNoInternalArgs = staticmethod(key)
