//! The parts of the toolchain: where each is, its version, and what has chosen it.

use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;

use hipkiln_build::{Target, host_compiler};
use hipkiln_engine::base::paths::{join, which};
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::clang::toolchain::{Fault, Toolchain, hip_version, llvm_version};

use super::finding::{Finding, Health};

// The first variable of each list names the part itself, and the others a folder that may hold it.
const FOR_CLANG: &[&str] = &["HIPKILN_CLANG", "HIP_CLANG_PATH", "ROCM_PATH", "HIP_PATH"];
const FOR_HEADERS: &[&str] = &["HIP_PATH", "ROCM_PATH"];
const FOR_LIBRARIES: &[&str] = &["HIP_DEVICE_LIB_PATH", "ROCM_PATH", "HIP_PATH"];
const FOR_HOST: &[&str] = &["CXX"];

const UNKNOWN: &str = "version unknown";

/// A missing part is a failure only if one of the targets needs it.
pub fn examine(
    toolchain: &Toolchain,
    variables: &Variables,
    dir: &str,
    targets: &[Target],
) -> Vec<Finding> {
    let if_missing = |needs_it: fn(&Target) -> bool| {
        if targets.iter().any(needs_it) {
            Health::Failed
        } else {
            Health::Note
        }
    };
    let for_gpu = if_missing(|target| *target != Target::Host);
    let for_amd = if_missing(|target| target.amd().is_some());
    let for_host = if_missing(|target| *target == Target::Host);
    let environment = Environment { variables, dir };

    let compiler = environment.program(&toolchain.clang, FOR_CLANG);
    let compiler_starts = compiler.is_ok();
    let mut findings = vec![Finding::of("compiler", compiler, for_gpu)];
    if let Ok(clang) = &toolchain.clang {
        if compiler_starts {
            // A wrapper may know of a linker that it does not name, so the trial has the last word.
            findings.push(Finding::of(
                "linker",
                environment.linker(clang),
                Health::Note,
            ));
        }
    }
    let headers = toolchain.hip.as_ref().map(|prefix| {
        let version = hip_version(prefix).map(|version| format!("HIP {version}"));
        environment.describe(&join(prefix, "include"), version, FOR_HEADERS)
    });
    let libraries = toolchain.bitcode.as_ref().map(|folder| {
        let version = llvm_version(&join(folder, "ocml.bc"));
        let version = version.map(|version| format!("of LLVM {version}"));
        environment.describe(folder, version, FOR_LIBRARIES)
    });
    let host = environment.program(&host_compiler(), FOR_HOST);
    findings.extend([
        Finding::of("HIP headers", headers, for_amd).with_warning(toolchain.hip_warning.as_deref()),
        Finding::of("device libraries", libraries, for_amd)
            .with_warning(toolchain.bitcode_warning.as_deref()),
        Finding::of("host compiler", host, for_host),
    ]);
    findings
}

struct Environment<'a> {
    variables: &'a Variables,
    dir: &'a str,
}

impl Environment<'_> {
    /// `names` are the variables that may have chosen the part at `path`.
    fn describe(&self, path: &str, version: Option<String>, names: &[&str]) -> String {
        let version = version.as_deref().unwrap_or(UNKNOWN);
        for &name in names {
            let Some(value) = self.variables.get(name) else {
                continue;
            };
            if name == names[0] || Path::new(path).starts_with(join(self.dir, value)) {
                return format!("{path}: {version} (named by {name})");
            }
        }
        format!("{path}: {version} (found)")
    }

    /// Describes a compiler, or says why it is missing or does not start.
    fn program(
        &self,
        found: &hipkiln_build::Result<String>,
        names: &[&str],
    ) -> Result<String, String> {
        let path = found.as_ref().map_err(ToString::to_string)?;
        let version = first_line(path, &["--version"])
            .map_err(|cause| format!("{cause}; repair it, or name another with {}", names[0]))?;
        Ok(self.describe(path, version, names))
    }

    /// The lld that `clang` would run, and its version.
    fn linker(&self, clang: &str) -> Result<String, String> {
        let name = match first_line(clang, &["-print-prog-name=lld"]) {
            Ok(Some(name)) => name,
            _ => "lld".into(),
        };
        let Some(lld) = which(&name, self.variables.path(), self.dir) else {
            return Err(Fault::NoLinker.cure(clang, &[], self.dir));
        };
        let version = first_line(&lld, &["-flavor", "gnu", "--version"])
            .map_err(|cause| format!("{cause}; install it again"))?;
        Ok(format!("{lld}: {}", version.as_deref().unwrap_or(UNKNOWN)))
    }
}

/// The first line that a program prints, or else why it does not run.
fn first_line(program: &str, args: &[&str]) -> Result<Option<String>, String> {
    let first = |bytes: &[u8]| Some(String::from_utf8_lossy(bytes).lines().next()?.to_owned());
    let cause = match Command::new(program).args(args).output() {
        Ok(output) if output.status.success() => return Ok(first(&output.stdout)),
        Ok(output) => first(&output.stderr).unwrap_or(output.status.to_string()),
        // The file itself has been found, so what is missing is the program that must load it.
        Err(error) if error.kind() == ErrorKind::NotFound => {
            "its interpreter or dynamic loader is missing".into()
        }
        Err(error) => error.to_string(),
    };
    Err(format!("{program} does not start: {cause}"))
}
