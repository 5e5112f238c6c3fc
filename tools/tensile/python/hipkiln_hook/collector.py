"""Makes Python's garbage collector run seldom, from the first import of Tensile on."""

import gc


def adapt(_package: object) -> None:
    # Tensile's import alone builds tables of a million lists, and its library's tables only grow.
    gc.set_threshold(2_000_000, 20, 100)
