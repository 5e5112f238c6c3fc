//! Where the parts of a toolchain are sought, and in which order.
//!
//! A variable that names a part has the last word. Otherwise the first prefix that has the part
//! wins: the named ones, those around the compiler, the installed ROCms, and then the system's.

use std::cmp::Reverse;
use std::path::Path;

use hipkiln_object::rocm::{self, COMPILER_FOLDERS, newest_first};

use super::Toolchain;
use super::bitcode::llvm_version;
use super::version::clang_version;
use crate::base::paths::{canonical, file_name, is_program, join, which};
use crate::base::variables::Variables;
use crate::error::{Error, Result};

const COMPILERS: [&str; 3] = ["amdclang++", "clang++", "clang"];
const BITCODE_FOLDERS: [&str; 8] = [
    "amdgcn/bitcode",
    "lib/llvm/amdgcn/bitcode",
    "llvm/amdgcn/bitcode",
    "lib/amdgcn/bitcode",
    "lib64/amdgcn/bitcode",
    "lib/x86_64-linux-gnu/amdgcn/bitcode",
    "lib/aarch64-linux-gnu/amdgcn/bitcode",
    "lib/bitcode",
];

pub(super) struct Search<'a> {
    pub variables: &'a Variables,
    /// The folder from which relative paths in the variables are taken.
    pub dir: &'a str,
    /// Stands before `/opt` and `/usr`. Empty, except in tests.
    pub root: &'a str,
}

