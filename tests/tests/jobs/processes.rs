//! No child outlives a build, and many children fit the limit on open files.

use std::os::unix::process::{CommandExt, ExitStatusExt};

use hipkiln_tests::{Project, wait_until};

/// A process that nobody has reaped yet has ended all the same.
fn is_running(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// Sends a signal to a build, or with `-` to its group, and waits for the processes in the log.
fn ends_with_the_build(project: &Project, children: usize, signal: i32, whom: &str) {
    let mut build = project.command("hipkiln");
    let mut build = build
        .args(["build", "-qj2", "-tgfx90a"])
        .process_group(0)
        .spawn()
        .unwrap();
    wait_until(|| project.started() == children);
    project
        .sh(&format!("kill -{signal} -- {whom}{}", build.id()))
        .ok();
    assert_eq!(build.wait().unwrap().signal(), Some(signal));
    for line in project.text("../log").lines() {
        wait_until(|| !is_running(line.split(' ').nth(1).unwrap()));
    }
}

const ENDS: [(i32, &str); 4] = [
    (libc::SIGKILL, ""),
    (libc::SIGKILL, "-"),
    (libc::SIGQUIT, ""),
    (libc::SIGQUIT, "-"),
];

#[test]
fn compilers_end_with_the_build() {
    for (signal, whom) in ENDS {
        let project = Project::stand_in("N = [1, 2, 3], SLEEP = [100000]");
        ends_with_the_build(&project, 2, signal, whom);
    }
}

#[test]
fn a_generators_whole_group_ends_with_the_build() {
    let generator = "(trap '' TERM; exec sh -c 'echo + $$ >>../log; exec sleep 100') &
                     echo + $$ >>../log; wait";
    let manifest = "[[module]]\nname = 'm'\ngenerate = ['sh', 'generate', '{out}']\n";
    for (signal, whom) in ENDS {
        let project = Project::with(&[("generate", generator), ("kiln.toml", manifest)]);
        ends_with_the_build(&project, 2, signal, whom);
    }
}

#[test]
fn many_jobs_fit_the_limit_on_open_files() {
    let numbers: Vec<u32> = (0..100).collect();
    let variants = format!("N = {numbers:?}, GATE = ['open']");
    // The soft limit is raised, so all of them run at once.
    let project = Project::stand_in(&variants);
    let build = "exec hipkiln build -t gfx90a -j100 --memory 1T";
    let mut running = project.command("sh");
    let mut running = running
        .args(["-c", &format!("ulimit -Sn 90; {build} -q")])
        .spawn()
        .unwrap();
    wait_until(|| project.started() == 100 || running.try_wait().unwrap().is_some());
    project.write("open", "");
    assert!(running.wait().unwrap().success());

    // The hard limit cannot be, so fewer do.
    let project = Project::stand_in(&format!("N = {numbers:?}, SLEEP = [200]"));
    project.sh(&format!("ulimit -n 130; {build}")).ok();
    assert!(
        (2..=11).contains(&project.most_jobs()),
        "{:?}",
        project.most_jobs()
    );
}
