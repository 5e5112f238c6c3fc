"""Tells `hipkiln run` what the hook did, for its closing lines. `tally.rs` defines the events."""

from __future__ import annotations

import contextlib
import json
import os
from typing import Literal

Work = Literal["probe", "text", "assembly", "link"]
Outcome = Literal["made", "cached", "checked", "unneeded"]

_VARIABLE = "HIPKILN_TENSILE_TALLY"

# What has come of this process's work since the list was last cleared.
outcomes: list[Outcome] = []


def count(work: Work, outcome: Outcome) -> None:
    outcomes.append(outcome)
    _append({"work": [work, outcome]})


def is_all_cached() -> bool:
    """Whether there are outcomes, and none of them took any work."""
    return bool(outcomes) and all(outcome in ("cached", "unneeded") for outcome in outcomes)


def mark(event: Literal["met", "stale"]) -> None:
    _append(event)


def remark(event: Literal["declined", "not_deferred", "not_stored", "pruned"], text: str) -> None:
    _append({event: text})


def run_folder() -> str | None:
    """The run's temporary folder, which goes even if this process is killed."""
    folder = os.path.dirname(os.environ.get(_VARIABLE, ""))
    return folder if os.path.isdir(folder) else None


def _append(event: object) -> None:
    # A path that is not UTF-8 must not make the line unreadable.
    line = json.dumps(event, ensure_ascii=False).encode(errors="replace") + b"\n"
    # One write to a file opened for appending is never mixed with another process's.
    with contextlib.suppress(OSError), open(os.environ.get(_VARIABLE, ""), "ab", 0) as file:
        file.write(line)
