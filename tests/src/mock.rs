//! Programs built for AMD GPUs, and the mock driver to run them on.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use hipkiln_tests::{binaries, command, deps, hipkiln, repo};
use serde_json::Value;

use crate::{passes, saxpy};

/// A release of the real `libamdhip64`.
#[derive(Clone, Copy, PartialEq)]
pub enum Runtime {
    Hip52,
    Hip57,
    Hip63,
    Hip72,
}

impl Runtime {
    pub const BOTH: [Runtime; 2] = [Runtime::Hip52, Runtime::Hip63];

    /// Runs a program of [`folder`] on these GPUs.
    pub fn run(self, program: &str, gpus: &str) -> Command {
        let folder = built();
        let modules = std::fs::read_dir(folder.join("twins")).unwrap();
        let modules = modules.map(|entry| entry.unwrap().path().join("host.co"));
        let mut run = command("timeout");
        // These need a newer C library than the system's, and so a loader of their own.
        let loader = match self {
            Runtime::Hip57 => Some(deps().join("hip-5.7/run")),
            Runtime::Hip72 => Some(deps().join("newest/run")),
            Runtime::Hip52 | Runtime::Hip63 => None,
        };
        let variable = if loader.is_some() {
            "PRELOAD"
        } else {
            "LD_PRELOAD"
        };
        run.arg("900")
            .arg("env")
            .arg(format!("{variable}={}", folder.join("mock.so").display()));
        run.args(loader)
            .arg(folder.join("debug").join(program))
            .env("MOCK_GPU", gpus);
        run.env("MOCK_GPU_TWINS", folder.join("twins.so"))
            .env("MOCK_GPU_LOG", "/dev/null");
        run.env(
            "MOCK_GPU_HOST_MODULES",
            std::env::join_paths(modules).unwrap(),
        );
        // The usual ROCM_PATH has no runtime, so the system's is found.
        if self == Runtime::Hip63 {
            run.env("ROCM_PATH", deps().join("hip-6.3"));
        }
        run
    }
}

/// Apart from the workspace's own build, which names no GPU.
pub fn folder() -> PathBuf {
    binaries().join("gpu")
}

/// Cargo, building into [`folder`].
pub fn cargo() -> Command {
    let mut cargo = command(env!("CARGO"));
    cargo
        .current_dir(repo())
        .env("CARGO_TARGET_DIR", folder())
        .env("CARGO_PROFILE_DEV_DEBUG", "0");
    cargo
}

pub fn built() -> PathBuf {
    static BUILT: OnceLock<()> = OnceLock::new();
    let (folder, mock) = (folder(), repo().join("tests/mock-gpu"));
    BUILT.get_or_init(|| {
        let build = "build -p hipkiln-cli -p hipkiln-conformance -p saxpy -p decoder --bins --example blocks --example load --example neighbour";
        let targets = "gfx90a:xnack-;gfx1030;gfx11-generic";
        let mut cargo = cargo();
        cargo.args(build.split(' ')).arg("--message-format=json-render-diagnostics");
        let messages = passes(cargo.env("HIPKILN_TARGETS", targets), &[]);

        passes(command(mock.join("build.sh")).arg(folder.join("mock.so")).arg("-Werror"), &[]);
        let mut cc = command("cc");
        cc.args(["-O2", "-Wall", "-Werror", "-shared", "-fPIC"]).arg(mock.join("host-twins.c"));
        passes(cc.arg("-o").arg(folder.join("twins.so")), &[]);

        let mut twins = hipkiln();
        twins.args(["build", "-t", "host", "-o"]).arg(folder.join("twins")).arg(saxpy());
        for sources in ["hip", "tests/conformance/hip"] {
            let files =
                std::fs::read_dir(repo().join(sources)).unwrap().map(|it| it.unwrap().path());
            twins.args(files.filter(|path| path.extension().is_some_and(|end| end == "hip")));
        }
        passes(twins.arg("-f").arg(repo().join("tests/conformance/cuda/kiln.toml")), &[]);
        // Only the build scripts know which templates to instantiate.
        let messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let outs: Vec<_> = messages.filter_map(|it| Some(PathBuf::from(it["out_dir"].as_str()?))).collect();
        for (library, module) in [("typed", "typed"), ("kernels", "layer")] {
            let mut codes = outs.iter().map(|out| out.join(library).join(module).join("host.co"));
            let twin = folder.join("twins").join(module);
            std::fs::create_dir_all(&twin).unwrap();
            std::fs::copy(codes.find(|path| path.exists()).unwrap(), twin.join("host.co")).unwrap();
        }
    });
    folder
}
