//! What all jobs that generate deferred kernels have in common.

use hipkiln_engine::base::digest::Digest;
use hipkiln_engine::base::paths::{file_name, parent};
use hipkiln_engine::graph::{Cause, Failure, Policy, Run};
use hipkiln_engine::store::cache::{LocalState, Table};

const LLVM_LIBRARIES: [&str; 3] = ["libLLVM", "libclang", "liblld"];

/// By a pass's id, the CPU time that its kernels have taken since their build.
const SPENT_LATER: Table<f64> = Table::new("spent on a deferred pass");

pub(crate) const POLICY: Policy = Policy {
    is_shared: true,
    is_verified: true,
    is_urgent: false,
    ..Policy::DEFAULT
};

/// What generating for this pass has cost since its build, as far as this cache knows.
pub fn seconds_spent_later(state: &LocalState, pass: &str) -> f64 {
    state.get(&SPENT_LATER, pass).unwrap_or_default()
}

/// Adds the cost of the run's commands to that, and `elsewhere` seconds of another process's.
pub(crate) fn note_cost(run: &Run, pass: &str, elsewhere: f64) {
    if run.is_verification {
        return;
    }
    let state = &run.context.state;
    let _turn = state.brief_lock("spent-later");
    let seconds = run.runner.cost().cpu_seconds + elsewhere;
    state.put(
        &SPENT_LATER,
        pass,
        &(seconds_spent_later(state, pass) + seconds),
    );
}

pub(crate) fn is_library(path: &str) -> bool {
    file_name(path).contains(".so")
}

/// Only these libraries count as the compiler. An update of the system's must not strand a program.
pub(crate) fn is_llvm_library(path: &str) -> bool {
    let name = file_name(path);
    is_library(path) && LLVM_LIBRARIES.iter().any(|it| name.starts_with(it))
}

/// The folders of these files, each once.
pub(crate) fn folders_of<'a>(paths: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut folders = Vec::new();
    for path in paths {
        if !folders.iter().any(|it| it == parent(path)) {
            folders.push(parent(path).to_owned());
        }
    }
    folders
}

/// Deferred code is only sure to mean the same to the very compiler that `what` was built with.
pub(crate) fn check_tools(
    run: &mut Run,
    tools: &[(String, Digest)],
    what: &str,
) -> Result<(), Failure> {
    for (path, content) in tools {
        let fault = match run.context.inputs.files.digest(path) {
            Some(now) if now == *content => continue,
            Some(_) => "has changed",
            None => "cannot be read",
        };
        run.text =
            format!("{path}, with which {what} was built, {fault}; restore it, or build again\n");
        return Err(run.failure(Cause::Accident));
    }
    Ok(())
}
