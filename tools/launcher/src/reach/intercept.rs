//! Reaches a build's compiles without its knowledge, through the library of `intercept.c`.
//!
//! The library is preloaded. `LD_AUDIT` would be earlier, but with it glibc fixes the size of
//! thread-local storage before it has seen a program's libraries, and many then cannot start.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use hipkiln_engine::{INTERCEPT_LIBRARY, INTERCEPT_VARIABLE, without_intercept};
use hipkiln_io::environment;

use super::unpack::unpack;

pub(super) const IS_SUPPORTED: bool = cfg!(target_arch = "x86_64");

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/intercept.so"));
const EMPTY_64: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/empty-64.so"));
const EMPTY_32: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/empty-32.so"));

/// The library for each word that glibc puts in the place of `${PLATFORM}`. So a 32-bit program
/// finds one that it can load, and musl, which does not know the token, silently finds none.
const PLATFORMS: [(&str, &[u8]); 6] = [
    ("x86_64", LIBRARY),
    ("haswell", LIBRARY),
    ("xeon_phi", LIBRARY),
    ("i686", EMPTY_32),
    ("i586", EMPTY_32),
    // What is left if make or a shell has taken the token for a variable of its own.
    (".", EMPTY_64),
];

/// AddressSanitizer ends a program whose first library is not its own, lest that one define
/// `malloc`. Ours defines nothing, and passes if its path has this name anywhere. The path leaves
/// the folder again, because a static AddressSanitizer refuses a file whose real path has the name.
const ASAN_FOLDER: &str = "libclang_rt.asan";

/// `temporary` lasts as long as the run.
pub(super) fn offer(command: &mut Command, exe: &Path, temporary: &Path) -> anyhow::Result<()> {
    anyhow::ensure!(IS_SUPPORTED, "that needs x86-64");
    let folder = unpack_libraries(temporary)?;
    let library = folder.join(format!(
        "{ASAN_FOLDER}/../${{PLATFORM}}/{INTERCEPT_LIBRARY}"
    ));

    // A library that cannot be loaded would make every program of the build complain.
    let trial = Command::new(exe)
        .arg("--version")
        .env("LD_PRELOAD", &library)
        .output()?;
    anyhow::ensure!(
        trial.status.success() && trial.stderr.is_empty(),
        "the library in {} cannot be loaded; set HIPKILN_CACHE to a folder in which programs may \
         run, with no blank in its path",
        folder.display()
    );
    let inherited = environment::get("LD_PRELOAD").unwrap_or_default();
    let mut list = OsString::from(without_intercept(&inherited.to_string_lossy()));
    if !list.is_empty() {
        list.push(":");
    }
    list.push(library);
    command.env("LD_PRELOAD", list).env(INTERCEPT_VARIABLE, exe);
    Ok(())
}

/// In the cache they outlast the run, as a server that the build starts may.
fn unpack_libraries(temporary: &Path) -> anyhow::Result<PathBuf> {
    let mut files = vec![(format!("{ASAN_FOLDER}/empty"), &[][..])];
    for (platform, library) in PLATFORMS {
        files.push((format!("{platform}/{INTERCEPT_LIBRARY}"), library));
    }
    let borrowed: Vec<_> = files.iter().map(|(name, bytes)| (&**name, bytes)).collect();
    unpack(&borrowed, &temporary.join("intercept"))
}
