//! The builds that the tests ask cargo for. None compiles again what `cargo test` has compiled.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Once, OnceLock};

use crate::command::command;
use crate::ran::Run;
use crate::tier::require_full;
use crate::tools::{CLANG, binaries, repo, rocm};

/// The packages whose build scripts compile kernels.
const WITH_KERNELS: [&str; 5] = [
    "hipkiln",
    "hipkiln-conformance",
    "saxpy",
    "saxpy-torch",
    "decoder",
];

/// `cargo build` with the features and the environment that `cargo test` had.
fn cargo_build() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repo());
    cargo.args(["build", "--workspace", "--locked"]);
    // Cargo has set these for the tests. ring's build script would run again for them, and all
    // that depends on it would be compiled twice: now, and in the next `cargo test`.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}

fn target_folder() -> PathBuf {
    binaries().parent().unwrap().to_owned()
}

/// Cargo brings a package's programs up to date only for that package's own tests.
fn build_programs() {
    static BUILT: Once = Once::new();
    BUILT.call_once(|| {
        let mut cargo = cargo_build();
        cargo.args(["--bin", "hipkiln", "--example", "load"]);
        cargo.arg("--target-dir").arg(target_folder());
        if !cfg!(debug_assertions) {
            cargo.arg("--release");
        }
        cargo.run().ok();
    });
}

/// The `hipkiln` binary.
pub fn binary() -> &'static Path {
    static BINARY: OnceLock<PathBuf> = OnceLock::new();
    BINARY.get_or_init(|| {
        if let Some(other) = std::env::var_os("HIPKILN_TEST_BINARY") {
            return other.into();
        }
        build_programs();
        binaries().join("hipkiln")
    })
}

/// The `hipkiln` binary as a [`command`].
pub fn hipkiln() -> Command {
    command(binary())
}

/// The conformance suite's example `load`, which launches saxpy from the file that it is given.
pub fn load_example() -> PathBuf {
    build_programs();
    binaries().join("examples/load")
}

/// The target folder of every crate that stands for a user's, so that they share their
/// dependencies. It is kept between runs.
#[track_caller]
pub fn user_crates() -> PathBuf {
    require_full("a second build of hipkiln");
    binaries().join("user-crate")
}

/// The workspace's programs with other kernels than its own build gives them.
#[derive(Clone, Copy)]
pub enum Variant {
    /// With code for the mock's GPUs.
    Gpu,
    /// With the host's code checked.
    Checked,
}

impl Variant {
    /// `cargo build` for it, to which the caller adds the programs.
    ///
    /// Only the programs go to another folder. The rest is built beside the workspace's own, where
    /// a profile of their own keeps the packages with kernels apart, and all others are shared.
    #[track_caller]
    pub fn cargo_build(self) -> Command {
        require_full("a second build of hipkiln");
        let mut cargo = cargo_build();
        cargo.arg("--target-dir").arg(self.folder());
        cargo.env("CARGO_BUILD_BUILD_DIR", target_folder());
        cargo.env("ROCM_PATH", rocm()).env("HIPKILN_CLANG", CLANG);
        let debug = match self {
            Variant::Gpu => {
                cargo.env("HIPKILN_TARGETS", "gfx90a:xnack-;gfx1030;gfx11-generic");
                "none"
            }
            Variant::Checked => {
                cargo.env("HIPKILN_CHECK", "1");
                "limited"
            }
        };
        for package in WITH_KERNELS {
            cargo.arg("--config");
            cargo.arg(format!("profile.dev.package.{package}.debug='{debug}'"));
        }
        cargo
    }

    /// Where [`Variant::cargo_build`] puts this program.
    pub fn program(self, name: impl AsRef<Path>) -> PathBuf {
        self.folder().join("debug").join(name)
    }

    fn folder(self) -> PathBuf {
        match self {
            Variant::Gpu => binaries().join("gpu"),
            Variant::Checked => binaries().join("checked"),
        }
    }
}
