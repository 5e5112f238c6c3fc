//! `hipkiln run`, `report` and `watch`, with real builds.

mod cost;
mod limits;
mod passing;
mod report;
mod watch;

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use hipkiln_tests::{binary, command, deps};
use serde_json::Value;

const KERNEL: &str =
    "#include <hip/hip_runtime.h>\n__global__ void twice(float* x) { x[threadIdx.x] *= 2; }\n";

/// A temporary folder in which commands run, with hipkiln as `$HIPKILN`.
struct Place(tempfile::TempDir);

impl Place {
    fn with(files: &[(&str, &str)]) -> Place {
        let place = Place(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| fs::write(place.path(name), text).unwrap());
        place
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = command(program);
        command.current_dir(self.0.path()).env("HIPKILN", binary()).env("PYTHON", python());
        command
    }

    /// `line` is split at blanks.
    fn hipkiln(&self, line: &str) -> Command {
        let mut command = self.command(binary());
        command.args(line.split(' '));
        command
    }
}

fn python() -> PathBuf {
    deps().join("python/bin/python")
}

/// Its stdout and stderr, having checked its exit status.
#[track_caller]
fn exits(code: i32, command: &mut Command) -> (String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(status.code(), Some(code), "{stdout}\n{stderr}");
    (stdout, stderr)
}

/// The items of a list whose `key` has this value.
fn having<'a>(list: &'a Value, key: &str, value: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().filter(|item| item[key] == value).collect()
}

fn cpu<'a>(items: impl IntoIterator<Item = &'a Value>) -> f64 {
    items.into_iter().map(|item| item["cpu_seconds"].as_f64().unwrap()).sum()
}
