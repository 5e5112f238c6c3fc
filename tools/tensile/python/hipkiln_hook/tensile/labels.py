"""A kernel's parameters, without what only says where its solution came from."""

from __future__ import annotations

import contextlib
import copy
from typing import Any, Iterator

# They tell solutions apart and no kernel, so generation is shown these values in their place.
_NEUTRAL = {"CUCount": None, "SolutionIndex": 0, "SolutionNameMin": "", "codeObjectFile": ""}


def labels_of(kernel: Any) -> dict[str, object]:
    return {field: kernel[field] for field in _NEUTRAL if field in kernel}


@contextlib.contextmanager
def unlabelled(kernel: Any) -> Iterator[None]:
    state = getattr(kernel, "_state", kernel)
    labels = labels_of(kernel)
    state.update({field: _NEUTRAL[field] for field in labels})
    try:
        yield
    finally:
        state.update(labels)


def bare(kernel: Any) -> Any:
    """The same solution, less the path of its logic file and the writers that follow from the rest.

    It shares its parameters with the original.
    """
    if not hasattr(kernel, "__dict__"):
        return kernel
    twin = copy.copy(kernel)
    own = vars(kernel).items()
    twin.__dict__ = {k: v for k, v in own if k != "srcName" and not k.endswith("Objects")}
    return twin