impl Search<'_> {
    pub fn run(&self) -> Toolchain {
        let named = match self.named_prefixes() {
            Ok(named) => named,
            Err(error) => return nothing_found(error),
        };
        let installed = self.installed_prefixes();
        let rocms = [&named[..], &installed].concat();
        let unnamed = [installed, self.system_prefixes()].concat();

        // The compiler is chosen to suit the libraries, and may itself bring some.
        let likely_bitcode = self.bitcode(&[&named[..], &unnamed].concat()).ok();
        let clang = self.clang(&rocms, likely_bitcode.as_deref());
        let around_clang = match &clang {
            Ok(clang) => self.prefixes_around(clang),
            Err(_) => Vec::new(),
        };
        let prefixes = [&named[..], &around_clang, &unnamed].concat();
        let hip = self.hip(&prefixes);
        let bitcode = self.bitcode(&prefixes);

        // With no prefix named, taking pip's compiler is a choice of pip's ROCm.
        let mut chosen = named;
        if chosen.is_empty() {
            for prefix in &around_clang {
                chosen.extend(rocm::of_pip(prefix));
            }
        }
        let choice = RocmChoice {
            variables: self.variables,
            chosen,
            others: unnamed,
        };
        Toolchain {
            hip_warning: choice.warning(&hip, "HIP headers", "HIP_PATH"),
            bitcode_warning: choice.warning(&bitcode, "device libraries", "HIP_DEVICE_LIB_PATH"),
            clang,
            hip,
            bitcode,
        }
    }

    /// The path in a variable.
    fn named(&self, variable: &str) -> Option<String> {
        Some(join(self.dir, self.variables.get(variable)?))
    }

    fn named_prefixes(&self) -> Result<Vec<String>> {
        let mut prefixes = Vec::new();
        for variable in rocm::VARIABLES {
            let Some(prefix) = self.named(variable) else {
                continue;
            };
            if !Path::new(&prefix).is_dir() {
                return Err(wrong(variable, &prefix, "is not a folder"));
            }
            prefixes.push(prefix);
        }
        Ok(rocm::with_pip(prefixes))
    }

    fn installed_prefixes(&self) -> Vec<String> {
        // Like any program, a ROCm in the active Python environment comes before the machine's.
        let mut prefixes = rocm::of_pip_on(self.variables.path());
        prefixes.extend(rocm::of_machine(self.root));
        prefixes
    }

    fn system_prefixes(&self) -> Vec<String> {
        let root = self.root;
        vec![format!("{root}/usr/local"), format!("{root}/usr")]
    }

    /// The prefixes that a compiler may be a part of, by its path as spelled and as it really is.
    fn prefixes_around(&self, clang: &str) -> Vec<String> {
        let system = self.system_prefixes();
        let mut paths = vec![clang.to_owned()];
        paths.extend(canonical(clang));
        let mut prefixes = Vec::new();
        for path in &paths {
            // Its prefix is one to three folders above its own: see `COMPILER_FOLDERS`.
            for prefix in Path::new(path).ancestors().skip(2).take(3) {
                let prefix = prefix.to_string_lossy().into_owned();
                if !system.contains(&prefix) {
                    prefixes.push(prefix);
                }
            }
        }
        rocm::with_pip(prefixes)
    }

    fn clang(&self, rocms: &[String], bitcode: Option<&str>) -> Result<String> {
        if let Some(program) = self.variables.get("HIPKILN_CLANG") {
            return which(program, self.variables.path(), self.dir)
                .ok_or_else(|| wrong("HIPKILN_CLANG", program, "is not a program"));
        }
        if let Some(folder) = self.named("HIP_CLANG_PATH") {
            return clang_in(&folder)
                .ok_or_else(|| wrong("HIP_CLANG_PATH", &folder, "holds no clang"));
        }
        for prefix in rocms {
            // The clang of a system prefix is just the default one, and competes with its versions.
            if prefix.trim_end_matches('/').ends_with("/usr") {
                continue;
            }
            for folder in COMPILER_FOLDERS {
                if let Some(clang) = clang_in(&join(prefix, folder)) {
                    return Ok(clang);
                }
            }
        }
        self.best_clang_on_path(bitcode).ok_or_else(|| {
            Error::Toolchain(
                "found no clang; install ROCm or clang and lld (Debian: clang-19 lld-19), or name \
                 one with HIPKILN_CLANG or ROCM_PATH"
                    .into(),
            )
        })
    }

    fn best_clang_on_path(&self, bitcode: Option<&str>) -> Option<String> {
        let mut found = Vec::new();
        for folder in self.variables.path().split(':') {
            if !folder.starts_with('/') {
                continue;
            }
            found.extend(clang_in(folder));
            for versioned in newest_first(folder, "clang++-") {
                if is_program(&versioned) {
                    found.push(versioned);
                }
            }
        }
        let libraries = bitcode.and_then(|folder| llvm_version(&join(folder, "ocml.bc")));
        found
            .into_iter()
            .min_by_key(|path| Fit::of(path, libraries))
    }

    fn hip(&self, prefixes: &[String]) -> Result<String> {
        if let Some(prefix) = self.named("HIP_PATH") {
            if !has_headers(&prefix) {
                let fault = "holds no include/hip/hip_runtime.h";
                return Err(wrong("HIP_PATH", &prefix, fault));
            }
            return Ok(prefix);
        }
        match prefixes.iter().find(|prefix| has_headers(prefix)) {
            Some(prefix) => Ok(prefix.clone()),
            None => Err(Error::Toolchain(
                "found no HIP headers; install them (Debian: libamdhip64-dev), or set ROCM_PATH \
                 or HIP_PATH to the folder that holds include/hip"
                    .into(),
            )),
        }
    }

    fn bitcode(&self, prefixes: &[String]) -> Result<String> {
        if let Some(list) = self.variables.get("HIP_DEVICE_LIB_PATH") {
            return list
                .split(':')
                .map(|folder| join(self.dir, folder))
                .find(|folder| has_libraries(folder))
                .ok_or_else(|| wrong("HIP_DEVICE_LIB_PATH", list, "holds no ocml.bc"));
        }
        match prefixes.iter().find_map(|prefix| libraries_in(prefix)) {
            Some(folder) => Ok(folder),
            None => Err(Error::Toolchain(
                "found no ROCm device libraries; install them (Debian: rocm-device-libs), or set \
                 HIP_DEVICE_LIB_PATH to the folder that holds ocml.bc"
                    .into(),
            )),
        }
    }
}

