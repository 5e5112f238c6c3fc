//! joblib's pools keep to the tokens and the memory.

use std::process::Command;

use hipkiln_tests::{Fifo, Project, Run, binary, deps};

use super::python::{fixture, python, python_project, run_python};

fn workers(project: &Project, options: &str, args: &[&str]) -> Command {
    let mut command = run_python(project, options);
    command.arg(fixture("workers.py")).args(args);
    command
}

/// The most tasks that ran at once, by a log of all eight.
fn most_at_once(log: &str) -> i32 {
    assert_eq!(log.len(), 16, "{log}");
    let running = log.chars().scan(0, |running, mark| {
        *running += if mark == '+' { 1 } else { -1 };
        Some(*running)
    });
    running.max().unwrap()
}

#[test]
fn every_kind_of_pool_borrows_a_token_for_each_further_task() {
    let mut project = python_project();
    let server = Fifo::serve(&mut project, "-j4", "x");
    for kind in [
        "--backend=loky",
        "--backend=multiprocessing",
        "--backend=threading",
        "--nested",
    ] {
        workers(&project, "", &[kind, "--together=2"]).run().ok();
        assert_eq!(most_at_once(&project.take("log")), 2, "{kind}");
        assert_eq!(server.free(), "x", "{kind}");
    }
}

#[test]
fn a_pool_runs_as_many_tasks_as_the_run_has_jobs() {
    let project = python_project();
    for jobs in [1, 3] {
        let options = format!("-j {jobs} --memory=8G");
        workers(&project, &options, &["--together", &jobs.to_string()])
            .run()
            .ok();
        assert_eq!(most_at_once(&project.take("log")), jobs);
    }
}

#[test]
fn a_make_sets_the_limit_from_outside_or_inside_the_run() {
    let project = python_project();
    let script = format!(
        "'{}' '{}'",
        python().display(),
        fixture("workers.py").display()
    );
    let script = format!("{script} --backend=threading --together=2");
    let run = format!("'{}' run --", binary().display());
    project.write(
        "Makefile",
        format!("outer:\n\t+{run} {script}\ninner:\n\t+{script}\n"),
    );
    for make in ["make".into(), deps().join("peers/bin/make")] {
        project.command(&make).args(["-j2", "outer"]).run().ok();
        assert_eq!(most_at_once(&project.take("log")), 2, "{make:?}");
        // The run has no token to give, so the second task's is this make's.
        project
            .hipkiln("run -j1 --")
            .arg(&make)
            .args(["-j2", "inner"])
            .run()
            .ok();
        assert_eq!(most_at_once(&project.take("log")), 2, "{make:?}");
    }
}

#[test]
fn a_serial_make_inside_the_run_means_one_task_at_a_time() {
    let project = python_project();
    let script = format!(
        "'{}' '{}'",
        python().display(),
        fixture("workers.py").display()
    );
    project.write(
        "Makefile",
        format!("all:\n\t+{script} --backend=threading\n"),
    );
    for make in ["make".into(), deps().join("peers/bin/make")] {
        project
            .hipkiln("run -j4 --")
            .arg(&make)
            .arg("-j1")
            .run()
            .ok();
        assert_eq!(most_at_once(&project.take("log")), 1, "{make:?}");
    }
}

#[test]
fn nested_pools_go_on_when_the_outer_task_holds_everything() {
    let project = python_project();
    for pools in [
        ["--backend=threading", "--nested=threading"],
        ["--backend=loky", "--nested=loky"],
    ] {
        workers(&project, "-j1 --memory=10M", &pools).run().ok();
        assert_eq!(most_at_once(&project.take("log")), 1, "{pools:?}");
    }
}

#[test]
fn a_pool_inside_a_worker_draws_on_the_same_memory_budget() {
    let project = python_project();
    // The outer task's first share is the whole budget, so the inner tasks have only that to use.
    let script = "import joblib, subprocess, sys\n\
        joblib.Parallel(2, 'loky')([joblib.delayed(subprocess.check_call)(sys.argv[1:])])";
    let mut command = run_python(&project, "-j3 --memory=1G");
    command
        .args(["-c", script])
        .arg(python())
        .arg(fixture("workers.py"))
        .run()
        .ok();
    assert_eq!(most_at_once(&project.take("log")), 1);
}

#[test]
fn a_python_whose_pipes_were_closed_finds_the_jobserver() {
    let project = python_project();
    let script = "import subprocess, sys; subprocess.check_call([sys.executable, *sys.argv[1:]])";
    let mut command = run_python(&project, "-j2 --jobserver=pipe");
    command.args(["-c", script]).arg(fixture("workers.py"));
    let text = command
        .args(["--backend=threading", "--together=2"])
        .run()
        .ok()
        .text();
    assert!(!text.contains("warning"), "{text}");
    assert_eq!(most_at_once(&project.take("log")), 2);
}

#[test]
fn no_token_is_lost_to_a_failure_or_a_signal() {
    let mut project = python_project();
    let server = Fifo::serve(&mut project, "-j4", "x");
    for (backend, fault, message) in [
        ("loky", "raise", "the task failed"),
        ("loky", "kill-worker", "TerminatedWorkerError"),
        ("multiprocessing", "raise", "the task failed"),
        ("threading", "SIGINT", "KeyboardInterrupt"),
        ("threading", "SIGTERM", ""),
        ("threading", "SIGHUP", ""),
        ("threading", "SIGKILL", ""),
    ] {
        let args = ["--backend", backend, "--fault", fault, "--together=2"];
        let text = workers(&project, "", &args).run().not_ok().text();
        assert!(
            text.contains(message) && project.take("log").starts_with("++"),
            "{fault}: {text}"
        );
        assert_eq!(server.free(), "x", "{backend} {fault}");
    }
}

#[test]
fn tasks_run_together_only_as_far_as_their_measured_memory_fits() {
    let project = python_project();
    let options = "-j3 --memory=250M";
    workers(&project, options, &["--mebibytes=120"]).run().ok();
    assert_eq!(most_at_once(&project.take("log")), 1);
    workers(&project, options, &["--alone=1", "--together=3"])
        .run()
        .ok();
    assert_eq!(most_at_once(&project.take("log")), 3);
}

#[test]
fn tasks_wait_for_memory_that_another_process_holds() {
    let project = python_project();
    let mut command = run_python(&project, "-j2 --memory=200M");
    command
        .arg(fixture("hold_budget.py"))
        .arg(python())
        .arg(fixture("workers.py"))
        .run()
        .ok();
    assert!(project.read("log-while-held").is_empty());
    assert_eq!(project.text("log").len(), 16);
}
