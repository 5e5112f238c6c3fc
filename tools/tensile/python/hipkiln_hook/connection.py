"""Starts a `hipkiln serve-hook`, and exchanges messages with it. `wire.rs` is the other end.

The server gives back all that it holds when its input ends, however this process ended. So no
other process may have a copy of the socket.
"""

from __future__ import annotations

import contextlib
import os
import socket
import struct
import subprocess
import threading
import weakref

from . import warn

# The letters of the requests.
ACQUIRE = b"a"
RELEASE = b"r"
GET = b"g"
PUT = b"p"
REJECT = b"x"
SPEED_UP = b"s"
JOURNAL = b"j"

# The letters of the replies that have to be told apart.
WARNING = b"W"
READY = b"R"
HIT = b"H"
CHECK = b"C"
TRUST = b"T"
STORED = b"S"

_HEADER = struct.Struct("<cQ")

_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
_slots: list[Connection] = []
# Keeps another thread from forking while a server's descriptors are open but not yet listed.
_spawning = threading.RLock()


class Connection:
    """A server of this process's own, which ends when this object or the process does.

    Every failure to start it or to reach it is an `OSError`.
    """

    def __init__(self, *service: str) -> None:
        if not (exe := os.environ.get("HIPKILN_EXE")):
            raise OSError("HIPKILN_EXE is not set")
        self._socket, server = _start([exe, "serve-hook", *service])
        self._finalizer = weakref.finalize(self, _stop, self._socket, server, os.getpid())
        kind, body = self.receive()
        while kind == WARNING:
            warn(body.decode())
            kind, body = self.receive()
        if kind != READY:
            raise OSError(f"{exe} does not answer as hipkiln does")
        # The job limit, if this is a server of slots.
        self.jobs = int.from_bytes(body, "little")

    @property
    def closed(self) -> bool:
        """Whether this end was closed: by `close`, at exit, or because this is a forked copy."""
        return not self._finalizer.alive or self._socket.fileno() < 0

    def close(self) -> None:
        self._finalizer()

    def send(self, kind: bytes, body: bytes = b"") -> None:
        self._socket.sendall(_HEADER.pack(kind, len(body)) + body, socket.MSG_NOSIGNAL)

    def receive(self) -> tuple[bytes, bytes]:
        kind, length = _HEADER.unpack(self._read(_HEADER.size))
        return kind, self._read(length)

    def _read(self, length: int) -> bytes:
        data = bytearray()
        while len(data) < length:
            try:
                piece = self._socket.recv(min(length - len(data), 1 << 20))
            except ConnectionResetError:
                piece = b""
            if not piece:
                raise OSError("`hipkiln serve-hook` has ended")
            data += piece
        return bytes(data)


def hold_slot() -> None:
    """Waits for one of the run's slots, and keeps it until this process ends."""
    with contextlib.suppress(OSError):
        _slots.append(Connection("slot"))
        # What this process starts runs on its slot.
        os.environ.pop("HIPKILN_SLOTS", None)


def _start(command: list[str]) -> tuple[socket.socket, subprocess.Popen[bytes]]:
    """Starts a server, with the other end of the socket as its input and output."""
    with _spawning:
        ours, theirs = socket.socketpair()
        _sockets.add(ours)
        with theirs:
            # The program may have set a default timeout.
            ours.setblocking(True)
            theirs.setblocking(True)
            try:
                # It inherits the jobserver's descriptors. In a session of its own, it survives a
                # KILL of this process group, and can return the tokens.
                server = subprocess.Popen(
                    command,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    close_fds=False,
                    start_new_session=True,
                )
            except BaseException:
                ours.close()
                raise
    return ours, server


def _stop(ours: socket.socket, server: subprocess.Popen[bytes], owner: int) -> None:
    """Waits for the server, so that its tokens are back before make sees this process end."""
    if os.getpid() == owner:
        with contextlib.suppress(OSError):
            ours.shutdown(socket.SHUT_RDWR)
    ours.close()
    # In a forked copy the server is no child, and this returns at once.
    server.wait()


def _close_in_child() -> None:
    _spawning.release()
    for inherited in list(_sockets):
        inherited.close()


os.register_at_fork(
    before=_spawning.acquire, after_in_parent=_spawning.release, after_in_child=_close_in_child
)
