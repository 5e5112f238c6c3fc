"""Makes a kernel's text a function of its inputs alone, and caches it."""

from __future__ import annotations

import contextlib
import functools
import gc
import inspect
import marshal
import os
import pickle
import random
from types import SimpleNamespace
from typing import Any, Callable, Iterator

from .. import warn
from ..cache import Cache
from ..records import job, record
from .faster_text import FasterText
from .hashing import digest
from .memo import Memo
from .releases import Release, find, replace
from .sources import Sources

# Global parameters that say where and how loudly a build runs, and for which other targets. They
# are out of the key, so a kernel whose generation reads one is not stored.
_NOT_IN_KEY = frozenset(
    {
        *("Architecture", "CpuThreads", "KeepBuildTmp", "PrintTiming"),
        *("CustomKernelDirectory", "ScriptPath", "SourcePath", "WorkingPath"),
        *("LogicPath", "OutputPath"),
    }
)
# These tables cover the whole library, and reach a kernel through its name.
_NAMING = ("kernelMinNaming", "kernelSerialNaming")
_UNHASHABLE = (pickle.PickleError, AttributeError, KeyError, RecursionError, TypeError, ValueError)


def isolated(process: Callable[..., Any], cache: Cache) -> Callable[..., Any]:
    """Gives each kernel a writer that no other has used, and no collections while it runs."""
    signature = inspect.signature(process)

    @functools.wraps(process)
    def process_alone(*args: Any, **options: Any) -> Any:
        given = signature.bind(*args, **options).arguments
        kernel, writer = given["kernel"], given["kernelWriterAssembly"]
        was_enabled = gc.isenabled()
        with job(writer.getKernelName(kernel), kernel, cache.journal):
            gc.disable()
            try:
                return process(**{**given, "kernelWriterAssembly": _copy(writer)})
            finally:
                # All that the kernel left is still in the youngest generation.
                gc.collect(0)
                if was_enabled:
                    gc.enable()

    return process_alone


class Kernels:
    def __init__(self, memo: Memo, sources: Sources, release: Release) -> None:
        self._memo, self._sources, self._release = memo, sources, release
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

    def _source(self, generate: Callable[[Any, Any], Any], writer: Any, kernel: Any) -> Any:
        name = writer.getKernelName(kernel)
        try:
            key = self._key(name, writer, kernel)
        except _UNHASHABLE as why:
            self._skip(name, f"its inputs cannot be hashed: {why}")
            record("text made")
            return generate(writer, kernel)
        text = None

        def make(is_check: bool) -> bytes | None:
            nonlocal text
            before = {field: digest(kernel[field]) for field in kernel}
            is_faster = not is_check and bool(self._faster)
            # A trial of the speed-ups runs on copies, and the generator's own code then follows.
            is_trial = is_faster and self._memo.should_check_speed_up("text")
            tried = self._try_faster(generate, name, *_copy((writer, kernel))) if is_trial else None
            speed = (
                self._faster.applied() if is_faster and not is_trial else contextlib.nullcontext()
            )
            with _seeded(name), _watching() as parameters, speed:
                text = generate(writer, kernel)
            if is_trial and tried != digest(text, _own_values(kernel)):
                raise self._memo.mismatch(f"the text of {name} differed with hipkiln's speed-ups")
            changes = {f: kernel[f] for f in kernel if before.get(f) != digest(kernel[f])}
            if parameters.uncacheable:
                self._skip(name, parameters.uncacheable)
            elif not (_is_plain([text, changes]) and before.keys() <= set(kernel)):
                self._skip(name, "its generation has effects that hipkiln cannot store")
            elif not self._sources.unchanged():
                self._skip(name, "the generator's files changed during the build")
            else:
                holder = writer.states if self._release.has_states else writer
                learned = ((k, v) for k, v in vars(holder).items() if k not in _NAMING)
                states = {k: v for k, v in learned if _is_plain(v)}
                # Version 2 writes equal values as equal bytes.
                return marshal.dumps((text, changes, states), 2)
            return None

        if stored := self._memo.get_or_make("text", name, key, make):
            text, changes, states = marshal.loads(stored)
            for field, value in changes.items():
                kernel[field] = value
            # What was not stored is missing, so that reading it fails rather than misleads.
            states["kernel"] = kernel
            if self._release.has_states:
                writer.states = SimpleNamespace(**states)
            else:
                writer.__dict__ = {**states, **{k: getattr(writer, k) for k in _NAMING}}
        return text

    def _try_faster(
        self, generate: Callable[[Any, Any], Any], name: str, writer: Any, kernel: Any
    ) -> bytes | None:
        """None if it fails, which is a difference unless the generator's own code fails too."""
        with _seeded(name), self._faster.applied(), contextlib.suppress(Exception):
            return digest(generate(writer, kernel), _own_values(kernel))
        return None

    def _key(self, name: str, writer: Any, kernel: Any) -> bytes:
        parameters = find("Common:globalParameters")
        own = {field: value for field, value in vars(writer).items() if field not in _NAMING}
        # Its tables by thread and by processor are filled as they are needed, and so depend on the
        # tasks that this worker has had. The global parameters have the assembler's capabilities too.
        instructions = getattr(own.pop("ti", None), "__dict__", {})
        filled = ("_kernelInfo", "_isaInfo" if "AsmCaps" in parameters else "")
        tools = {k: v for k, v in instructions.items() if k not in filled}
        return digest(
            self._sources.digest,
            (name, _own_values(kernel)),
            (type(writer), own, tools),
            {field: value for field, value in parameters.items() if field not in _NOT_IN_KEY},
            sorted(item for item in os.environ.items() if _is_setting(item[0])),
        )

    def _skip(self, name: str, reason: str) -> None:
        if not self._warned:
            warn(f"{name} is not cached, as {reason}; the same may hold for other kernels")
        self._warned = True


