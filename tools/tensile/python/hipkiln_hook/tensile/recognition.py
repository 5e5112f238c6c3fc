"""Tells whether the functions that a speed-up relies on are those that it was written for."""

from __future__ import annotations

import hashlib
import inspect

from .releases import find

# For each speed-up, the fingerprints of its functions in the releases on which it was checked.
KNOWN: dict[str, set[str]] = {
    "copy": {"011f6a5dc03835e0"},
    "count": {"d3352fa5b0063f01"},
    "graph": {"a688f5a1ce52960d"},
    "isinstance": {"3e38c5a6bd2e92b1"},
    "key": {"43afdcfe3bb3beef"},
    "link": {"c9c70d0d4f40b758", "0fdbe75726ddf06e"},
    "registers": {"d478d595e680af0c", "5f4c91b3dfad5124"},
    "writers": {"602270a22067fae3", "18f4232ecf9cfce6"},
}

# What has been found for each so far.
verdicts: dict[str, bool] = {}


def is_known(speed_up: str, *functions: str) -> bool:
    if speed_up not in verdicts:
        verdicts[speed_up] = fingerprint(*functions) in KNOWN.get(speed_up, ())
    return verdicts[speed_up]


def fingerprint(*functions: str) -> str | None:
    """A hash of the functions' source, less comments on lines of their own and blank space."""
    try:
        source = "".join(inspect.getsource(find(function)) for function in functions)
    except (OSError, TypeError):
        return None
    lines = (line.rstrip() for line in source.splitlines())
    code = "\n".join(line for line in lines if line and not line.lstrip().startswith("#"))
    return hashlib.sha256(code.encode()).hexdigest()[:16]
