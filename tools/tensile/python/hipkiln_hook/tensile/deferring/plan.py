"""Tells `hipkiln serve-hook defer` what to put in the place of each stand-in for a file of code."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from ... import tally
from ..toolchain import libraries_of, planned
from . import archive
from .commands import INPUT, OUTPUT, Commands, Linked
from .kernels import DeferredKernels

# The least that HIP loads. No kernel depends on its version.
_NO_KERNELS = """.amdgpu_metadata
---
amdhsa.version: [1, 1]
amdhsa.kernels: []
...
.end_amdgpu_metadata
"""


def hand_over(
    library: Path, kernels: DeferredKernels, commands: Commands, companions: dict[str, set[str]]
) -> None:
    """A failure ends the generator."""
    links = {}
    for path in sorted(library.rglob("*")):
        if (number := commands.number_in(path)) is not None:
            links[path] = commands.links[number]
    if not links:
        return
    try:
        with tempfile.TemporaryDirectory(prefix="hipkiln-defer-", dir=tally.run_folder()) as folder:
            _Plan(Path(folder), kernels, companions).carry_out(links)
    except (OSError, subprocess.CalledProcessError) as error:
        # A build would take a folder of stand-ins for a finished library.
        for path in links:
            path.unlink(missing_ok=True)
        cure = "delete the build folder, and build without --on-demand"
        cause = error if isinstance(error, OSError) else f"{error.cmd[0]} has failed"
        raise SystemExit(f"hipkiln: error: no kernel was deferred, as {cause}; {cure}") from None


class _Plan:
    def __init__(self, folder: Path, kernels: DeferredKernels, companions: dict[str, set[str]]):
        self._folder = folder
        self._kernels = kernels
        self._companions = companions
        # By its source and its commands, the path of each code object that has been made here.
        self._made: dict[object, str] = {}
        # By each of the generator's commands, the one that is kept in its place.
        self._jobs: dict[tuple[str, ...], list[str]] = {}

    def carry_out(self, links: dict[Path, Linked]) -> None:
        # A virtual environment is often in the build folder.
        python = os.path.realpath(sys.executable)
        generator = self._folder / "generator.zip"
        archive.write(generator, self._kernels)
        with open(self._folder / "texts", "wb") as texts:
            modules = [self._module(path, link, texts) for path, link in links.items()]
        programs = {job[0] for job in self._jobs.values()}
        plan = {
            "archive": str(generator),
            "python": python,
            "tools": sorted(programs | libraries_of([python, *map(os.path.realpath, programs)])),
            "variables": self._kernels.context["settings"],
            "texts": texts.name,
            "modules": modules,
        }
        file = self._folder / "plan.json"
        file.write_text(json.dumps(plan))
        command = [os.environ["HIPKILN_EXE"], "serve-hook", "defer", str(file)]
        subprocess.run(command, check=True, close_fds=False)

    def _module(self, path: Path, link: Linked, texts: Any) -> dict[str, object]:
        assemblers = list(dict.fromkeys(it.command for it in link.objects.deferred))
        kernels = []
        for number, assemble in dict.fromkeys(link.objects.deferred):
            kernel = self._kernels.all[number]
            start = texts.tell()
            texts.write(kernel.pickled)
            kernels.append(
                {
                    "name": kernel.name,
                    "key": kernel.key,
                    "text": {"start": start, "end": texts.tell()},
                    "commands": assemblers.index(assemble),
                    "expected": kernel.text and self._code(kernel.text, assemble, link.command),
                }
            )
        if link.objects.real:
            rest = self._run(link.command, link.objects.real)
        else:
            rest = self._code(_NO_KERNELS, assemblers[0], link.command)
        companions = self._companions.get(path.stem, self._companions.get("", set()))
        return {
            "path": str(path),
            "rest": rest,
            "commands": [
                [self._job(assemble, "-x", "assembler"), self._job(link.command)]
                for assemble in assemblers
            ],
            "kernels": kernels,
            "companions": sorted(companions),
        }

    def _job(self, command: tuple[str, ...], *language: str) -> list[str]:
        """A key can cover all of this, where the driver would also read variables and files."""
        if command not in self._jobs:
            program, *words = (os.devnull if word == INPUT else word for word in command)
            job = planned([program, *language, *words])
            if not job or OUTPUT not in job or not os.path.isabs(job[0]):
                raise OSError(f"hipkiln cannot tell what {program} runs")
            self._jobs[command] = [INPUT if word == os.devnull else word for word in job]
        return self._jobs[command]

    def _code(self, text: str, assemble: tuple[str, ...], link: tuple[str, ...]) -> str:
        if (text, assemble, link) not in self._made:
            source = self._folder / "kernel.s"
            source.write_text(text, encoding="utf-8")
            assembled = self._run(assemble, [str(source)])
            self._made[text, assemble, link] = self._run(link, [assembled])
        return self._made[text, assemble, link]

    def _run(self, command: tuple[str, ...], inputs: list[str]) -> str:
        """Gives the path of the output."""
        output = str(self._folder / f"{os.urandom(8).hex()}.o")
        files = {INPUT: inputs, OUTPUT: [output]}
        subprocess.run([it for word in command for it in files.get(word, [word])], check=True)
        return output
