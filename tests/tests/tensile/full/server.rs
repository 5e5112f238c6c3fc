//! The server that the hook starts lives as long as it is needed, and is not needed to get results.

use std::process::Command;

use hipkiln_tests::{Fifo, Project, Run};

use super::python::{fixture, python, python_project, run_python};

fn scenario(project: &Project, name: &str) -> Command {
    let mut command = run_python(project, "-j2");
    command.arg(fixture("server.py")).arg(name);
    command
}

#[test]
fn a_kill_loses_no_token_even_if_it_hits_the_group_or_a_fork_lives_on() {
    let mut project = python_project();
    let jobserver = Fifo::serve(&mut project, "-j4", "x");
    let mut forked = scenario(&project, "parent_is_killed_and_a_fork_lives");
    let text = forked.run().not_ok().text();
    assert!(text.contains("the token came back"), "{text}");
    let mut group = scenario(&project, "process_group_is_killed");
    let text = group.run().not_ok().text();
    assert!(
        !text.contains("Traceback") && jobserver.free() == "x",
        "{text}"
    );
}

#[test]
fn the_server_outlasts_signals() {
    let project = python_project();
    let text = scenario(&project, "server_is_signalled").run().ok().text();
    assert!(!text.contains("warning"), "{text}");
}

#[test]
fn python_outlasts_the_server() {
    let project = python_project();
    let text = scenario(&project, "server_is_killed").run().ok().text();
    assert_eq!(
        text.matches("goes on without job and memory limits")
            .count(),
        1,
        "{text}"
    );
}

#[test]
fn the_server_of_a_thread_ends_with_it() {
    scenario(&python_project(), "threads_end").run().ok();
}

#[test]
fn a_taken_budget_holds_up_only_processes() {
    scenario(&python_project(), "budget_is_taken")
        .run()
        .ok()
        .shows(&["only processes waited"]);
}

#[test]
fn a_program_that_outlives_its_run_goes_on_with_a_warning() {
    let text = scenario(&python_project(), "run_ends_first")
        .run()
        .ok()
        .text();
    assert!(
        text.contains("it went on") && text.contains("out of reach"),
        "{text}"
    );
}

#[test]
fn a_program_that_cannot_start_hipkiln_goes_on_with_one_warning() {
    let project = python_project();
    for setting in [
        "-uHIPKILN_EXE",
        "HIPKILN_EXE=./missing",
        "HIPKILN_EXE=false",
    ] {
        let mut command = project.hipkiln(&format!("run -- env {setting}"));
        command
            .arg(python())
            .arg(fixture("workers.py"))
            .args(["--backend=threading", "--nested"]);
        let text = command.run().ok().text();
        assert_eq!(
            text.matches("runs without job and memory limits").count(),
            1,
            "{text}"
        );
        assert_eq!(project.take("log").len(), 16);
    }
}
