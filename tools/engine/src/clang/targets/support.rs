//! Which processors a toolchain can build for.

use hipkiln_object::Processor;

use crate::base::paths;
use crate::error::{Error, Result};

/// The processors that a toolchain can build for.
pub struct Support {
    /// Names the compiler in messages.
    pub(super) compiler: String,
    /// Those that the compiler knows.
    pub(super) processors: Vec<Processor>,
    /// The device libraries, if any are needed.
    pub(super) libraries: Option<DeviceLibraries>,
}

pub(super) struct DeviceLibraries {
    pub folder: String,
    pub names: Vec<String>,
}

impl Support {
    /// For when there is no compiler to ask.
    pub fn assumed() -> Support {
        Support {
            compiler: "hipkiln".into(),
            processors: Processor::known(),
            libraries: None,
        }
    }

    /// What `clang` can build, going by its answer to `--print-supported-cpus`. `bitcode` is the
    /// folder of the device libraries, if the build needs them.
    pub fn of_compiler(clang: &str, answer: &str, bitcode: Option<String>) -> Result<Support> {
        let compiler = match clang_version(answer) {
            Some(version) => format!("{clang} (clang {version})"),
            None => clang.into(),
        };
        let processors: Vec<Processor> = answer
            .split_whitespace()
            .filter_map(Processor::from_name)
            .collect();
        if processors.is_empty() {
            return Err(Error::Toolchain(format!(
                "{compiler} cannot compile for AMD GPUs; name a clang that can with HIPKILN_CLANG \
                 or ROCM_PATH"
            )));
        }
        let libraries = bitcode.map(|folder| DeviceLibraries {
            names: paths::names_in(&folder),
            folder,
        });
        Ok(Support {
            compiler,
            processors,
            libraries,
        })
    }

    /// Whether it can build for this one.
    pub fn has(&self, processor: Processor) -> bool {
        self.why_unsupported(processor).is_none()
    }

    pub(super) fn why_unsupported(&self, processor: Processor) -> Option<String> {
        if !self.processors.contains(&processor) {
            return Some(format!("{} does not know {processor}", self.compiler));
        }
        let DeviceLibraries { folder, names } = self.libraries.as_ref()?;
        let name = processor.to_string();
        let library = format!("oclc_isa_version_{}.bc", &name["gfx".len()..]);
        if names.contains(&library) {
            return None;
        }
        Some(format!("the device libraries in {folder} lack {processor}"))
    }
}

fn clang_version(answer: &str) -> Option<&str> {
    let (_, rest) = answer.split_once("clang version ")?;
    rest.split_whitespace().next()
}
