//! The mock driver of `tests/mock-gpu`, and programs for AMD GPUs to run on it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;

use crate::cargo::Variant;
use crate::command::command;
use crate::project::Project;
use crate::ran::Run;
use crate::tier::require_full;
use crate::tools::{binaries, deps, repo};

/// A release of the real `libamdhip64`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Runtime {
    /// Debian 12's, which is installed.
    Hip52,
    /// Debian 13's.
    Hip57,
    /// conda-forge's.
    Hip63,
    /// The one that comes with clang 23.
    Hip72,
}

impl Runtime {
    /// An old one and a new one, which is enough for most tests.
    pub const BOTH: [Runtime; 2] = [Runtime::Hip52, Runtime::Hip63];

    /// Every release that the suite has.
    pub const ALL: [Runtime; 4] = [
        Runtime::Hip52,
        Runtime::Hip57,
        Runtime::Hip63,
        Runtime::Hip72,
    ];

    /// Its `libamdhip64`.
    pub fn library(self) -> PathBuf {
        let folder = "usr/lib/x86_64-linux-gnu";
        match self {
            Runtime::Hip52 => format!("/{folder}/libamdhip64.so.5").into(),
            Runtime::Hip57 => deps().join(format!("hip-5.7/root/{folder}/libamdhip64.so.5")),
            Runtime::Hip63 => deps().join("hip-6.3/lib/libamdhip64.so.6"),
            Runtime::Hip72 => deps().join(format!("newest/root/{folder}/libamdhip64.so.7")),
        }
    }

    /// Some need a newer C library than the system's, and so a script that starts their own loader.
    pub fn loader(self) -> Option<PathBuf> {
        match self {
            Runtime::Hip57 => Some(deps().join("hip-5.7/run")),
            Runtime::Hip72 => Some(deps().join("newest/run")),
            Runtime::Hip52 | Runtime::Hip63 => None,
        }
    }

    /// Runs a program on these GPUs. A relative path names one of [`program`]'s.
    pub fn command(self, name: impl AsRef<Path>, gpus: &str) -> Command {
        let mut run = command(without_opt_rocm());
        run.args(["timeout", "900", "env"]);
        let driver = driver().display();
        match self.loader() {
            Some(loader) => run.arg(format!("PRELOAD={driver}")).arg(loader),
            None => run.arg(format!("LD_PRELOAD={driver}")),
        };
        run.arg(program(name));
        run.env("MOCK_GPU", gpus);
        run.env("MOCK_GPU_LOG", "/dev/null");
        run.env("MOCK_GPU_TWINS", host_twins());
        run.env("MOCK_GPU_HOST_MODULES", host_modules());
        // The usual ROCM_PATH has no runtime, so the system's is found.
        if self == Runtime::Hip63 {
            run.env("ROCM_PATH", deps().join("hip-6.3"));
        }
        run
    }
}

/// Links as any build system would, with no word of hipkiln.
pub fn link(project: &Project, runtime: Runtime, arguments: &str) {
    let library = runtime.library();
    let folder = library.parent().unwrap().display();
    let mut hip = format!(
        "{} -Wl,--unresolved-symbols=ignore-in-shared-libs",
        library.display()
    );
    if runtime.loader().is_none() {
        hip += &format!(" -Wl,-rpath,{folder}");
    }
    project.sh(&format!("g++ {arguments} {hip} -pthread")).ok();
}

/// What starts a program on the mock, with hipkiln not on `PATH`. The project has its `twins.so`.
pub fn on_mock(runtime: Runtime) -> String {
    let driver = driver().display();
    let start = match runtime.loader() {
        Some(loader) => format!("PRELOAD={driver} {}", loader.display()),
        None => format!("LD_PRELOAD={driver}"),
    };
    let gpus = "MOCK_GPU=${GPUS:-gfx90a,gfx1030,gfx90a} MOCK_GPU_LOG=$PWD/launches";
    format!("timeout 300 env PATH=/usr/bin {gpus} MOCK_GPU_TWINS=$PWD/twins.so {start}")
}

/// A script that runs a command as if `/opt/rocm` had no runtime, which would win over the system's.
pub fn without_opt_rocm() -> PathBuf {
    repo().join("tests/mock-gpu/without-opt-rocm")
}

/// The library to preload.
pub fn driver() -> &'static Path {
    static DRIVER: OnceLock<PathBuf> = OnceLock::new();
    require_full("the mock GPU");
    DRIVER.get_or_init(|| {
        let library = binaries().join("mock-gpu.so");
        let script = repo().join("tests/mock-gpu/build.sh");
        command(script).arg(&library).arg("-Werror").run().ok();
        library
    })
}

/// The library through which the driver runs a kernel's host module in its place.
pub fn host_twins() -> &'static Path {
    static TWINS: OnceLock<PathBuf> = OnceLock::new();
    TWINS.get_or_init(|| {
        let library = binaries().join("host-twins.so");
        let mut cc = command("cc");
        cc.args(["-O2", "-Wall", "-Werror", "-shared", "-fPIC"]);
        cc.arg(repo().join("tests/mock-gpu/host-twins.c"));
        cc.arg("-o").arg(&library).run().ok();
        library
    })
}

/// One of the workspace's programs, with code for the mock's GPUs.
pub fn program(name: impl AsRef<Path>) -> PathBuf {
    build_programs();
    Variant::Gpu.program(name)
}

/// Gives the `OUT_DIR` of each build script.
fn build_programs() -> &'static [PathBuf] {
    static FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();
    require_full("the mock GPU");
    FOLDERS.get_or_init(|| {
        let mut cargo = Variant::Gpu.cargo_build();
        for program in ["hipkiln", "conformance", "saxpy", "decoder", "hiprtc"] {
            cargo.args(["--bin", program]);
        }
        cargo.arg("--lib");
        for example in ["blocks", "load", "neighbour"] {
            cargo.args(["--example", example]);
        }
        cargo.arg("--message-format=json-render-diagnostics");

        let mut folders = Vec::new();
        for line in cargo.run().ok().out.lines() {
            let message: Value = serde_json::from_str(line).unwrap();
            folders.extend(message["out_dir"].as_str().map(PathBuf::from));
        }
        folders
    })
}

/// The host module of every module in those programs, as a list of paths.
fn host_modules() -> OsString {
    let mut modules = BTreeMap::new();
    for folder in build_programs() {
        for library in ["kernels", "conformance", "typed"] {
            let Ok(entries) = fs::read_dir(folder.join(library)) else {
                continue;
            };
            for entry in entries {
                let entry = entry.unwrap();
                let name = entry.file_name().into_string().unwrap();
                let code = entry.path().join("host.co");
                // The others only tell the bindings about types.
                if code.exists() && !name.contains('.') {
                    modules.insert(name, code);
                }
            }
        }
    }
    std::env::join_paths(modules.values()).unwrap()
}
