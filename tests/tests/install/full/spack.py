"""Follows a recipe as Spack's cargo builder would: spack.py RECIPE PREFIX TARGETS ACTION...

This is not Spack. It knows only the few names that the recipe uses, and checks no dependency.
ACTION is `install`, in the unpacked source, or else a command after `own` or `dependent`, to run in
the build environment of this package or of one that depends on it.
"""

import os
import runpy
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

JOBS = 3
versions: list[str] = []
after_install: list[Callable[[Any], None]] = []


class Prefix(str):
    def __getattr__(self, name: str) -> "Prefix":
        return Prefix(f"{self}/{name}")


class Executable:
    def __init__(self, path: str) -> None:
        self.path = path

    def __call__(self, *arguments: str, output: str | None = None) -> None:
        with open(output, "w") if output else nullcontext() as out:
            subprocess.run([self.path, *arguments], stdout=out, check=True)


def provide(module: str, **names: object) -> None:
    sys.modules[module] = ModuleType(module)
    vars(sys.modules[module]).update(names)


def load(recipe: str) -> Any:
    provide(
        "spack.package",
        EnvironmentModifications=object,
        Spec=object,
        Executable=Executable,
        depends_on=lambda spec, type, when=None: None,
        license=lambda name: None,
        version=lambda number, sha256: versions.append(number),
        run_after={"install": after_install.append}.get,
        mkdirp=lambda path: os.makedirs(path, exist_ok=True),
        bash_completion_path=lambda root: Path(root, "share/bash-completion/completions"),
        fish_completion_path=lambda root: Path(root, "share/fish/vendor_completions.d"),
        zsh_completion_path=lambda root: Path(root, "share/zsh/site-functions"),
    )
    provide("spack_repo.builtin.build_systems.cargo", CargoPackage=type("Cargo", (), {}))
    provide("spack_repo.builtin.build_systems.rocm", ROCmPackage=type("ROCm", (), {}))
    return runpy.run_path(recipe)["Hipkiln"]()


def install(package: Any) -> None:
    source = Path.cwd().name
    assert source == f"hipkiln-{versions[0]}" and package.url.endswith(f"/{source}.tar.gz")
    os.chdir(package.build_directory)
    arguments = ["install", "--root", "out", "--path", ".", "-j", str(JOBS), *package.build_args]
    Executable("cargo")(*arguments)
    shutil.move("out", str(package.prefix))
    for step in after_install:
        step(package)
    package.check()


def main(recipe: str, prefix: str, targets: str, action: str, *command: str) -> None:
    package, env = load(recipe), SimpleNamespace(set=os.environ.__setitem__)
    variants = {"amdgpu_target": SimpleNamespace(value=targets.split(","))} if targets else {}
    satisfies = {"+rocm": bool(targets)}.__getitem__
    package.spec = SimpleNamespace(satisfies=satisfies, variants=variants)
    package.prefix = Prefix(prefix)
    module = SimpleNamespace()
    if action == "dependent":
        package.setup_dependent_build_environment(env, None)
        package.setup_dependent_package(module, None)
    else:
        package.setup_build_environment(env)
    if action == "install":
        install(package)
    else:
        vars(module).get(command[0], Executable(command[0]))(*command[1:])


if __name__ == "__main__":
    main(*sys.argv[1:])
