//! Where the repository is, and the tools that `tools/setup` installs.

use std::path::{Path, PathBuf};

use crate::tier::{is_quick, require_full};

/// The compiler of both tiers.
pub const CLANG: &str = "/usr/bin/clang++-19";

/// A Python with only its own library, for the full tier.
pub const SYSTEM_PYTHON: &str = "/usr/bin/python3";

/// A compiler, with HIP's headers and libraries for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Toolchain {
    /// [`CLANG`], which has the old offload driver.
    Clang19,
    /// It has the new offload driver.
    Clang23,
}

impl Toolchain {
    /// Those of the running tier: a quick run has only clang 19.
    pub fn all() -> Vec<Toolchain> {
        if is_quick() {
            vec![Toolchain::Clang19]
        } else {
            vec![Toolchain::Clang19, Toolchain::Clang23]
        }
    }

    /// Its `clang++`.
    pub fn clang(self) -> PathBuf {
        match self {
            Toolchain::Clang19 => CLANG.into(),
            Toolchain::Clang23 => self.rocm().join("llvm/bin/clang++"),
        }
    }

    /// Its `ROCM_PATH`.
    pub fn rocm(self) -> PathBuf {
        match self {
            Toolchain::Clang19 => installed("rocm", "quick").join("rocm"),
            Toolchain::Clang23 => {
                if is_quick() {
                    require_full("clang 23");
                }
                installed("newest", "test").join("newest")
            }
        }
    }
}

/// The root of the repository.
pub fn repo() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The folder in which cargo puts the binaries of this profile.
pub fn binaries() -> PathBuf {
    let program = std::env::current_exe().unwrap();
    program.ancestors().nth(2).unwrap().to_owned()
}

/// The `ROCM_PATH` of [`CLANG`].
pub fn rocm() -> PathBuf {
    Toolchain::Clang19.rocm()
}

/// The folder that `tools/setup test` fills, for the full tier.
#[track_caller]
pub fn deps() -> PathBuf {
    require_full("the tools of `tools/setup test`");
    // The script installs this part last.
    installed("python", "test")
}

/// The `clang++` of clang 23, for the full tier.
#[track_caller]
pub fn newest_clang() -> PathBuf {
    require_full("clang 23");
    Toolchain::Clang23.clang()
}

/// The folder of the tools, which must have this part.
fn installed(part: &str, setup_mode: &str) -> PathBuf {
    let folder = std::env::var_os("HIPKILN_DEPS").map_or(repo().join(".deps"), PathBuf::from);
    assert!(
        folder.join(part).join(".installed").exists(),
        "tools are missing: run `tools/setup {setup_mode}`"
    );
    folder.canonicalize().unwrap()
}
