//! joblib's pools keep to the tokens and the memory.

use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::process::Command;

use hipkiln_tests::{binary, command, deps};

use super::{Place, ends, fixture, python, succeeds};

fn workers(place: &Place, options: &[&str], args: &[&str]) -> Command {
    let mut command = place.python(options);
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

/// A jobserver for four jobs, of whose three tokens others have all but `free`.
pub struct Jobserver(File, pub String);

impl Jobserver {
    pub fn new(place: &Place, free: &str) -> Jobserver {
        let path = place.path("fifo");
        succeeds(Command::new("mkfifo").arg(&path));
        let mut fifo = OpenOptions::new()
            .read(true)
            .write(true)
            .open(&path)
            .unwrap();
        fifo.write_all(free.as_bytes()).unwrap();
        Jobserver(
            fifo,
            format!(" -j4 --jobserver-auth=fifo:{}", path.display()),
        )
    }

    pub fn free(&mut self) -> String {
        let mut bytes = [0; 64];
        self.0.write_all(b".").unwrap();
        let count = self.0.read(&mut bytes).unwrap() - 1;
        self.0.write_all(&bytes[..count]).unwrap();
        String::from_utf8(bytes[..count].to_vec()).unwrap()
    }
}

#[test]
fn every_kind_of_pool_takes_a_token_for_each_further_task_and_gives_it_back() {
    let place = Place::new();
    let mut server = Jobserver::new(&place, "x");
    for kind in [
        "--backend=loky",
        "--backend=multiprocessing",
        "--backend=threading",
        "--nested",
    ] {
        succeeds(workers(&place, &[], &[kind, "--together=2"]).env("MAKEFLAGS", &server.1));
        assert_eq!(most_at_once(&place.take("log")), 2, "{kind}");
        assert_eq!(server.free(), "x", "{kind}");
    }
}

#[test]
fn one_job_needs_no_token_and_three_use_two() {
    let place = Place::new();
    for jobs in [1, 3] {
        let options = ["-j", &jobs.to_string(), "--memory=8G"];
        succeeds(&mut workers(&place, &options, &["--together", options[1]]));
        assert_eq!(most_at_once(&place.take("log")), jobs);
    }
}

#[test]
fn a_make_sets_the_limit_from_outside_or_inside_the_run() {
    let place = Place::new();
    let script = format!(
        "'{}' '{}'",
        python().display(),
        fixture("workers.py").display()
    );
    let script = format!("{script} --backend=threading --together=2");
    let run = format!("'{}' run --", binary().display());
    place.write(
        "Makefile",
        &format!("outer:\n\t+{run} {script}\ninner:\n\t+{script}\n"),
    );
    for make in ["make".into(), deps().join("peers/bin/make")] {
        succeeds(
            command(&make)
                .current_dir(place.path(""))
                .args(["-j2", "outer"]),
        );
        assert_eq!(most_at_once(&place.take("log")), 2, "{make:?}");
        // The run has no token to give, so the second task's is this make's.
        succeeds(
            place
                .hipkiln(&["run", "-j1", "--"])
                .arg(&make)
                .args(["-j2", "inner"]),
        );
        assert_eq!(most_at_once(&place.take("log")), 2, "{make:?}");
    }
}

#[test]
fn a_serial_make_inside_the_run_means_one_task_at_a_time() {
    let place = Place::new();
    let script = format!(
        "'{}' '{}'",
        python().display(),
        fixture("workers.py").display()
    );
    place.write(
        "Makefile",
        &format!("all:\n\t+{script} --backend=threading\n"),
    );
    for make in ["make".into(), deps().join("peers/bin/make")] {
        succeeds(place.hipkiln(&["run", "-j4", "--"]).arg(&make).arg("-j1"));
        assert_eq!(most_at_once(&place.take("log")), 1, "{make:?}");
    }
}

#[test]
fn nested_pools_go_on_when_the_outer_task_holds_the_only_token_and_all_the_memory() {
    let place = Place::new();
    for pools in [
        ["--backend=threading", "--nested=threading"],
        ["--backend=loky", "--nested=loky"],
    ] {
        succeeds(&mut workers(&place, &["-j1", "--memory=10M"], &pools));
        assert_eq!(most_at_once(&place.take("log")), 1, "{pools:?}");
    }
}

#[test]
fn a_pool_inside_a_worker_draws_on_the_same_memory_budget() {
    let place = Place::new();
    // The outer task's first share is the whole budget, so the inner tasks have only that to use.
    let script = "import joblib, subprocess, sys\n\
        joblib.Parallel(2, 'loky')([joblib.delayed(subprocess.check_call)(sys.argv[1:])])";
    let mut command = place.python(&["-j3", "--memory=1G"]);
    succeeds(
        command
            .args(["-c", script])
            .arg(python())
            .arg(fixture("workers.py")),
    );
    assert_eq!(most_at_once(&place.take("log")), 1);
}

#[test]
fn a_python_whose_pipes_were_closed_finds_the_jobserver() {
    let place = Place::new();
    let script = "import subprocess, sys; subprocess.check_call([sys.executable, *sys.argv[1:]])";
    let mut command = place.python(&["-j2", "--jobserver=pipe"]);
    command.args(["-c", script]).arg(fixture("workers.py"));
    let text = succeeds(command.args(["--backend=threading", "--together=2"]));
    assert!(!text.contains("warning"), "{text}");
    assert_eq!(most_at_once(&place.take("log")), 2);
}

#[test]
fn no_token_is_lost_to_a_failure_or_a_signal() {
    let place = Place::new();
    let mut server = Jobserver::new(&place, "x");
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
        let text = ends(
            workers(&place, &[], &args).env("MAKEFLAGS", &server.1),
            false,
        );
        assert!(
            text.contains(message) && place.take("log").starts_with("++"),
            "{fault}: {text}"
        );
        assert_eq!(server.free(), "x", "{backend} {fault}");
    }
}

#[test]
fn tasks_run_together_only_as_far_as_their_measured_memory_fits() {
    let place = Place::new();
    let options = ["-j3", "--memory=250M"];
    succeeds(&mut workers(&place, &options, &["--mebibytes=120"]));
    assert_eq!(most_at_once(&place.take("log")), 1);
    succeeds(&mut workers(
        &place,
        &options,
        &["--alone=1", "--together=3"],
    ));
    assert_eq!(most_at_once(&place.take("log")), 3);
}

#[test]
fn tasks_wait_for_memory_that_another_process_holds() {
    let place = Place::new();
    let mut command = place.python(&["-j2", "--memory=200M"]);
    succeeds(
        command
            .arg(fixture("hold_budget.py"))
            .arg(python())
            .arg(fixture("workers.py")),
    );
    assert_eq!(place.read("log-while-held"), "");
    assert_eq!(place.read("log").len(), 16);
}
