"""Keeps all that a kernel's text is a function of, in the place of that text."""

from __future__ import annotations

import pickle
from typing import Any, Callable, NamedTuple

from ..hashing import digest, fresh_copy
from ..kernels import own_values, settings, surroundings
from ..labels import unlabelled
from ..parameters import keyed_parameters
from ..releases import Release
from ..replay import seeded
from ..sources import Sources
from .commands import Commands


class Kernel(NamedTuple):
    name: str
    # Covers all that its text depends on.
    key: str
    pickled: bytes
    # For the first of each processor, the text that the generator has written here.
    text: str | None


class DeferredKernels:
    def __init__(self, sources: Sources, release: Release, commands: Commands) -> None:
        self.sources = sources
        self.release = release
        self.all: list[Kernel] = []
        # What `replay.py` needs besides a kernel. The generator has one writer for all of them.
        self.context: dict[str, Any] = {}
        self._surroundings = b""
        self._commands = commands
        # By the processor, what the generator reads from a writer in order to assemble its text.
        self._states: dict[str, dict[str, object]] = {}

    def defer(self, generate: Callable[[Any, Any], str], writer: Any, kernel: Any) -> str:
        """Gives a stand-in for the text. `generate` is the generator's own method."""
        if not self.context:
            self._surroundings = surroundings(self.sources, writer)
            self.context = {
                "parameters": fresh_copy(keyed_parameters()),
                "settings": dict(settings()),
                "writer": fresh_copy(writer),
                "generate": generate.__name__,
            }
        name = writer.getKernelName(kernel)
        processor = repr(kernel.get("ISA"))
        text = None
        if processor not in self._states:
            text = self._try(generate, processor, *fresh_copy((writer, kernel)))
        with unlabelled(kernel):
            key = digest(self._surroundings, name, own_values(kernel)).hex()
            self.all.append(Kernel(name, key, pickle.dumps(kernel), text))
        vars(self._holder(writer)).update(self._states[processor], kernel=kernel)
        return self._commands.stand_in(len(self.all) - 1)

    def _try(self, generate: Callable[..., str], processor: str, writer: Any, kernel: Any) -> str:
        """This also has the generator learn the processor's instructions, which the context keeps."""
        with seeded(writer.getKernelName(kernel)):
            text = generate(writer, kernel)
        states = vars(self._holder(writer))
        self._states[processor] = {k: states[k] for k in ("version", "language") if k in states}
        return text

    def _holder(self, writer: Any) -> Any:
        return writer.states if self.release.has_states else writer
