"""Asks the assembler whether it accepts an instruction, with as few processes as will do."""

from __future__ import annotations

import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from ..tally import run_folder

PIPED: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}

_ERROR = re.compile(rb"^<stdin>:(\d+)(:\d+: error: .*\n)", re.MULTILINE)
# Nothing in such a line can reach into the next.
_ONE_INSTRUCTION = re.compile(rb"\w+( [\w ,:\[\]()+-]*)?")


class _Answer(NamedTuple):
    status: int
    output: bytes
    # Whether it succeeded silently, and left no relocation.
    is_clean: bool


class Probes:
    """A generator puts the same questions for each processor, so they are asked ahead, together."""

    def __init__(self) -> None:
        self._asked: dict[bytes, None] = {}
        # By the command: the first error of each instruction, or nothing if it assembles alone.
        self._ahead: dict[tuple[str, ...], dict[bytes, bytes]] = {}
        self._empty_links: dict[tuple[str, ...], tuple[int, bytes]] = {}

    def ask(self, command: tuple[str, ...], text: bytes, alone: bool) -> tuple[int, bytes]:
        """The status of assembling and linking the text, and its first error or all its output."""
        if not alone and command not in self._ahead:
            self._ahead[command] = self._ask_together(command, list(self._asked))
        if _ONE_INSTRUCTION.fullmatch(text):
            self._asked[text] = None
        if alone or text not in self._ahead[command]:
            return self._ask_alone(command, text)
        if error := self._ahead[command][text]:
            return 1, error
        return self._link_nothing(command)

    def _ask_alone(self, command: tuple[str, ...], text: bytes) -> tuple[int, bytes]:
        assembled = _run(command, text, "-c")
        if assembled.status != 0:
            first = _ERROR.search(assembled.output)
            return assembled.status, first[0] if first else assembled.output
        if assembled.is_clean:
            return self._link_nothing(command)
        linked = _run(command, text)
        return linked.status, linked.output

    def _link_nothing(self, command: tuple[str, ...]) -> tuple[int, bytes]:
        """An instruction that needs no relocation links exactly if an empty file does."""
        if command not in self._empty_links:
            linked = _run(command, b"")
            self._empty_links[command] = linked.status, linked.output
        return self._empty_links[command]

    def _ask_together(self, command: tuple[str, ...], texts: list[bytes]) -> dict[bytes, bytes]:
        if len(texts) < 3:
            return {}
        assembled = _run(command, b"\n".join(texts), "-c")
        answers: dict[bytes, bytes] = {}
        if assembled.status == 1:
            for line, message in _ERROR.findall(assembled.output):
                answers.setdefault(texts[int(line) - 1], b"<stdin>:1" + message)
        rest = [text for text in texts if text not in answers]
        if _run(command, b"\n".join(rest), "-c").is_clean:
            answers.update(dict.fromkeys(rest, b""))
        return answers


def _run(command: tuple[str, ...], text: bytes, *options: str) -> _Answer:
    with tempfile.TemporaryDirectory(prefix="hipkiln-probe-", dir=run_folder()) as folder:
        output = Path(folder, "out")
        words = [*command, *options, "-o", str(output)]
        ran = subprocess.run(words, input=text, check=False, **PIPED)
        is_clean = ran.returncode == 0 and not ran.stdout and b".rel" not in output.read_bytes()
        return _Answer(ran.returncode, ran.stdout, is_clean)
