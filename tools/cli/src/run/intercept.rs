//! Reaches the compiles of builds that have no launcher, through the library of `intercept.c`.
//!
//! Spack's recipes name hipcc and clang by their full paths, and Spack removes `LD_PRELOAD`. It
//! leaves `LD_AUDIT` alone.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use hipkiln_build::INTERCEPT_VARIABLE;

use super::environment::get;
use crate::hook;
use crate::output::tell;

const NAME: &str = "hipkiln-intercept.so";
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/intercept.so"));

/// Whether the command runs Spack, perhaps through `env` or a Python.
pub fn is_spack(command: &[OsString]) -> bool {
    command.iter().any(|word| Path::new(word).file_name().is_some_and(|name| name == "spack"))
}

/// Says so if it cannot be done. `temporary` lasts as long as the run.
pub fn offer(command: &mut Command, exe: &Path, temporary: &Path) {
    match audit_list(exe, temporary) {
        Ok(list) => _ = command.env("LD_AUDIT", list).env(INTERCEPT_VARIABLE, exe),
        Err(error) => tell(format_args!("hipkiln: only CMake's compiles are reached: {error:#}")),
    }
}

fn audit_list(exe: &Path, temporary: &Path) -> anyhow::Result<OsString> {
    anyhow::ensure!(cfg!(target_arch = "x86_64"), "others can only be intercepted on x86-64");
    // In the cache it outlasts the run, as a server that the build starts may.
    let library = hook::unpack(&[(NAME, LIBRARY)], &temporary.join("intercept"))?.join(NAME);
    // A library that cannot be loaded would make every program of the build complain.
    let trial = Command::new(exe).arg("--version").env("LD_AUDIT", &library).output()?;
    anyhow::ensure!(
        !String::from_utf8_lossy(&trial.stderr).contains(NAME),
        "{} cannot be loaded; set HIPKILN_CACHE to a folder in which programs may run",
        library.display()
    );
    let Some(mut list) = get("LD_AUDIT") else { return Ok(library.into()) };
    if !list.to_string_lossy().contains(NAME) {
        list.push(":");
        list.push(library);
    }
    Ok(list)
}
