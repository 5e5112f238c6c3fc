"""ROCm 7's check of the whole tree of logic, which comes before its generator."""

from types import ModuleType

from . import whole


def adapt(_module: ModuleType) -> None:
    """A generator that only imports this module is left to its own adaptation."""
    if b"TensileLogic" in whole.program():
        whole.start_again("TensileLogic only checks the logic")
