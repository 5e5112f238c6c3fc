//! The jobserver and the variables that `hipkiln run` gives its command.

use std::collections::HashMap;
use std::process::Command;

use hipkiln_tests::{Project, Run, binary, deps};

/// Waits until three have begun, so that a loaded machine cannot hide a token.
const JOB: &str = "echo + >>../log
for _ in $(seq 200); do [ $(grep -c + ../log) -ge 3 ] && break; sleep 0.05; done
sleep 0.1; echo - >>../log";

fn six_jobs() -> Project {
    let edges: String = (1..=6)
        .map(|number| format!("build {number}: job\n"))
        .collect();
    Project::with(&[
        ("job", JOB),
        (
            "Makefile",
            "all: 1 2 3 4 5 6\n1 2 3 4 5 6: ; @sh job; echo $(WORD)\n",
        ),
        (
            "build.ninja",
            &format!("rule job\n  command = sh job\n{edges}"),
        ),
        ("outer", "all: ; +hipkiln run -j 6 -- $(MAKE) -f Makefile\n"),
    ])
}

fn most_at_once(project: &Project) -> i64 {
    assert_eq!(project.text("../log").lines().count(), 12);
    project.most_jobs()
}

fn variables(command: &mut Command) -> HashMap<String, String> {
    let said = command.run().ok().out;
    let pairs = said.lines().filter_map(|line| line.split_once('='));
    pairs
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

#[test]
fn the_command_hears_of_the_runs_settings() {
    let project = Project::default();
    let mut run = project.hipkiln("run -t gfx90a,host,gfx1100 --memory 3G -- env");
    run.env("HIPKILN_REPORT", "new/r.json")
        .env("CMAKE_CXX_COMPILER_LAUNCHER", "ccache");
    let got = variables(run.env("GPU_TARGETS", "gfx803"));
    for name in [
        "GPU_TARGETS",
        "AMDGPU_TARGETS",
        "GPU_ARCHS",
        "PYTORCH_ROCM_ARCH",
    ] {
        assert_eq!(got[name], "gfx90a;gfx1100");
    }
    assert_eq!(got["HCC_AMDGPU_TARGET"], "gfx90a,gfx1100");
    assert!(got["HIPKILN_TARGETS"].split(';').any(|name| name == "host"));
    assert_eq!(got["HIPKILN_MEMORY"], (3u64 << 30).to_string());
    assert_eq!(
        got["HIPKILN_EXE"],
        binary().canonicalize().unwrap().to_str().unwrap()
    );
    assert_eq!(
        got["CMAKE_HIP_COMPILER_LAUNCHER"],
        format!("{};cc", got["HIPKILN_EXE"])
    );
    assert_eq!(
        got["CMAKE_CXX_COMPILER_LAUNCHER"],
        format!("{};cc;ccache", got["HIPKILN_EXE"])
    );
    assert!(!got.contains_key("HIPKILN_REPORT"));
    assert_eq!(
        project.json("new/r.json")["memory_budget_bytes"],
        3u64 << 30
    );
    assert!(
        !std::fs::exists(&got["HIPKILN_BUDGET"]).unwrap(),
        "the folder is left behind"
    );
}

#[test]
fn a_nested_run_has_the_outer_ones_budget() {
    let project = Project::default();
    let nested = "test -f $HIPKILN_BUDGET && echo OUTER=$HIPKILN_BUDGET && hipkiln run -- env";
    let got = variables(project.hipkiln("run --memory 1G -- sh -c").arg(nested));
    assert_eq!(
        (&got["HIPKILN_BUDGET"], &*got["HIPKILN_MEMORY"]),
        (&got["OUTER"], "1073741824")
    );
}

#[test]
fn measure_only_reports_without_changing_anything() {
    let project = Project::default();
    let show = "env; ls /proc/self/fd | tr '\\n' ' ' | sed 's/^/DESCRIPTORS=/'";
    let alone = variables(project.command("sh").args(["-c", show]));
    let line = "run --measure-only -j 3 -t gfx90a --report r.json -- sh -c";
    assert_eq!(variables(project.hipkiln(line).arg(show)), alone);
    let report = project.json("r.json");
    assert!(
        report["tokens"] == 3 && report["cpu_seconds"].as_f64() > Some(0.0),
        "{report}"
    );

    project
        .hipkiln("run --measure-only --tensile -- true")
        .run()
        .says(2, &["cannot be used with"]);
}

#[test]
fn bad_arguments_are_found_before_the_build_begins() {
    let project = Project::with(&[("file", "")]);
    project
        .hipkiln("run -t gfx90z -- touch ran")
        .run()
        .says(2, &["gfx90z"]);
    project
        .hipkiln("run --report file/r.json -- touch ran")
        .run()
        .says(1, &["cannot write file/r.json"]);
    project
        .hipkiln("run -- touch ran")
        .env("HIPKILN_MEMORY", "lots")
        .run()
        .says(2, &["HIPKILN_MEMORY"]);
    assert!(!project.path("ran").exists());
}

mod full {
    use super::*;

    #[test]
    fn each_build_tool_runs_as_many_jobs_as_there_are_tokens() {
        let [make, ninja] = ["make", "ninja"].map(|name| deps().join("peers/bin").join(name));
        let system = "make".into();
        for (form, tool) in [
            ("", &system),
            ("", &make),
            ("", &ninja),
            (" --jobserver pipe", &system),
            (" --jobserver fifo", &make),
            (" --jobserver fifo", &ninja),
        ] {
            let project = six_jobs();
            project
                .hipkiln(&format!("run -j 3{form} --"))
                .arg(tool)
                .run()
                .ok();
            assert_eq!(most_at_once(&project), 3, "{form} {tool:?}");
        }
    }

    #[test]
    fn an_outer_makes_options_reach_through_a_run() {
        for make in ["make".into(), deps().join("peers/bin/make")] {
            let project = six_jobs();
            let said = project
                .command(&make)
                .args(["-n", "-j3", "-f", "outer"])
                .run()
                .ok()
                .out;
            assert!(
                said.contains("sh job") && !project.path("../log").exists(),
                "{said}"
            );

            let ran = project
                .command(&make)
                .args(["-sj3", "-fouter", "WORD=a b"])
                .run()
                .ok();
            assert_eq!(
                (most_at_once(&project), &*ran.out),
                (3, &*"a b\n".repeat(6))
            );
            assert!(
                ran.err.contains("the outer jobserver sets the limit"),
                "{}",
                ran.err
            );
        }
    }
}
