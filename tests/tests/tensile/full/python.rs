//! A Python that has joblib, below `hipkiln run`.

use std::path::PathBuf;
use std::process::Command;

use hipkiln_tests::{Project, deps, repo};

pub fn python() -> PathBuf {
    deps().join("python/bin/python")
}

pub fn fixture(name: &str) -> PathBuf {
    repo().join("tests/python").join(name)
}

pub fn python_project() -> Project {
    let mut project = Project::default();
    // joblib imports NumPy if it can, which takes most of a worker's start-up.
    project.set_path("PYTHONPATH", fixture("without_numpy"));
    // How many tasks run together must not depend on this machine's memory.
    project.env.insert("HIPKILN_MEMORY", "16G".into());
    project
}

/// `hipkiln run OPTIONS -- python`.
pub fn run_python(project: &Project, options: &str) -> Command {
    let mut command = project.hipkiln(&format!("run {options} --"));
    command.arg(python());
    command
}
