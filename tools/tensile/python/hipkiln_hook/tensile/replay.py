"""Writes deferred kernels' assembly, with the generator in whose archive this file travels.

    python -S ARCHIVE WAY SECONDS KERNEL OUTPUT...

The way is `plain`, or `fast` for the speed-ups. Any other is the name of a *warm* generator: a
process that has done the imports, and ends once nobody asks it. What that spends goes into the file
SECONDS. Each kernel is written by a fresh copy of a process that has written none.
"""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import random
import signal
import socket
import struct
import sys
import time
from importlib.machinery import ModuleSpec
from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator, NoReturn

_IDLE_SECONDS = 15


@contextlib.contextmanager
def seeded(name: str) -> Iterator[None]:
    """Labels are random. Afterwards the stream goes on as it would after a hit."""
    state = random.getstate()
    random.seed(name)
    try:
        yield
    finally:
        random.setstate(state)


class _Absent(ModuleType):
    """A package that the build had, such as joblib. Only loading logic and pools use those."""

    __path__ = ()  # type: ignore[assignment]

    def __getattr__(self, name: str) -> _Absent:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Absent(f"{self.__name__}.{name}")

    def __call__(self, *_args: object, **_options: object) -> NoReturn:
        raise ImportError(f"the generator uses {self.__name__}; build it without --on-demand")


class _AbsentFinder:
    def __init__(self, names: list[str]) -> None:
        self._names = names

    def find_spec(self, name: str, *_where: object) -> ModuleSpec | None:
        if name.partition(".")[0] not in self._names or name.startswith("Tensile"):
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> _Absent:
        return _Absent(spec.name)

    def exec_module(self, _module: ModuleType) -> None:
        pass


def _unpickle(name: str) -> Any:
    archive: Any = sys.modules[__name__].__loader__
    return pickle.loads(archive.get_data(os.path.join(os.path.dirname(__file__), name)))


def _load(is_fast: bool) -> Callable[[bytes], bytes]:
    """Imports the generator, and gives the function from a pickled kernel to its text."""
    # A process that only asks a warm generator needs none of these.
    import re

    from . import recognition
    from .faster_text import FasterText
    from .parameters import watching
    from .releases import find

    gc.disable()
    header = _unpickle("header")
    if header["python"] != sys.version_info[:2]:
        version = "{}.{}".format(*header["python"])
        sys.exit(f"{sys.executable} is no longer Python {version}; restore it, or build again")
    sys.meta_path.append(_AbsentFinder(header["modules"]))
    recognition.verdicts.update(header["speed_ups"])
    context = _unpickle("context")
    parameters = find("Common:globalParameters")
    parameters.clear()
    parameters.update(context["parameters"])
    writer = context["writer"]
    faster = FasterText().applied if is_fast else contextlib.nullcontext

    def text_of(pickled: bytes) -> bytes:
        kernel = pickle.loads(pickled)
        with seeded(writer.getKernelName(kernel)), faster(), watching() as watched:
            text: str = getattr(writer, context["generate"])(kernel)
        # No key covers these.
        if watched.uncacheable:
            raise RuntimeError(f"{watched.uncacheable}; build it without --on-demand")
        if re.search(r'\.inc(?:lude|bin)\s*"', text, re.IGNORECASE):
            raise RuntimeError("its assembly includes a file; build it without --on-demand")
        return text.encode()

    return text_of


def _fork(work: Callable[..., object], *args: object) -> int:
    """Gives the id of a child that does the work."""
    if child := os.fork():
        return child
    try:
        work(*args)
    except BaseException:  # noqa: BLE001 (a child must never return to its parent's code)
        sys.excepthook(*sys.exc_info())
        sys.stderr.flush()
        os._exit(1)
    os._exit(0)


def _is_ours(peer: socket.socket) -> bool:
    """Any user can reach an abstract socket, or take its name."""
    credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    return bool(struct.unpack("iII", credentials)[1] == os.geteuid())


def _answer(
    server: socket.socket, client: socket.socket, text_of: Callable[[bytes], bytes]
) -> None:
    server.close()
    text = text_of(client.makefile("rb").read())
    client.sendall(pickle.dumps((text, time.process_time())))


def _stay_warm(address: str, text_of: Callable[[bytes], bytes]) -> None:
    # Whoever has started this must not wait for it, nor for a file that it holds.
    os.setsid()
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        os.dup2(nothing, descriptor)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX) as server, contextlib.suppress(OSError):
        server.bind(address)
        server.listen()
        server.settimeout(_IDLE_SECONDS)
        while True:
            with server.accept()[0] as client:
                if _is_ours(client):
                    _fork(_answer, server, client, text_of)


def _ask(address: str, kernel: bytes) -> tuple[bytes, float] | None:
    """After any failure the kernel is written here, where an error can be shown."""
    failures = (OSError, EOFError, pickle.UnpicklingError)
    with socket.socket(socket.AF_UNIX) as server, contextlib.suppress(*failures):
        server.connect(address)
        if _is_ours(server):
            server.sendall(kernel)
            server.shutdown(socket.SHUT_WR)
            answer: tuple[bytes, float] = pickle.load(server.makefile("rb"))
            return answer
    return None


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _write(path: str, content: bytes) -> None:
    with open(path, "wb") as file:
        file.write(content)


def main() -> None:
    way, seconds, *files = sys.argv[1:]
    address = None if way in ("plain", "fast") else f"\0hipkiln-{os.geteuid()}-{way}"
    if address and (answer := _ask(address, _read(files[0]))):
        _write(files[1], answer[0])
        _write(seconds, str(answer[1]).encode())
        return
    text_of = _load(is_fast=way != "plain")
    if address:
        _fork(_stay_warm, address, text_of)

    def write_text(kernel: str, output: str) -> None:
        _write(output, text_of(_read(kernel)))

    for kernel, output in zip(files[::2], files[1::2]):
        if os.waitpid(_fork(write_text, kernel, output), 0)[1]:
            sys.exit("the library's generator has failed for this kernel")
    # Freeing the generator's tables would take longer than loading them has.
    os._exit(0)