def _copy(value: Any) -> Any:
    return pickle.loads(pickle.dumps(value))


def _own_values(kernel: Any) -> object:
    """A solution, less the path of its logic file and the writers that follow from the rest."""
    if not hasattr(kernel, "__dict__"):
        return kernel
    own = vars(kernel).items()
    return type(kernel), {k: v for k, v in own if k != "srcName" and not k.endswith("Objects")}


def _is_setting(variable: str) -> bool:
    is_tensiles = variable.upper().startswith("TENSILE") and not variable.endswith("_LAUNCHER")
    return is_tensiles or variable == "PYTHONHASHSEED"


def _is_plain(value: object) -> bool:
    if type(value) is dict:
        return _is_plain(list(value.items()))
    if type(value) is list or type(value) is tuple:
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


@contextlib.contextmanager
def _seeded(name: str) -> Iterator[None]:
    """Labels are random. Afterwards the stream goes on as it would after a hit."""
    state = random.getstate()
    random.seed(name)
    try:
        yield
    finally:
        random.setstate(state)


def _reading_one(method: Callable[..., Any]) -> Callable[..., Any]:
    def read(watched: _Watched, name: str, *default: object) -> Any:
        if name in _NOT_IN_KEY:
            watched.uncacheable = f"its generation reads the global parameter {name}"
        return method(watched, name, *default)

    return read


def _reading_all(method: Callable[..., Any]) -> Callable[..., Any]:
    def read(watched: _Watched) -> Any:
        watched.uncacheable = "its generation reads all global parameters"
        return method(watched)

    return read


class _Watched(dict):  # type: ignore[type-arg]
    """The global parameters, noting any use that a key would not cover."""

    uncacheable: str | None = None

    __getitem__ = _reading_one(dict.__getitem__)
    get = _reading_one(dict.get)
    pop = _reading_one(dict.pop)
    setdefault = _reading_one(dict.setdefault)
    # With an `__iter__` of its own, `dict(x)` and `**x` go through `__getitem__` too.
    __iter__ = _reading_all(dict.__iter__)
    __repr__ = _reading_all(dict.__repr__)
    copy = _reading_all(dict.copy)
    items = _reading_all(dict.items)
    values = _reading_all(dict.values)


@contextlib.contextmanager
def _watching() -> Iterator[_Watched]:
    real = find("Common:globalParameters")
    watched = _Watched(real)
    replace(real, watched)
    try:
        yield watched
    finally:
        replace(watched, real)
        if watched != real:
            real.update(watched)
            watched.uncacheable = "its generation changes the global parameters"
