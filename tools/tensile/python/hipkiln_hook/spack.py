"""Keeps the library that intercepts clang in a Spack build, from which Spack removes LD_PRELOAD."""

import os
from typing import Any


def adapt(build_environment: Any) -> None:
    clean_environment = build_environment.clean_environment

    def keeping_the_library() -> Any:
        changes = clean_environment()
        for library in os.environ.get("LD_PRELOAD", "").split(":"):
            if library.endswith("/hipkiln-intercept.so"):
                changes.set("LD_PRELOAD", library)
        return changes

    build_environment.clean_environment = keeping_the_library
