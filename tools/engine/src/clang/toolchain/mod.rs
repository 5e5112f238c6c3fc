//! Finds clang, the HIP headers and the device libraries, without starting a process.

mod bitcode;
mod cures;
mod search;
#[cfg(test)]
mod tests;
mod version;

pub use self::bitcode::llvm_version;
pub use self::cures::Fault;
use self::search::Search;
pub use self::version::hip_version;
use crate::base::paths::{canonical, join};
use crate::base::variables::Variables;
use crate::error::{Error, Result};

/// Each part, or why it is missing. Assembly and PTX need only clang, and `host` needs none.
pub struct Toolchain {
    /// The compiler.
    pub clang: Result<String>,
    /// The folder that holds `include/hip`.
    pub hip: Result<String>,
    /// The folder of the device libraries.
    pub bitcode: Result<String>,
    /// What to tell the user if the headers are not from the ROCm that they chose.
    pub hip_warning: Option<String>,
    /// The same for the device libraries.
    pub bitcode_warning: Option<String>,
}

impl Toolchain {
    /// Relative paths in the variables are taken from `dir`.
    pub fn find(variables: &Variables, dir: &str) -> Toolchain {
        let search = Search {
            variables,
            dir,
            root: "",
        };
        search.run()
    }

    /// Adds a line to the error for each part that is missing.
    pub fn explain_need(&mut self, why: &str) {
        for part in [&mut self.clang, &mut self.hip, &mut self.bitcode] {
            if let Err(Error::Toolchain(text)) = part {
                *text += &format!("\n{why}");
            }
        }
    }

    /// The flags that point clang at these headers and libraries.
    pub fn hip_flags(&self) -> Result<Vec<String>> {
        let hip = self.hip.clone()?;
        let bitcode = self.bitcode.clone()?;
        let mut flags = vec![
            format!("--rocm-path={hip}"),
            format!("--rocm-device-lib-path={bitcode}"),
        ];
        // `--rocm-path` alone would let a system HIP win. The system's own folders must keep their
        // place, as the C++ library's `#include_next` relies on it.
        if !matches!(canonical(&hip).as_deref(), Some("/usr" | "/usr/local")) {
            flags.extend(["-isystem".into(), join(&hip, "include")]);
        }
        Ok(flags)
    }
}
