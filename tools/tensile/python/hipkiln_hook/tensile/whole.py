"""Hands a generator that hipkiln does not know to `hipkiln serve-hook generator`."""

from __future__ import annotations

import os
import sys
from pathlib import Path

_PROGRAMS = (b"TensileCreateLibrary", b"TensileLogic", b"tensilelite create-library")


def _words() -> list[bytes]:
    return Path("/proc/self/cmdline").read_bytes().split(b"\0")[1:-1]


def program() -> bytes:
    """The name of the script or the module that this Python runs, and any subcommand."""
    words = _words()
    # It comes just before the program's own arguments.
    name, command = [*words[len(words) - len(sys.argv) :], b"", b""][:2]
    return os.path.basename(name) + (b" " + command if command == b"create-library" else b"")


def start_again(reason: str) -> str:
    """Replaces this process by a traced run of its own command, or says why it cannot.

    The generator has only been imported so far. Any other program may have done work by now that
    must not be done twice.
    """
    if not any(name in program() for name in _PROGRAMS):
        return "the program is not TensileCreateLibrary itself"
    if not (exe := os.environ.get("HIPKILN_EXE")):
        return "HIPKILN_EXE is not set"
    command = [exe, "serve-hook", "generator", f"--reason={reason}", "--", sys.executable]
    try:
        os.execve(exe, [*map(os.fsencode, command), *_words()], _first_variables())
    except OSError as error:
        return f"{exe} cannot be run: {error}"


def _first_variables() -> dict[bytes, bytes]:
    """Those with which this process started, as the imports may have changed them."""
    variables = {}
    for entry in Path("/proc/self/environ").read_bytes().split(b"\0"):
        name, equals, value = entry.partition(b"=")
        if name and equals:
            variables[name] = value
    return variables
