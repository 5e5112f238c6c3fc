"""Makes a kernel's text a function of its inputs alone, and caches it."""

from __future__ import annotations

import contextlib
import functools
import gc
import inspect
import marshal
import os
import pickle
from types import SimpleNamespace
from typing import Any, Callable

from .. import tally, warn
from ..cache import Cache
from ..records import job
from .faster_text import FasterText
from .hashing import digest, fresh_copy
from .labels import bare, labels_of, unlabelled
from .memo import Memo
from .parameters import keyed_parameters, watching
from .releases import Release, find
from .replay import seeded
from .sources import Sources

# These tables cover the whole library, and reach a kernel through its name.
_NAMING = ("kernelMinNaming", "kernelSerialNaming")
_UNHASHABLE = (pickle.PickleError, AttributeError, KeyError, RecursionError, TypeError, ValueError)

# The generator's own method that gives a kernel's text, from its writer and the kernel.
_Generate = Callable[[Any, Any], Any]


def isolated(process: Callable[..., Any], cache: Cache) -> Callable[..., Any]:
    """Gives each kernel a writer that no other has used, and no collections while it runs."""
    signature = inspect.signature(process)

    @functools.wraps(process)
    def process_alone(*args: Any, **options: Any) -> Any:
        given = signature.bind(*args, **options).arguments
        kernel = given["kernel"]
        writer = given["kernelWriterAssembly"]
        was_enabled = gc.isenabled()
        with job(writer.getKernelName(kernel), kernel, cache.journal):
            gc.disable()
            try:
                return process(**{**given, "kernelWriterAssembly": fresh_copy(writer)})
            finally:
                # All that the kernel left is still in the youngest generation.
                gc.collect(0)
                if was_enabled:
                    gc.enable()

    return process_alone


