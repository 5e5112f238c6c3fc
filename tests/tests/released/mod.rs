//! What the first release wrote and offered must keep working. See `tests/data/released`.

mod code;
mod commands;
mod logic;
mod projects;
mod reports;

use std::path::PathBuf;

use hipkiln_tests::{Project, repo};

fn fixture(name: &str) -> PathBuf {
    repo().join("tests/data/released").join(name)
}

fn fixture_text(name: &str) -> String {
    std::fs::read_to_string(fixture(name)).unwrap()
}

/// A project that holds a copy of this folder, and in which `$RELEASED` names the fixtures.
fn copy_of(folder: &str) -> Project {
    let mut project = Project::default();
    project
        .env
        .insert("RELEASED", fixture("").display().to_string());
    project.env.insert("GENERATED_PREFIX", "made".into());
    project
        .sh(&format!("cp -r \"$RELEASED\"/{folder}/. ."))
        .ok();
    project
}
