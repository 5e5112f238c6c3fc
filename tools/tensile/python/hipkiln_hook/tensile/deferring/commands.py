"""Follows the stand-ins for kernels through the generator's commands, and runs none of those."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Any, NamedTuple

INPUT = "{input}"
OUTPUT = "{output}"

# Should an assembler or HIP ever be given such a file, it fails.
_START = '.error "hipkiln has deferred this"\n// '


class Assembled(NamedTuple):
    kernel: int
    command: tuple[str, ...]


class Objects(NamedTuple):
    deferred: list[Assembled]
    # The paths of the others, such as those of kernels that are written by hand.
    real: list[str]


class Linked(NamedTuple):
    objects: Objects
    command: tuple[str, ...]


class Commands:
    """A stand-in for assembly has the number of its kernel, and one for code that of its link."""

    def __init__(self) -> None:
        self.links: list[Linked] = []
        # What each object would have held. None of them is written.
        self._objects: dict[str, Objects] = {}

    def stand_in(self, number: int) -> str:
        return f"{_START}{number}\n"

    def number_in(self, path: str | Path) -> int | None:
        """The number in a file, if that is a stand-in."""
        try:
            with open(path, "rb") as file:
                text = file.read(len(_START) + 20).decode("latin-1")
        except OSError:
            return None
        return int(text[len(_START) :]) if text.startswith(_START) else None

    def take(self, args: Any, folder: str | Path | None) -> bool:
        """Says whether the command was given a stand-in, and has been dealt with."""
        if not isinstance(args, list):
            return False
        words = [str(word) for word in args]
        paths = {word: os.path.abspath(Path(folder or "", word)) for word in words}
        if "-o" not in words[:-1]:
            return self._compress(words)
        output = words[words.index("-o") + 1]
        words[0] = os.path.abspath(shutil.which(words[0]) or words[0])
        words[words.index("-o") + 1] = OUTPUT
        if words[-1].endswith(".s") and (kernel := self.number_in(paths[words[-1]])) is not None:
            self._objects[paths[output]] = Objects([Assembled(kernel, (*words[:-1], INPUT))], [])
            return True
        inputs = [w for w in words[1:] if w.endswith(".o") or paths.get(w) in self._objects]
        if not any(paths[word] in self._objects for word in inputs):
            return False
        objects = Objects([], [])
        for word in inputs:
            own = self._objects.get(paths[word], Objects([], [paths[word]]))
            objects.deferred.extend(own.deferred)
            objects.real.extend(own.real)
        if "-r" in words:
            self._objects[paths[output]] = objects
            return True
        files = set(inputs)
        self.links.append(Linked(objects, (*(w for w in words if w not in files), INPUT)))
        Path(paths[output]).write_text(self.stand_in(len(self.links) - 1))
        return True

    def _compress(self, words: list[str]) -> bool:
        """The bundler is given the code last."""
        files = dict(word.lstrip("-").partition("=")[::2] for word in words)
        if "output" not in files or self.number_in(files.get("input", "")) is None:
            return False
        shutil.copyfile(files["input"], files["output"])
        return True
