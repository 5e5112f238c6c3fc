"""hipkiln for Spack 1.0 or newer. See docs/guides/spack.md."""

import os
import re
from typing import Any

from spack.package import (
    EnvironmentModifications,
    Executable,
    Spec,
    bash_completion_path,
    depends_on,
    fish_completion_path,
    license,
    mkdirp,
    run_after,
    version,
    zsh_completion_path,
)
from spack_repo.builtin.build_systems.cargo import CargoPackage
from spack_repo.builtin.build_systems.rocm import ROCmPackage


class Hipkiln(CargoPackage, ROCmPackage):
    """Compiles HIP kernels for just the AMDGPU targets that you name, within the job and memory
    limits of the calling build, and reports what that cost."""

    # The tarball that tools/release makes, in the current folder or in a mirror.
    url = f"file://{os.getcwd()}/hipkiln-0.1.0.tar.gz"
    manual_download = True

    license("MIT OR Apache-2.0")

    # tools/release adds the checksum to its copy of this file.
    version("0.1.0")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("rust@1.85:", type="build")
    # It runs the compiler, so the compiler must outlast the build.
    depends_on("hip", type=("build", "link", "run"), when="+rocm")
    depends_on("llvm-amdgpu", type=("build", "run"), when="+rocm")

    default_buildsystem = "cargo"
    executables = ("^hipkiln$",)

    # The builder adds Spack's job count, and cargo hands its tokens on to the kernels' build.
    build_directory = "tools/cli"
    build_args = ("--locked", "--offline")

    @classmethod
    def determine_version(cls, exe: str) -> "str | None":
        found = re.match(r"hipkiln (\S+)", Executable(exe)("--version", output=str, error=str))
        return found.group(1) if found else None

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        rocm = self.spec.satisfies("+rocm")
        targets = self.spec.variants["amdgpu_target"].value if rocm else ["host"]
        env.set("HIPKILN_TARGETS", ";".join(targets))

    def setup_dependent_build_environment(
        self, env: EnvironmentModifications, dependent_spec: Spec
    ) -> None:
        for language in ("HIP", "CXX"):
            env.set(f"CMAKE_{language}_COMPILER_LAUNCHER", f"{self.prefix.bin.hipkiln};cc")

    def setup_dependent_package(self, module: Any, dependent_spec: Spec) -> None:
        module.hipkiln = Executable(self.prefix.bin.hipkiln)

    def check(self) -> None:
        """The project's own tests download tools, so `--test` tries the toolchain instead."""
        Executable(self.prefix.bin.hipkiln)("doctor")

    @run_after("install")
    def install_manual(self) -> None:
        hipkiln = Executable(self.prefix.bin.hipkiln)
        hipkiln("man", "--out", self.prefix.share.man.man1)
        for shell, path in (
            ("bash", bash_completion_path(self.prefix) / "hipkiln"),
            ("fish", fish_completion_path(self.prefix) / "hipkiln.fish"),
            ("zsh", zsh_completion_path(self.prefix) / "_hipkiln"),
        ):
            mkdirp(str(path.parent))
            hipkiln("completions", shell, output=str(path))
