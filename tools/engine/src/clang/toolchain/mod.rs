//! Finds clang, the HIP headers and the device libraries, without starting a process.

mod bitcode;
pub mod cures;
mod pip;

use std::path::Path;

pub use self::bitcode::llvm_version;
use crate::base::paths::{canonical, file_name, is_program, join, names_in, parent, which};
use crate::base::variables::Variables;
use crate::{Error, Result};

const COMPILERS: [&str; 3] = ["amdclang++", "clang++", "clang"];
const COMPILER_FOLDERS: [&str; 3] = ["lib/llvm/bin", "llvm/bin", "bin"];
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

/// Each part, or why it is missing. Assembly and PTX need only clang, and `host` needs none.
pub struct Toolchain {
    pub clang: Result<String>,
    /// The folder that holds `include/hip`.
    pub hip: Result<String>,
    pub bitcode: Result<String>,
    /// What to tell the user if the headers are not from the ROCm that they chose.
    pub hip_warning: Option<String>,
    /// The same for the device libraries.
    pub bitcode_warning: Option<String>,
}

struct Finder<'a> {
    variables: &'a Variables,
    dir: &'a str,
    /// Stands before `/opt` and `/usr`. Empty, except in tests.
    root: &'a str,
}

impl Toolchain {
    /// Relative paths in the variables are taken from `dir`.
    pub fn find(variables: &Variables, dir: &str) -> Toolchain {
        Finder {
            variables,
            dir,
            root: "",
        }
        .find()
    }

