//! The server that the hook starts lives as long as it is needed, and is not needed to get results.

use std::process::Command;

use super::workers::Jobserver;
use super::{Place, ends, fixture, python, succeeds};

fn scenario(place: &Place, name: &str) -> Command {
    let mut command = place.python(&["-j2"]);
    command.arg(fixture("server.py")).arg(name);
    command
}

#[test]
fn a_kill_loses_no_token_even_if_it_hits_the_group_or_a_fork_lives_on() {
    let place = Place::new();
    let mut jobserver = Jobserver::new(&place, "x");
    let mut forked = scenario(&place, "parent_is_killed_and_a_fork_lives");
    let text = ends(forked.env("MAKEFLAGS", &jobserver.1), false);
    assert!(text.contains("the token came back"), "{text}");
    let mut group = scenario(&place, "process_group_is_killed");
    let text = ends(group.env("MAKEFLAGS", &jobserver.1), false);
    assert!(
        !text.contains("Traceback") && jobserver.free() == "x",
        "{text}"
    );
}

#[test]
fn the_server_outlasts_signals_and_python_outlasts_the_server() {
    let place = Place::new();
    let text = succeeds(&mut scenario(&place, "server_is_signalled"));
    assert!(!text.contains("warning"), "{text}");
    let text = succeeds(&mut scenario(&place, "server_is_killed"));
    assert_eq!(
        text.matches("goes on without job and memory limits")
            .count(),
        1,
        "{text}"
    );
}

#[test]
fn the_server_of_a_thread_ends_with_it() {
    succeeds(&mut scenario(&Place::new(), "threads_end"));
}

#[test]
fn threads_need_no_memory_and_a_wait_for_it_does_not_hold_up_the_exit() {
    let text = succeeds(&mut scenario(&Place::new(), "budget_is_taken"));
    assert!(text.contains("only processes waited"), "{text}");
}

#[test]
fn a_program_that_outlives_its_run_goes_on_with_a_warning() {
    let text = succeeds(&mut scenario(&Place::new(), "run_ends_first"));
    assert!(
        text.contains("it went on") && text.contains("out of reach"),
        "{text}"
    );
}

#[test]
fn a_program_that_cannot_start_hipkiln_goes_on_with_one_warning() {
    let place = Place::new();
    for setting in [
        "-uHIPKILN_EXE",
        "HIPKILN_EXE=./missing",
        "HIPKILN_EXE=false",
    ] {
        let mut command = place.hipkiln(&["run", "--", "env", setting]);
        command
            .arg(python())
            .arg(fixture("workers.py"))
            .args(["--backend=threading", "--nested"]);
        let text = succeeds(&mut command);
        assert_eq!(
            text.matches("runs without job and memory limits").count(),
            1,
            "{text}"
        );
        assert_eq!(place.take("log").len(), 16);
    }
}