class Kernels:
    def __init__(self, memo: Memo, sources: Sources, release: Release) -> None:
        self._memo = memo
        self._sources = sources
        self._release = release
        self._warned = False

    @functools.cached_property
    def _faster(self) -> FasterText:
        return FasterText()

    def adapt(self) -> None:
        generate = find(self._release.generate)

        @functools.wraps(generate)
        def generate_once(writer: Any, kernel: Any) -> Any:
            # Classic Tensile also writes kernels in C++, which costs it next to nothing.
            if "KernelLanguage" in kernel and kernel["KernelLanguage"] == "Source":
                return generate(writer, kernel)
            return self._source(generate, writer, kernel)

        setattr(find("KernelWriter:KernelWriter"), generate.__name__, generate_once)

    def _source(self, generate: _Generate, writer: Any, kernel: Any) -> Any:
        name = writer.getKernelName(kernel)
        try:
            with unlabelled(kernel):
                key = digest(surroundings(self._sources, writer), name, own_values(kernel))
        except _UNHASHABLE as why:
            self._skip(name, f"its inputs cannot be hashed: {why}")
            tally.count("text", "made")
            return generate(writer, kernel)
        text = None

        def make(is_check: bool) -> bytes | None:
            nonlocal text
            before = {field: digest(kernel[field]) for field in kernel}
            if is_check or not (self._faster or labels_of(kernel)):
                text, problem = _generate_watched(generate, name, writer, kernel)
            else:
                text, problem = self._generate_faster(generate, name, writer, kernel)
            if problem:
                self._skip(name, problem)
                return None
            return self._pack(name, writer, kernel, text, before)

        if stored := self._memo.get_or_make("text", name, key, make):
            return self._restore(stored, writer, kernel)
        return text

    def _generate_faster(
        self, generate: _Generate, name: str, writer: Any, kernel: Any
    ) -> tuple[Any, str | None]:
        """As `_generate_watched`, with the speed-ups, and on no more than the key covers."""
        if not self._memo.cache.should_check_speed_up("text"):
            with self._faster.applied(), unlabelled(kernel):
                return _generate_watched(generate, name, writer, kernel)
        # A trial of the speed-ups runs on copies, and the generator's own code then follows.
        tried = self._try_faster(generate, name, *fresh_copy((writer, kernel)))
        text, problem = _generate_watched(generate, name, writer, kernel)
        if tried != digest(text, own_values(kernel)):
            raise self._memo.mismatch(f"the text of {name} differed with hipkiln's speed-ups")
        return text, problem

    def _pack(
        self, name: str, writer: Any, kernel: Any, text: Any, before: dict[str, bytes]
    ) -> bytes | None:
        """The text, with what generating it did to the kernel and the writer, if it can be stored.

        `before` has the hash that each of the kernel's fields had.
        """
        changes = {}
        for field in kernel:
            if before.get(field) != digest(kernel[field]):
                changes[field] = kernel[field]
        has_lost_field = not before.keys() <= set(kernel)
        if has_lost_field or not _is_plain([text, changes]):
            self._skip(name, "its generation has effects that hipkiln cannot store")
            return None
        if not self._sources.unchanged():
            self._skip(name, "the generator's files changed during the build")
            return None
        holder = writer.states if self._release.has_states else writer
        states = {}
        for field, value in vars(holder).items():
            if field not in _NAMING and _is_plain(value):
                states[field] = value
        # Version 2 writes equal values as equal bytes.
        return marshal.dumps((text, changes, states), 2)

    def _restore(self, stored: bytes, writer: Any, kernel: Any) -> Any:
        """Gives the text that `_pack` stored, and repeats its effects."""
        text, changes, states = marshal.loads(stored)
        for field, value in changes.items():
            kernel[field] = value
        # What was not stored is missing, so that reading it fails rather than misleads.
        states["kernel"] = kernel
        if self._release.has_states:
            writer.states = SimpleNamespace(**states)
        else:
            naming = {field: getattr(writer, field) for field in _NAMING}
            writer.__dict__ = {**states, **naming}
        return text

    def _try_faster(self, generate: _Generate, name: str, writer: Any, kernel: Any) -> bytes | None:
        """None if it fails, which is a difference unless the generator's own code fails too."""
        with seeded(name), self._faster.applied(), contextlib.suppress(Exception):
            with unlabelled(kernel):
                text = generate(writer, kernel)
            return digest(text, own_values(kernel))
        return None

    def _skip(self, name: str, reason: str) -> None:
        if not self._warned:
            warn(f"{name} is not cached, as {reason}; the same may hold for other kernels")
        self._warned = True


def _generate_watched(
    generate: _Generate, name: str, writer: Any, kernel: Any
) -> tuple[Any, str | None]:
    """A kernel's text, and why its key does not cover it, if it does not."""
    with seeded(name), watching() as parameters:
        text = generate(writer, kernel)
    return text, parameters.uncacheable


def surroundings(sources: Sources, writer: Any) -> bytes:
    """A hash of all that a kernel's text depends on, but the kernel itself."""
    parameters = keyed_parameters()
    own = {field: value for field, value in vars(writer).items() if field not in _NAMING}
    # Its tables by thread and by processor are filled as they are needed, and so depend on the
    # tasks that this worker has had. The global parameters have the assembler's capabilities too.
    instructions = getattr(own.pop("ti", None), "__dict__", {})
    filled = ("_kernelInfo", "_isaInfo" if "AsmCaps" in parameters else "")
    tools = {k: v for k, v in instructions.items() if k not in filled}
    return digest(sources.digest, (type(writer), own, tools), parameters, settings())


def own_values(kernel: Any) -> object:
    return type(kernel), getattr(bare(kernel), "__dict__", kernel)


def settings() -> list[tuple[str, str]]:
    """The variables that the generator may act on."""
    return sorted(item for item in os.environ.items() if _is_setting(item[0]))


def _is_setting(variable: str) -> bool:
    is_tensiles = variable.upper().startswith("TENSILE") and not variable.endswith("_LAUNCHER")
    return is_tensiles or variable == "PYTHONHASHSEED"


def _is_plain(value: object) -> bool:
    if type(value) is dict:
        return _is_plain(list(value.items()))
    if type(value) is list or type(value) is tuple:
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)
