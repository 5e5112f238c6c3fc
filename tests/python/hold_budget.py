"""Runs a command, holding one MiB of the memory budget until something waits for it."""

import fcntl
import os
import subprocess
import sys
import time
from pathlib import Path

with open(os.environ["HIPKILN_BUDGET"], "r+b") as budget:
    fcntl.lockf(budget, fcntl.LOCK_EX, 1, 1)
    command = subprocess.Popen(sys.argv[1:])
    while command.poll() is None:
        try:
            fcntl.lockf(budget, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, 0)
        except OSError:
            # Somebody stands in the gate.
            time.sleep(0.5)
            break
        fcntl.lockf(budget, fcntl.LOCK_UN, 1, 0)
        time.sleep(0.02)
    Path("log-while-held").write_text(Path("log").read_text() if Path("log").exists() else "")
sys.exit(command.wait())
