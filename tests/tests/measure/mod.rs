//! `hipkiln run`, `report` and `watch`, with real builds.

mod cost;
mod limits;
mod neighbours;
mod only_targets;
mod packages;
mod passing;
mod report;
mod secrets;
mod targets;
mod unchanged;
mod watch;

use std::process::{Command, Output};

use hipkiln_tests::binary;
use hipkiln_tests::project::Project;
use serde_json::Value;

const KERNEL: &str =
    "#include <hip/hip_runtime.h>\n__global__ void twice(float* x) { x[threadIdx.x] *= 2; }\n";

/// Needs none of HIP's headers, which makes it quick.
const BARE: &str =
    "extern \"C\" int hipLaunchKernel(...);\n__attribute__((device, used)) int variable = 1;\n";

const PYTHON: &str = "/usr/bin/python3";

trait Measuring {
    fn json(&self, name: &str) -> Value;
    /// `line` is split at blanks.
    fn hipkiln(&self, line: &str) -> Command;
}

impl Measuring for Project {
    fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    fn hipkiln(&self, line: &str) -> Command {
        let mut command = self.command(binary());
        command.args(line.split(' ')).env("PYTHON", PYTHON);
        command
    }
}

/// Its stdout and stderr, having checked its exit status.
#[track_caller]
fn exits(code: i32, command: &mut Command) -> (String, String) {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(status.code(), Some(code), "{stdout}\n{stderr}");
    (stdout, stderr)
}

/// The items of a list whose `key` has this value.
fn having<'a>(list: &'a Value, key: &str, value: &str) -> Vec<&'a Value> {
    list.as_array()
        .unwrap()
        .iter()
        .filter(|item| item[key] == value)
        .collect()
}

fn cpu<'a>(items: impl IntoIterator<Item = &'a Value>) -> f64 {
    items
        .into_iter()
        .map(|item| item["cpu_seconds"].as_f64().unwrap())
        .sum()
}
