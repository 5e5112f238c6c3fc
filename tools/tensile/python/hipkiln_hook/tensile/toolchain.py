"""The identity of an assembler: all the programs, libraries and settings behind its name."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
from typing import Iterable

from ..cache import Cache
from .hashing import digest, digest_file, stamp

# The generator spells the triple both ways, and each may have its own configuration file.
_TRIPLES = ("amdgcn-amd-amdhsa", "amdgcn-amdhsa")
_VARIABLES = ("CCC_OVERRIDE_OPTIONS", "SOURCE_DATE_EPOCH")


def identify(assembler: str, cache: Cache) -> bytes | None:
    """None if it is no clang, or will not say what it runs."""
    try:
        plans = _plans(assembler)
        if not (files := _files_in(assembler, plans)):
            return None
        contents = [_content(path, cache) for path in sorted(files)]
    except (OSError, ValueError):
        return None
    return digest(plans, contents, [os.environ.get(name) for name in _VARIABLES])


def planned(command: Iterable[str]) -> list[str] | None:
    """What the driver would run, if that is one job. It reads none of the driver's settings."""
    jobs = _jobs_in(_ask([*command, "-###"]))
    return jobs[0] if len(jobs) == 1 else None


def libraries_of(programs: Iterable[str]) -> set[str]:
    return set(re.findall(r"=> (/.*) \(0x", _ask(["ldd", *programs])))


def _jobs_in(plan: str) -> list[list[str]]:
    return [shlex.split(line) for line in plan.splitlines() if line.startswith(' "')]


def _files_in(assembler: str, plans: list[str]) -> set[str]:
    programs = [assembler]
    for plan in plans:
        if not (jobs := _jobs_in(plan)):
            return set()
        programs.extend(job[0] for job in jobs)
    paths = set()
    for program in programs:
        if not (path := shutil.which(program)):
            return set()
        paths.add(os.path.abspath(path))
    return paths | libraries_of(map(os.path.realpath, paths))


def _plans(assembler: str) -> list[str]:
    """What it prints of the commands that it would run, to assemble and to link."""
    plans = []
    for triple in _TRIPLES:
        for step in (["-x", "assembler", "-c"], []):
            query = [assembler, "-###", "-target", triple, *step, os.devnull, "-o", "out"]
            plans.append(_ask(query))
    return plans


def _ask(command: list[str]) -> str:
    # The working folder shows in a plan, so it is always the same one.
    answer = subprocess.run(command, cwd="/", input=b"", capture_output=True, check=False)
    return os.fsdecode(answer.stdout + answer.stderr)


def _content(path: str, cache: Cache) -> bytes:
    """LLVM's libraries are large, so their hashes are remembered."""
    before = stamp(path)
    if before.size < 1 << 20:
        return digest_file(path)
    key = digest("file", os.uname().nodename, path, before)
    content = cache.get(key)
    if content is None:
        content = digest_file(path)
        if stamp(path) == before:
            cache.put(key, content)
    return content