/// How well a compiler suits the device libraries, best first. It cannot read bitcode that is newer
/// than itself, and a much newer compiler rejects the headers.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    AmdsOwn,
    ReadsLibraries {
        newer_by: u32,
    },
    UnknownVersion,
    /// It is older than the libraries, or their version is unknown. The newest is best.
    Other(Reverse<u32>),
}

impl Fit {
    /// `libraries` is the version of the LLVM that wrote them.
    fn of(clang: &str, libraries: Option<u32>) -> Fit {
        if file_name(clang) == "amdclang++" {
            return Fit::AmdsOwn;
        }
        let Some(version) = clang_version(clang) else {
            return Fit::UnknownVersion;
        };
        match libraries {
            Some(libraries) if version >= libraries => Fit::ReadsLibraries {
                newer_by: version - libraries,
            },
            _ => Fit::Other(Reverse(version)),
        }
    }
}

/// The prefixes of the ROCm that the user has chosen, if any, and those of the machine's others.
struct RocmChoice<'a> {
    variables: &'a Variables,
    chosen: Vec<String>,
    others: Vec<String>,
}

impl RocmChoice<'_> {
    /// The warning for a part that was taken from another ROCm, although `variable` is not set.
    fn warning(&self, found: &Result<String>, part: &str, variable: &str) -> Option<String> {
        let path = found.as_ref().ok()?;
        let rocm = self.chosen.first()?;
        if self.variables.get(variable).is_some() {
            return None;
        }
        if is_below_any(path, &self.chosen) || !is_below_any(path, &self.others) {
            return None;
        }
        Some(format!(
            "the ROCm in {rocm} has no {part}, so those in {path} are used, which may be of \
             another release; install its own, or name the ones that you mean with {variable}"
        ))
    }
}

fn is_below_any(path: &str, prefixes: &[String]) -> bool {
    let path = Path::new(path);
    prefixes.iter().any(|prefix| path.starts_with(prefix))
}

fn clang_in(folder: &str) -> Option<String> {
    COMPILERS
        .iter()
        .map(|name| join(folder, name))
        .find(|path| is_program(path))
}

fn has_headers(prefix: &str) -> bool {
    Path::new(&join(prefix, "include/hip/hip_runtime.h")).is_file()
}

fn has_libraries(folder: &str) -> bool {
    Path::new(&join(folder, "ocml.bc")).is_file()
}

/// The folder of the device libraries below a prefix.
fn libraries_in(prefix: &str) -> Option<String> {
    if let Some(folder) = libraries_at(prefix) {
        return Some(folder);
    }
    // Fedora and Debian 13 keep them in a compiler's resource folder.
    let mut compilers = vec![
        prefix.to_owned(),
        join(prefix, "llvm"),
        join(prefix, "lib/llvm"),
    ];
    compilers.extend(newest_first(&join(prefix, "lib"), "llvm-"));
    let mut resources = Vec::new();
    for llvm in compilers {
        resources.extend(newest_first(&join(&llvm, "lib/clang"), ""));
        resources.extend(newest_first(&join(&llvm, "lib64/clang"), ""));
    }
    resources.iter().find_map(|folder| libraries_at(folder))
}

fn libraries_at(base: &str) -> Option<String> {
    BITCODE_FOLDERS
        .iter()
        .map(|folder| join(base, folder))
        .find(|folder| has_libraries(folder))
}

fn nothing_found(error: Error) -> Toolchain {
    Toolchain {
        clang: Err(error.clone()),
        hip: Err(error.clone()),
        bitcode: Err(error),
        hip_warning: None,
        bitcode_warning: None,
    }
}

fn wrong(variable: &str, value: &str, fault: &str) -> Error {
    Error::Toolchain(format!(
        "{variable} names {value}, which {fault}; correct it or unset it"
    ))
}
