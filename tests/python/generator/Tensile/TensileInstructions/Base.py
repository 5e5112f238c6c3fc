"""Probes the assembler."""

import subprocess


class Instructions:
    def __init__(self, assembler: str, doubtful: str) -> None:
        probes = {"known": "v_mov_b32 v0, v1", "doubtful": doubtful}
        self.accepts = {name: _accepts(assembler, text) for name, text in probes.items()}


def _accepts(assembler: str, text: str) -> bool:
    command = [assembler, "-x", "assembler", "-target", "amdgcn-amdhsa", "-mcpu=gfx90a", "-"]
    result = subprocess.run(  # noqa: PLW1510 (the call has the real generator's shape)
        command, input=text.encode(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    return result.returncode == 0 and not result.stdout