    /// The flags that point clang at these headers and libraries.
    pub fn hip_flags(&self) -> Result<Vec<String>> {
        let (hip, bitcode) = (self.hip.clone()?, self.bitcode.clone()?);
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

impl Finder<'_> {
    fn find(&self) -> Toolchain {
        let named = ["ROCM_PATH", "HIP_PATH"].map(|name| self.named(name));
        let named: Vec<String> = named.into_iter().flatten().collect();
        if let Some(root) = named.iter().find(|root| !Path::new(root).is_dir()) {
            let name = if self.named("ROCM_PATH").as_ref() == Some(root) {
                "ROCM_PATH"
            } else {
                "HIP_PATH"
            };
            let error = Err(wrong(name, root, "is not a folder"));
            return Toolchain {
                clang: error.clone(),
                hip: error.clone(),
                bitcode: error,
                hip_warning: None,
                bitcode_warning: None,
            };
        }
        let named = with_pip_roots(named);
        // Like any program, a ROCm in the active Python environment comes before the machine's.
        let mut installed = pip::roots_on(self.variables.path());
        installed.push(format!("{}/opt/rocm", self.root));
        installed.extend(self.versions("/opt", "rocm"));
        installed.extend(self.versions("/usr/lib64", "rocm"));
        let system = ["/usr/local", "/usr"].map(|prefix| format!("{}{prefix}", self.root));

        // The compiler is chosen to suit the libraries, and may itself bring some.
        let prefixes = [&named[..], &installed, &system].concat();
        let clang = self.clang(&named, &installed, self.bitcode(&prefixes).ok());
        let mut prefixes = named.clone();
        for path in clang
            .iter()
            .cloned()
            .chain(clang.iter().filter_map(|path| canonical(path)))
        {
            let above = Path::new(&path)
                .ancestors()
                .skip(2)
                .take(3)
                .filter_map(Path::to_str);
            let own = above.filter(|prefix| !system.iter().any(|s| s == prefix));
            prefixes.extend(with_pip_roots(own.map(String::from).collect()));
        }
        // With no prefix named, taking pip's compiler is a choice of pip's ROCm.
        let mut chosen = named;
        if chosen.is_empty() {
            chosen.extend(prefixes.iter().flat_map(|prefix| pip::roots(prefix)));
        }
        let others = [&installed[..], &system].concat();
        prefixes.extend(others.iter().cloned());

        let (hip, bitcode) = (self.hip(&prefixes), self.bitcode(&prefixes));
        let warning = |found: &Result<String>, part: &str, variable: &str| {
            let (path, rocm) = (found.as_ref().ok()?, chosen.first()?);
            let is_in = |roots: &[String]| roots.iter().any(|r| Path::new(path).starts_with(r));
            if self.variables.get(variable).is_some() || is_in(&chosen) || !is_in(&others) {
                return None;
            }
            Some(format!(
                "the ROCm in {rocm} has no {part}, so those in {path} are used, which may be of \
                 another release; install its own, or name the ones that you mean with {variable}"
            ))
        };
        let hip_warning = warning(&hip, "HIP headers", "HIP_PATH");
        let bitcode_warning = warning(&bitcode, "device libraries", "HIP_DEVICE_LIB_PATH");
        Toolchain {
            clang,
            hip,
            bitcode,
            hip_warning,
            bitcode_warning,
        }
    }

    fn named(&self, variable: &str) -> Option<String> {
        Some(join(self.dir, self.variables.get(variable)?))
    }

    /// What in a system folder starts with `stem`, newest first.
    fn versions(&self, folder: &str, stem: &str) -> Vec<String> {
        versions(&format!("{}{folder}", self.root), stem)
    }

    fn clang(
        &self,
        named: &[String],
        installed: &[String],
        bitcode: Option<String>,
    ) -> Result<String> {
        if let Some(program) = self.variables.get("HIPKILN_CLANG") {
            let found = which(program, self.variables.path(), self.dir);
            return found.ok_or_else(|| wrong("HIPKILN_CLANG", program, "is not a program"));
        }
        let inside = |folder: &str| {
            COMPILERS
                .iter()
                .map(|name| join(folder, name))
                .find(|p| is_program(p))
        };
        if let Some(folder) = self.named("HIP_CLANG_PATH") {
            return inside(&folder)
                .ok_or_else(|| wrong("HIP_CLANG_PATH", &folder, "holds no clang"));
        }
        // The clang of a system prefix is just the default one, and competes with its versions.
        let own = named
            .iter()
            .chain(installed)
            .filter(|prefix| !prefix.trim_end_matches('/').ends_with("/usr"));
        let mut folders =
            own.flat_map(|prefix| COMPILER_FOLDERS.map(|folder| join(prefix, folder)));
        if let Some(clang) = folders.find_map(|folder| inside(&folder)) {
            return Ok(clang);
        }

        let mut found = Vec::new();
        for folder in self
            .variables
            .path()
            .split(':')
            .filter(|folder| folder.starts_with('/'))
        {
            found.extend(inside(folder));
            found.extend(
                versions(folder, "clang++-")
                    .into_iter()
                    .filter(|path| is_program(path)),
            );
        }
        // A compiler cannot read newer bitcode, and a much newer one rejects the headers.
        let wanted = bitcode.and_then(|folder| llvm_version(&join(&folder, "ocml.bc")));
        let misfit = |path: &String| match (major_version(path), wanted) {
            _ if file_name(path) == "amdclang++" => 0,
            (Some(version), Some(wanted)) if version >= wanted => 1 + version - wanted,
            (Some(version), _) => 2000u32.saturating_sub(version),
            (None, _) => 1000,
        };
        found.into_iter().min_by_key(misfit).ok_or_else(|| {
            Error::Toolchain(
                "found no clang; install ROCm or clang and lld (Debian: clang-19 lld-19), or name \
                 one with HIPKILN_CLANG or ROCM_PATH"
                    .into(),
            )
        })
    }

    fn hip(&self, prefixes: &[String]) -> Result<String> {
        let has_headers = |prefix: &str| {
            Path::new(prefix)
                .join("include/hip/hip_runtime.h")
                .is_file()
        };
        match self.named("HIP_PATH") {
            Some(prefix) if has_headers(&prefix) => Ok(prefix),
            Some(prefix) => Err(wrong("HIP_PATH", &prefix, "holds no include/hip/hip_runtime.h")),
            None => prefixes.iter().find(|prefix| has_headers(prefix)).cloned().ok_or_else(|| {
                Error::Toolchain(
                    "found no HIP headers; install them (Debian: libamdhip64-dev), or set ROCM_PATH \
                     or HIP_PATH to the folder that holds include/hip"
                        .into(),
                )
            }),
        }
    }

    fn bitcode(&self, prefixes: &[String]) -> Result<String> {
        let has_libraries = |folder: &str| Path::new(folder).join("ocml.bc").is_file();
        if let Some(list) = self.variables.get("HIP_DEVICE_LIB_PATH") {
            let found = list
                .split(':')
                .map(|folder| join(self.dir, folder))
                .find(|f| has_libraries(f));
            return found.ok_or_else(|| wrong("HIP_DEVICE_LIB_PATH", list, "holds no ocml.bc"));
        }
        let inside = |prefix: &String| {
            // Fedora and Debian 13 keep them in a compiler's resource folder.
            let mut compilers = vec![
                prefix.clone(),
                join(prefix, "llvm"),
                join(prefix, "lib/llvm"),
            ];
            compilers.extend(versions(&join(prefix, "lib"), "llvm-"));
            let resources = compilers
                .iter()
                .flat_map(|llvm| ["lib/clang", "lib64/clang"].map(|f| join(llvm, f)));
            let bases = [prefix.clone()]
                .into_iter()
                .chain(resources.flat_map(|f| versions(&f, "")));
            bases
                .flat_map(|base| BITCODE_FOLDERS.map(|f| join(&base, f)))
                .find(|f| has_libraries(f))
        };
        prefixes.iter().find_map(inside).ok_or_else(|| {
            Error::Toolchain(
                "found no ROCm device libraries; install them (Debian: rocm-device-libs), or set \
                 HIP_DEVICE_LIB_PATH to the folder that holds ocml.bc"
                    .into(),
            )
        })
    }
}

/// Each prefix, followed by the parts of pip's ROCm that belong with it.
fn with_pip_roots(prefixes: Vec<String>) -> Vec<String> {
    let mut all = Vec::new();
    for prefix in prefixes {
        let roots = pip::roots(&prefix);
        all.push(prefix);
        all.extend(roots);
    }
    all
}

fn wrong(variable: &str, value: &str, fault: &str) -> Error {
    Error::Toolchain(format!(
        "{variable} names {value}, which {fault}; correct it or unset it"
    ))
}

fn numbers(text: &str) -> Vec<u32> {
    text.split(|c: char| !c.is_ascii_digit())
        .filter_map(|number| number.parse().ok())
        .collect()
}

fn versions(folder: &str, stem: &str) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let mut names: Vec<String> = names.filter(|name| name.starts_with(stem)).collect();
    names.sort_by_key(|name| (std::cmp::Reverse(numbers(name)), name.clone()));
    names.iter().map(|name| join(folder, name)).collect()
}

