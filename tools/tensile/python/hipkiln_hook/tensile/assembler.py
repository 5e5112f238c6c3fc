"""Caches the generator's calls of the assembler: probes, and each kernel's assembly and link."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path
from typing import Any, Callable

from .. import warn
from .memo import Memo
from .probes import PIPED, Probes
from .toolchain import identify

# Options that name no file and put nothing of the time or place into the output.
_OPTIONS = (
    r"(?: -x assembler| (?:-target |--target=)amdgcn(?:-amd)?-amdhsa| -m(?:no-)?wavefrontsize64"
    r"| -mcpu=\w+| -mcode-object-version=\d| -Xlinker --build-id(?:=(?:sha1|md5|fast|tree|none))?"
    r"| -c| )*"
)
_READS_FILES = re.compile(rb"\.inc(?:lude|bin)", re.IGNORECASE)
# A probe that fails in any other way, as on a full disk, says nothing about the assembler.
_REFUSAL = re.compile(rb"^<stdin>:\d+:\d+: error: |error: invalid target ID", re.MULTILINE)


class CachedCommands:
    """Stands in for the `subprocess` module. A call that it does not understand goes through."""

    def __init__(self, memo: Memo) -> None:
        self._memo = memo
        self._identities: dict[str, bytes | None] = {}
        self._probes = Probes()

    def __getattr__(self, name: str) -> object:
        return getattr(subprocess, name)

    def check_call(self, args: Any, *more: Any, **options: Any) -> int:
        self._build(args, more, options, lambda: subprocess.check_call(args, *more, **options))
        return 0

    def check_output(self, args: Any, *more: Any, **options: Any) -> Any:
        """A hit prints nothing. The generators only log what their assembler prints."""
        printed = [b""]

        def call() -> None:
            printed.append(subprocess.check_output(args, *more, **options))

        self._build(args, more, options, call)
        return printed[-1]

    def _build(
        self, args: Any, more: object, options: dict[str, Any], call: Callable[[], object]
    ) -> object:
        """Caches `ASSEMBLER OPTIONS -o OUTPUT INPUT`."""
        fits = not more and options.keys() <= {"cwd", "stderr"} and isinstance(args, list)
        tool = fits and len(args) > 3 and args[-3] == "-o" and self._identity(args[:-3])
        if not tool or not str(args[-1]).endswith(".s" if "-c" in args else ".o"):
            return call()
        output, source = (Path(options.get("cwd") or ".", name) for name in args[-2:])
        content = source.read_bytes()
        if _READS_FILES.search(content):
            return call()

        def make(_is_check: bool) -> bytes | None:
            call()
            return output.read_bytes() if source.read_bytes() == content else None

        kind, mode = ("assembly", 0o666) if "-c" in args else ("link", 0o777)
        parts = (tool, args[1:-3], source.name, output.name, content)
        if stored := self._memo.get_or_make(kind, source.name, parts, make):
            _write_whole(output, stored, mode)
        return None

    def run(self, args: Any, *more: Any, **options: Any) -> Any:
        """Caches `ASSEMBLER OPTIONS -`, given one instruction or none."""
        text = options.get("input")
        fits = not more and options == {"input": text, **PIPED} and args[-1] == "-"
        tool = fits and "-c" not in args and self._identity(args[:-1])
        if not tool or not isinstance(text, bytes) or not re.fullmatch(rb"(\w+( .*)?)?", text):
            return subprocess.run(args, *more, **options)  # noqa: PLW1510 (the caller's choice)
        answers = []

        def make(is_check: bool) -> bytes | None:
            status, output = self._probes.ask(tuple(args), text, alone=is_check)
            answers.append((status, output))
            is_answer = status == 0 or (status == 1 and _REFUSAL.search(output))
            return bytes([status]) + output if is_answer else None

        name, parts = repr(text.decode()), (tool, args[1:], text)
        if stored := self._memo.get_or_make("probe", name, parts, make):
            answers.append((stored[0], stored[1:]))
        return subprocess.CompletedProcess(args, *answers[0])

    def _identity(self, words: Any) -> bytes | None:
        """That of the assembler, if these words are its path and options that are understood."""
        if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
            return None
        if not words or not re.fullmatch(_OPTIONS, " ".join(["", *words[1:]])):
            return None
        if words[0] not in self._identities:
            self._identities[words[0]] = identify(words[0], self._memo.cache)
            if not self._identities[words[0]]:
                warn(f"cannot tell what {words[0]} runs, so its work is not cached; name a clang")
        return self._identities[words[0]]


def _write_whole(path: Path, content: bytes, mode: int) -> None:
    """Writes a file whole or not at all."""
    temporary = path.with_name(os.urandom(16).hex())
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
        temporary.replace(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
