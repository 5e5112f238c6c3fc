//! A build that works alone works under `hipkiln run`, and keeps to its limit.

use hipkiln_tests::{CLANG, DEVICE_VARIABLE, Project, Ran, deps, wait_until};
use serde_json::Value;

/// Debian 12's, which has no fifo.
const OLD_MAKE: &str = "/usr/bin/make";

fn peer(name: &str) -> String {
    deps().join("peers/bin").join(name).display().to_string()
}

#[test]
fn cargo_gives_a_build_scripts_old_make_a_jobserver_that_it_takes() {
    let script = r#"fn main() {
    let flags = std::env::var("CARGO_MAKEFLAGS").unwrap();
    assert!(std::process::Command::new("make").env("MAKEFLAGS", flags).status().unwrap().success());
}"#;
    // Each job waits for the other, so the build ends only if make has got a second token.
    let makefile = "all: a b\na b: ; touch $@.on; timeout 60 sh -c 'until [ -e a.on -a -e b.on ]; do sleep 0.05; done'\n";
    let project = Project::with(&[
        (
            "Cargo.toml",
            "[package]\nname = 'a'\nedition = '2021'\n[workspace]\n",
        ),
        ("src/lib.rs", ""),
        ("build.rs", script),
        ("Makefile", makefile),
    ]);
    assert!(
        project
            .sh("make --version")
            .ok()
            .out
            .starts_with("GNU Make 4.3")
    );
    project
        .sh("hipkiln run -j2 -- cargo build --offline -j2")
        .ok();
}

/// A project whose front end logs its runs, and waits until `together` of them have begun.
fn logged(together: usize) -> Project {
    let mut project = Project::with(&[("k.hip", "")]);
    let wait = format!(
        "log=$UNSEEN_DIR/../log; echo + >>$log; for _ in {{1..400}}; do [ $(grep -c + $log) -ge {together} ] && break; sleep 0.05; done; sleep 0.2"
    );
    project.around_clang(&wait, "echo - >>$log");
    project
}

const TWO_TARGETS: &str = "hipkiln cc ../shim -nogpuinc -nogpulib --cuda-device-only \
                           --offload-arch=gfx908 --offload-arch=gfx90a -c k.hip";

#[test]
fn hip_compiles_keep_to_the_limit_below_a_j_of_their_own() {
    let edges: String = (1..=3)
        .map(|number| format!("build {number}: hip\n"))
        .collect();
    let ninja = format!("rule hip\n  command = {TWO_TARGETS} -DN=$out -o $out\n{edges}");
    let makefile = format!("all: 1 2 3\n1 2 3: ; +{TWO_TARGETS} -DN=$@ -o $@\n");
    for (limit, build) in [
        (1, format!("{OLD_MAKE} -j20")),
        (2, format!("{} -j20", peer("make"))),
        (2, format!("{} -j4", peer("ninja"))),
        // The outer make holds every token while the inner ones run.
        (2, format!("{OLD_MAKE} -f outer")),
    ] {
        let project = logged(limit);
        project.write("Makefile", &makefile);
        project.write("build.ninja", &ninja);
        project.write(
            "outer",
            "all: a b\na: ; +$(MAKE) -j20 1 2\nb: ; +$(MAKE) -j20 3\n",
        );
        project
            .sh(&format!("timeout 120 hipkiln run -j{limit} -- {build}"))
            .ok();
        assert_eq!(
            (project.most_jobs(), project.started()),
            (limit as i64, 6),
            "{build}"
        );
    }
}

#[test]
fn a_line_that_is_passed_through_takes_one_slot_even_if_it_calls_the_launcher() {
    let project = Project::with(&[("k.hip", "")]);
    let line = "-nogpuinc -nogpulib --offload-arch=gfx90a -fsyntax-only k.hip";
    let wrapper = format!(
        "#!/bin/sh\necho + >>../log; sleep 0.3; hipkiln cc {CLANG} \"$@\"; status=$?\necho - >>../log; exit $status\n"
    );
    project.program("wrapper", &wrapper);
    project.write(
        "Makefile",
        format!("all: 1 2 3\n1 2 3: ; hipkiln cc ./wrapper {line}\n"),
    );
    project.sh("timeout 120 hipkiln run -j1 -- make -j20").ok();
    assert_eq!((project.most_jobs(), project.started()), (1, 3));
    project
        .sh(&format!(
            "hipkiln run -- hipkiln cc ./wrapper {line} -fnonsense"
        ))
        .says(1, &["-fnonsense"]);
}

