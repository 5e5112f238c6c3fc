//! `hipkiln watch` beside a real cargo build.

use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use hipkiln_tests::{Project, Run, SYSTEM_PYTHON};

use crate::measure::{KERNEL, having};

/// A package whose generator waits until the test opens its gate.
fn package() -> Project {
    let script = format!(
        "use std::os::unix::process::CommandExt;
        fn main() {{ panic!(\"{{}}\", std::process::Command::new({:?}).exec()) }}",
        env!("CARGO_BIN_EXE_build-script")
    );
    let project = Project::with(&[
        (
            "Cargo.toml",
            "[package]\nname = 'my-app'\nedition = '2021'\n[lib]\npath = 'lib.rs'\n[workspace]",
        ),
        ("lib.rs", ""),
        ("build.rs", &script),
        (
            "kiln.toml",
            "targets = ['gfx90a']\n[[module]]\nname = 'slow'\ngenerate = ['sh', 'gen', '{out}']\ninputs = ['gen']",
        ),
        (
            "gen",
            &format!(
                "echo $PPID | timeout 120 tee $GATE >/dev/null; timeout 60 cat $GATE; cat >$1/k.hip <<'END'\n{KERNEL}END"
            ),
        ),
    ]);
    fs::create_dir(project.path("target")).unwrap();
    project.command("mkfifo").arg("target/gate").run().ok();
    project
}

/// A process that is ended with its test.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn cargo(project: &Project, options: &str) -> Command {
    let mut run = project.hipkiln(&format!("run {options} --report target/r.json --"));
    run.args([env!("CARGO"), "build", "--offline"])
        .env("GATE", project.path("target/gate"));
    run.stderr(Stdio::null());
    run
}

/// Waits for the generator, and gives the build script's process id.
fn reach_gate(project: &Project) -> String {
    project
        .command("timeout")
        .args(["120", "cat", "target/gate"])
        .run()
        .ok()
        .out
}

/// Returns once it is watching.
fn watch(project: &Project) -> (Running, Lines<BufReader<ChildStdout>>) {
    // An alarm outlives `exec`, so a watcher that shows nothing fails the test and does not hang it.
    let start = "import os, signal; signal.alarm(120)
os.execlp('hipkiln', 'hipkiln', 'watch', '--once')";
    let mut watch = project.command(SYSTEM_PYTHON);
    watch.args(["-c", start]);
    let mut watch = watch
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let told = BufReader::new(watch.stderr.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    assert!(told.contains("watching"), "{told}");
    let lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    (Running(watch), lines)
}

#[test]
fn kernels_are_shown_while_cargo_builds_them() {
    let project = package();
    let early = watch(&project);
    let mut build = Running(cargo(&project, "--memory 4G").spawn().unwrap());
    reach_gate(&project);
    let mut watchers = [early, watch(&project)];
    for (_, lines) in &mut watchers {
        let line = lines.next().unwrap().unwrap();
        assert!(
            line.starts_with("my-app/kernels: [0/1] generate slow gfx90a (started)"),
            "{line}"
        );
    }

    let wakings = || {
        std::thread::sleep(Duration::from_millis(500));
        let status = fs::read_to_string(format!("/proc/{}/status", watchers[0].0.0.id())).unwrap();
        status
            .lines()
            .find(|line| line.starts_with("voluntary_ctxt"))
            .unwrap()
            .to_owned()
    };
    let counts = [wakings(), wakings(), wakings()];
    assert_eq!(counts[1], counts[2], "it wakes while nothing happens");

    fs::write(project.path("target/gate"), "").unwrap();
    for (mut watcher, lines) in watchers {
        let lines: Vec<String> = lines.map(Result::unwrap).collect();
        assert!(
            lines
                .iter()
                .any(|line| line.contains("compile slow gfx90a")),
            "{lines:#?}"
        );
        assert!(lines.last().unwrap().contains("CPU-hours"), "{lines:#?}");
        assert!(watcher.0.wait().unwrap().success());
    }
    assert!(build.0.wait().unwrap().success());
    assert_eq!(
        having(&project.json("target/r.json")["jobs"], "kind", "generate").len(),
        1
    );

    // Another run has another journal and budget, and neither is a reason to run the script.
    cargo(&project, "--memory 5G").run().ok();
    assert!(having(&project.json("target/r.json")["jobs"], "kind", "generate").is_empty());
}

#[test]
fn a_killed_build_is_noticed() {
    let project = package();
    let (_watcher, mut lines) = watch(&project);
    let mut build = Running(cargo(&project, "-j 2").spawn().unwrap());
    let script = reach_gate(&project);
    lines.next().unwrap().unwrap();
    project
        .command("sh")
        .args(["-c", &format!("kill -KILL {script}")])
        .run()
        .ok();
    assert_eq!(
        lines.next().unwrap().unwrap(),
        "my-app/kernels: stopped before its end"
    );
    assert!(lines.next().is_none());
    assert!(!build.0.wait().unwrap().success());
}

#[test]
fn outside_a_package_it_asks_where_to_look() {
    Project::default()
        .hipkiln("watch")
        .run()
        .says(2, &["name its target folder"]);
}