/// From its name, or else from its resource folder.
fn major_version(clang: &str) -> Option<u32> {
    // A triple before the name has numbers too.
    let suffix = file_name(clang)
        .rsplit_once("clang")
        .map_or("", |(_, suffix)| suffix);
    numbers(suffix).first().copied().or_else(|| {
        let resources = names_in(join(parent(parent(&canonical(clang)?)), "lib/clang"));
        resources
            .iter()
            .filter_map(|name| numbers(name).first().copied())
            .max()
    })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    const HEADER: &str = "include/hip/hip_runtime.h";

    /// The three parts, or their errors, on a made-up machine. `@` stands for its root.
    fn found(files: &[&str], variables: &[(&str, &str)]) -> [String; 3] {
        found_with_warnings(files, variables).0
    }

    fn found_with_warnings(files: &[&str], variables: &[(&str, &str)]) -> ([String; 3], [bool; 2]) {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().to_str().unwrap();
        for file in files {
            let path = join(root, &file.replace("HEADER", HEADER));
            std::fs::create_dir_all(parent(&path)).unwrap();
            std::fs::write(&path, "").unwrap();
            std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
        }
        let variables = [("PATH", "@/usr/bin")].iter().chain(variables);
        let variables =
            Variables::new(variables.map(|(name, value)| (*name, value.replace('@', root))));
        let Toolchain {
            clang,
            hip,
            bitcode,
            hip_warning,
            bitcode_warning,
        } = Finder {
            variables: &variables,
            dir: root,
            root,
        }
        .find();
        let text = |part: Result<String>| part.unwrap_or_else(|e| e.to_string()).replace(root, "@");
        (
            [clang, hip, bitcode].map(text),
            [hip_warning.is_some(), bitcode_warning.is_some()],
        )
    }

    #[test]
    fn the_newest_of_amds_packages_beats_the_system() {
        let mut files = vec!["usr/bin/clang++".to_owned(), "usr/HEADER".into()];
        for version in ["6.2.0", "6.10.1"] {
            let parts = [
                "lib/llvm/bin/amdclang++",
                "HEADER",
                "amdgcn/bitcode/ocml.bc",
            ];
            files.extend(parts.map(|part| format!("opt/rocm-{version}/{part}")));
        }
        let parts = ["/lib/llvm/bin/amdclang++", "", "/amdgcn/bitcode"];
        let files: Vec<&str> = files.iter().map(String::as_str).collect();
        assert_eq!(
            found(&files, &[]),
            parts.map(|part| format!("@/opt/rocm-6.10.1{part}"))
        );
        let older = found(&files, &[("ROCM_PATH", "@/opt/rocm-6.2.0")]);
        assert_eq!(older, parts.map(|part| format!("@/opt/rocm-6.2.0{part}")));
    }

    #[test]
    fn distributions_keep_the_libraries_in_their_own_places() {
        for bitcode in [
            "usr/lib/x86_64-linux-gnu/amdgcn/bitcode",
            "usr/lib/llvm-17/lib/clang/17/amdgcn/bitcode",
            "usr/lib/clang/18/amdgcn/bitcode",
            "usr/lib64/amdgcn/bitcode",
            "usr/lib64/rocm/llvm/lib/clang/19/lib/amdgcn/bitcode",
        ] {
            let files = [
                "usr/bin/clang++-19",
                "usr/HEADER",
                &format!("{bitcode}/ocml.bc"),
            ];
            assert_eq!(
                found(&files, &[]),
                ["@/usr/bin/clang++-19", "@/usr", &format!("@/{bitcode}")]
            );
        }
    }

    const SYSTEM: [&str; 3] = [
        "usr/bin/clang++",
        "usr/HEADER",
        "usr/amdgcn/bitcode/ocml.bc",
    ];

    #[test]
    fn a_named_rocm_keeps_its_libraries_when_the_compiler_is_elsewhere() {
        for bitcode in ["rocm/lib/llvm/amdgcn/bitcode", "rocm/llvm/amdgcn/bitcode"] {
            let library = format!("{bitcode}/ocml.bc");
            let files = [&SYSTEM[..], &["rocm/HEADER", &library]].concat();
            assert_eq!(
                found(&files, &[("ROCM_PATH", "@/rocm")]),
                ["@/usr/bin/clang++", "@/rocm", &format!("@/{bitcode}")]
            );
        }
    }

    #[test]
    fn pips_rocm_is_found_whole_however_it_is_named() {
        let site = "venv/lib/python3.12/site-packages";
        let (core, devel) = (
            format!("{site}/_rocm_sdk_core"),
            format!("{site}/_rocm_sdk_devel"),
        );
        let own = [
            format!("{core}/lib/llvm/bin/amdclang++"),
            format!("{devel}/HEADER"),
            format!("{core}/lib/llvm/amdgcn/bitcode/ocml.bc"),
        ];
        let mut files = vec![
            "venv/bin/rocm-sdk",
            "venv/bin/amdclang++",
            "opt/rocm/HEADER",
        ];
        files.extend(SYSTEM);
        files.extend(own.iter().map(String::as_str));
        let (core, devel) = (format!("@/{core}"), format!("@/{devel}"));
        let clang = format!("{core}/lib/llvm/bin/amdclang++");
        let bitcode = format!("{core}/lib/llvm/amdgcn/bitcode");
        for variable in [
            ("PATH", "@/venv/bin:@/usr/bin"),
            ("ROCM_PATH", &devel),
            ("ROCM_PATH", &core),
            ("HIPKILN_CLANG", &clang),
        ] {
            assert_eq!(
                found(&files, &[variable]),
                [&*clang, &devel, &bitcode],
                "{variable:?}"
            );
        }
        // pip puts a script of the compiler's name into the environment's `bin`.
        for variable in [
            ("HIPKILN_CLANG", "@/venv/bin/amdclang++"),
            ("ROCM_PATH", "@/venv"),
        ] {
            assert_eq!(
                found(&files, &[variable]),
                ["@/venv/bin/amdclang++", &devel, &bitcode]
            );
        }
    }

    #[test]
    fn a_part_from_outside_the_chosen_rocm_has_a_warning() {
        let pip = "venv/lib/python3.12/site-packages/_rocm_sdk_core/lib/llvm/bin/clang++";
        let files = [&SYSTEM[..], &["rocm/HEADER", "venv/bin/rocm-sdk", pip]].concat();
        let rocm = ("ROCM_PATH", "@/rocm");
        for (variables, warnings) in [
            (&[][..], [false, false]),
            (&[("ROCM_PATH", "@/usr")], [false, false]),
            (&[rocm], [false, true]),
            (
                &[rocm, ("HIP_DEVICE_LIB_PATH", "@/usr/amdgcn/bitcode")],
                [false, false],
            ),
            (&[("PATH", "@/venv/bin:@/usr/bin")], [true, true]),
        ] {
            assert_eq!(
                found_with_warnings(&files, variables).1,
                warnings,
                "{variables:?}"
            );
        }
    }

    #[test]
    fn spack_names_a_prefix_for_each_part() {
        let files = [
            "llvm/bin/clang++",
            "hip/HEADER",
            "libs/bc/ocml.bc",
            "opt/rocm/bin/amdclang++",
        ];
        let variables = [
            ("ROCM_PATH", "@/opt/rocm"),
            ("HIP_PATH", "@/hip"),
            ("HIP_CLANG_PATH", "@/llvm/bin"),
            ("HIP_DEVICE_LIB_PATH", "@/libs/bc"),
        ];
        assert_eq!(
            found(&files, &variables),
            ["@/llvm/bin/clang++", "@/hip", "@/libs/bc"]
        );
    }

    #[test]
    fn a_wrong_name_is_an_error_rather_than_a_search() {
        let files = [
            "usr/bin/clang++",
            "usr/HEADER",
            "usr/amdgcn/bitcode/ocml.bc",
            "empty/x",
        ];
        for (part, variable) in [
            (0, "HIPKILN_CLANG"),
            (0, "HIP_CLANG_PATH"),
            (1, "HIP_PATH"),
            (2, "HIP_DEVICE_LIB_PATH"),
        ] {
            let message = &found(&files, &[(variable, "@/empty")])[part];
            assert!(
                message.starts_with(&format!("{variable} names @/empty, which")),
                "{message}"
            );
        }
        assert!(found(&files, &[("ROCM_PATH", "@/gone")])[1].starts_with("ROCM_PATH names"));
    }
}