#[test]
fn a_killed_launcher_leaves_neither_its_slot_taken_nor_its_compiler_running() {
    let project = Project::with(&[("k.hip", "")]);
    let stuck = "#!/bin/sh\ntrap 'touch ended; exit' TERM; touch begun\nfor _ in $(seq 2400); do sleep 0.05; done\n";
    project.program("stuck", stuck);
    let build = "hipkiln cc ./stuck -E k.hip & until [ -e begun ]; do sleep 0.05; done; \
                 kill -KILL $!; hipkiln cc true -E k.hip";
    project
        .sh(&format!("timeout 60 hipkiln run -j1 -- sh -c '{build}'"))
        .ok();
    wait_until(|| project.path("ended").exists());
}

#[test]
fn parallel_jobs_does_not_pass_the_limit_of_a_make_that_hides_its_jobserver() {
    let project = logged(1);
    project.write("Makefile", format!("k.o: ; {TWO_TARGETS} $(FLAGS) -o $@\n"));
    project
        .sh(&format!("{OLD_MAKE} -j2 FLAGS=-parallel-jobs=16"))
        .says(0, &["out of reach", "`+`", "hipkiln run"]);
    assert_eq!((project.most_jobs(), project.started()), (1, 2));
    assert_eq!(project.sh(&format!("{OLD_MAKE} -Bj2")).ok().err, "");
}

/// A CMake project of one plain and one HIP source, and caches that are its own.
fn with_caches(setting: &str) -> Project {
    let lists = format!(
        "cmake_minimum_required(VERSION 3.20)
project(p CXX)
{setting}
add_library(p OBJECT plain.cpp kernel.cpp)
set_source_files_properties(kernel.cpp PROPERTIES COMPILE_FLAGS \"-x hip -nogpuinc --offload-arch=gfx90a\")\n"
    );
    let mut project = Project::with(&[
        ("CMakeLists.txt", &lists),
        ("plain.cpp", "int f;\n"),
        ("kernel.cpp", DEVICE_VARIABLE),
    ])
    .with_build_tools();
    project.set_path("CXX", CLANG);
    project
}

/// Configures, and builds twice. `last` is then run, and its output is the result's.
fn build_twice(project: &Project, variables: &str, last: &str) -> Ran {
    let ran = project.sh(&format!(
        "set -a; {variables}
         set +a
         {{ hipkiln run -- cmake -B build && hipkiln run -- make -C build && make -C build clean &&
           hipkiln run -- make -C build; }} >&2; status=$?; {last}; exit $status"
    ));
    let ran = ran.ok();
    let is_hit = |job: &Value| job["target"] == "gfx90a" && job["cached"] == true;
    assert!(ran.jobs().iter().any(is_hit), "{}", ran.err);
    ran
}

#[test]
fn a_projects_ccache_keeps_the_plain_sources() {
    let rule = "set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE ccache)";
    for (setting, variables, hits) in [
        ("", "CMAKE_CXX_COMPILER_LAUNCHER=ccache", 1),
        (rule, "", 1),
        (rule, "CCACHE_DISABLE=1", 0),
    ] {
        let counts = build_twice(&with_caches(setting), variables, "ccache --print-stats").out;
        assert!(
            counts.contains(&format!("\ndirect_cache_hit\t{hits}\n")),
            "{variables}: {counts}"
        );
    }
}

#[test]
fn a_projects_sccache_keeps_the_plain_sources() {
    let project = with_caches("set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE sccache)");
    let last = "sccache --show-stats --stats-format json; sccache --stop-server >&2";
    let counts: Value = serde_json::from_str(&build_twice(&project, "", last).out).unwrap();
    assert_eq!(
        counts["stats"]["cache_hits"]["counts"],
        serde_json::json!({"C/C++": 1}),
        "{counts}"
    );
}
