//! `hipkiln-jobs` as a library. A pool reads the environment and catches signals, so each test
//! runs its body in a process of its own.

mod memory;
mod nested;
mod peers;
mod sites;
mod waits;

use std::process::Command;

use hipkiln_jobs::{Options, Pool};
use hipkiln_tests::project::Project;

/// Set for the process that runs a test's body.
const INSIDE: &str = "HIPKILN_TEST_INSIDE";

fn is_inside() -> bool {
    std::env::var_os(INSIDE).is_some()
}

/// A command that runs the test of this name again, in the project and below `wrapper`.
fn again(project: &Project, wrapper: &[&str], test: &str) -> Command {
    let mut command = project.command("env");
    command.args(wrapper).args(["timeout", "-s", "KILL", "200"]);
    command
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", "--nocapture", test]);
    command.env(INSIDE, "1");
    command
}

#[track_caller]
fn passes(project: &Project, command: &mut Command) {
    let ran = project.ended(command.output().unwrap()).ok();
    assert!(ran.out.contains("1 passed"), "{}", ran.out);
}

/// Runs `body` in an empty project, as the test of this name.
#[track_caller]
fn isolated(test: &str, body: impl FnOnce()) {
    if is_inside() {
        return body();
    }
    let project = Project::default();
    passes(&project, &mut again(&project, &[], test));
}

fn pool(jobs: usize, memory: u64) -> Pool {
    let mut options = Options::default();
    (options.jobs, options.memory) = (Some(jobs), Some(memory));
    Pool::new(options).unwrap()
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}
