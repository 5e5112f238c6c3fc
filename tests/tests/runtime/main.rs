//! The runtime and its commands, end to end: on the host, and on real HIP runtimes over the
//! mock driver.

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
    clang.args(["-x", "hip", "-O3", "-fPIC", "-mcode-object-version=4", "-c", "-isystem"]);
    clang.arg(rocm.join("include")).arg(format!("--rocm-path={}", rocm.display()));
    passes(clang.args(flags.split(' ')).arg(source).arg("-o").arg(output), &[]);
}
