//! The runtime and its commands, end to end: on the host, and on real HIP runtimes over the
//! mock driver.

mod checking;
mod cooperative;
mod hip;
mod inspect;
mod library;
mod loading;
mod mock;
mod portable;
mod workloads;

use std::path::{Path, PathBuf};
use std::process::Command;

use hipkiln_tests::{command, deps, repo};

/// What a command printed: stdout, then stderr.
#[track_caller]
fn finish(command: &mut Command, status: i32) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{text}");
    text
}

#[track_caller]
fn passes(command: &mut Command, words: &[&str]) -> String {
    contains(finish(command, 0), words)
}

/// It must exit with 1: neither a panic nor a signal will do.
#[track_caller]
fn fails(command: &mut Command, words: &[&str]) -> String {
    contains(finish(command, 1), words)
}

#[track_caller]
fn contains(text: String, words: &[&str]) -> String {
    for word in words {
        assert!(text.contains(word), "`{word}` is not in:\n{text}");
    }
    text
}

fn saxpy() -> PathBuf {
    repo().join("examples/saxpy/hip/saxpy.hip")
}

/// Runs clang as hipcc does, with none of hipkiln's settings.
fn clang(flags: &str, source: &Path, output: &Path) {
    let rocm = deps().join("rocm");
    let mut clang = command("clang++-19");
    clang.args([
        "-x",
        "hip",
        "-O3",
        "-fPIC",
        "-mcode-object-version=4",
        "-c",
        "-isystem",
    ]);
    clang
        .arg(rocm.join("include"))
        .arg(format!("--rocm-path={}", rocm.display()));
    passes(
        clang
            .args(flags.split(' '))
            .arg(source)
            .arg("-o")
            .arg(output),
        &[],
    );
}

/// A bundle of saxpy for gfx90a, after entries that this release cannot know. LLVM's bundler
/// refuses to write such ids, so a sound bundle is edited.
fn bundle_with_unknown_ids(dir: &Path) -> PathBuf {
    let (code, file) = (dir.join("code"), dir.join("bundle"));
    clang(
        "--cuda-device-only --no-gpu-bundle-output --offload-arch=gfx90a",
        &saxpy(),
        &code,
    );
    let code = std::fs::read(code).unwrap();
    let ids = ["gfx1400", "gfx1400:xnack+", "gfx9-generic", "gfx90a"];
    let mut entries = ids.map(|id| (id.parse().unwrap(), &b"junk"[..]));
    entries[3].1 = &code;
    let mut bytes = hipkiln_object::bundle::write(&entries);
    for (old, new) in [
        ("gfx1400:xnack+", "gfx1400-future"),
        (
            "amdgcn-amd-amdhsa--gfx9-generic",
            "spirv64-amd-amdhsa--amdgcnspirv",
        ),
    ] {
        let at = bytes
            .windows(old.len())
            .position(|text| text == old.as_bytes())
            .unwrap();
        bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
    }
    std::fs::write(&file, bytes).unwrap();
    file
}
