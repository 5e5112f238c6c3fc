"""Caches the generator's calls of the assembler: probes, and each kernel's assembly and link."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path
from typing import Any, Callable

from .. import tally, warn
from .memo import Memo
from .probes import PIPED, Probes
from .toolchain import identify

# Options that name no file and put nothing of the time or place into the output.
_OPTIONS = (
    r"(?: -x assembler| (?:-target |--target=)amdgcn(?:-amd)?-amdhsa| -m(?:no-)?wavefrontsize64"
    r"| -mcpu=\w+| -mcode-object-version=\d| -Xlinker --build-id(?:=(?:sha1|md5|fast|tree|none))?"
    r"| -c| )*"
)
_INSTRUCTION_OR_NONE = re.compile(rb"(\w+( .*)?)?")
_READS_FILES = re.compile(rb"\.inc(?:lude|bin)", re.IGNORECASE)
# A probe that fails in any other way, as on a full disk, says nothing about the assembler.
_REFUSAL = re.compile(rb"^<stdin>:\d+:\d+: error: |error: invalid target ID", re.MULTILINE)


class CachedCommands:
    """Stands in for the `subprocess` module. A call that it does not understand goes through."""

    def __init__(self, memo: Memo, intercept: Callable[[Any, Any], bool] | None) -> None:
        """`intercept` is shown each command that builds, and its folder, and may deal with it."""
        self._memo = memo
        self._intercept = intercept
        self._identities: dict[str, bytes | None] = {}
        self._probes = Probes()

    def __getattr__(self, name: str) -> object:
        return getattr(subprocess, name)

    def check_call(self, args: Any, *more: Any, **options: Any) -> int:
        self._build(args, more, options, lambda: subprocess.check_call(args, *more, **options))
        return 0

    def check_output(self, args: Any, *more: Any, **options: Any) -> Any:
        """A hit prints nothing. The generators only log what their assembler prints."""
        printed = b""

        def call() -> None:
            nonlocal printed
            printed = subprocess.check_output(args, *more, **options)

        self._build(args, more, options, call)
        return printed

    def _build(
        self, args: Any, more: object, options: dict[str, Any], call: Callable[[], object]
    ) -> None:
        """Caches `ASSEMBLER OPTIONS -o OUTPUT INPUT`."""
        if self._intercept and self._intercept(args, options.get("cwd")):
            return
        tool = self._tool_of_build(args, more, options)
        if not tool:
            call()
            return
        folder = options.get("cwd") or "."
        output = Path(folder, args[-2])
        source = Path(folder, args[-1])
        content = source.read_bytes()
        if _READS_FILES.search(content):
            call()
            return

        def make(_is_check: bool) -> bytes | None:
            call()
            if source.read_bytes() != content:
                return None
            return output.read_bytes()

        work: tally.Work = "assembly" if "-c" in args else "link"
        parts = (tool, args[1:-3], source.name, output.name, content)
        if stored := self._memo.get_or_make(work, source.name, parts, make):
            _write_whole(output, stored, 0o777 if work == "link" else 0o666)

    def _tool_of_build(self, args: Any, more: object, options: dict[str, Any]) -> bytes | None:
        """The assembler's identity, if this call assembles or links one file in a known way."""
        if more or not options.keys() <= {"cwd", "stderr"}:
            return None
        if not isinstance(args, list) or len(args) < 4 or args[-3] != "-o":
            return None
        if not str(args[-1]).endswith(".s" if "-c" in args else ".o"):
            return None
        return self._identity(args[:-3])

    def run(self, args: Any, *more: Any, **options: Any) -> Any:
        """Caches `ASSEMBLER OPTIONS -`, given one instruction or none."""
        tool = self._tool_of_probe(args, more, options)
        if not tool:
            return subprocess.run(args, *more, **options)  # noqa: PLW1510 (the caller's choice)
        text = options["input"]
        answer = subprocess.CompletedProcess(args, 0, b"")

        def make(is_check: bool) -> bytes | None:
            status, output = self._probes.ask(tuple(args), text, alone=is_check)
            answer.returncode = status
            answer.stdout = output
            is_refusal = status == 1 and _REFUSAL.search(output)
            if status == 0 or is_refusal:
                return bytes([status]) + output
            return None

        parts = (tool, args[1:], text)
        if stored := self._memo.get_or_make("probe", repr(text.decode()), parts, make):
            answer.returncode = stored[0]
            answer.stdout = stored[1:]
        return answer

    def _tool_of_probe(self, args: Any, more: object, options: dict[str, Any]) -> bytes | None:
        """The assembler's identity, if this call is a probe of a known form."""
        text = options.get("input")
        if more or options != {"input": text, **PIPED}:
            return None
        if args[-1] != "-" or "-c" in args:
            return None
        if not isinstance(text, bytes) or not _INSTRUCTION_OR_NONE.fullmatch(text):
            return None
        return self._identity(args[:-1])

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
