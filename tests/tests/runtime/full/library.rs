//! A library that is too large to embed.

use std::fs;

use hipkiln_tests::mock::Runtime;
use hipkiln_tests::{Project, Run, repo, user_crates};

/// The example `saxpy` as a user's crate, whose build script makes this call too.
fn example_with(name: &str, call: &str) -> Project {
    let project = Project::user_crate(name, &[("src/main.rs", "")]);
    let example = repo().join("examples/saxpy");
    project
        .sh(&format!(
            "cp -r '{}'/{{build.rs,hip,src}} .",
            example.display()
        ))
        .ok();
    let script = project
        .text("build.rs")
        .replace(".compile", &format!("{call}.compile"));
    project.write("build.rs", script);
    project
}

/// Builds it, and puts the program into `../NAME` and its library into `../NAME.moved`.
fn install(project: &Project, name: &str) {
    let log = project.sh("cargo build").says(0, &["over the 100"]).err;
    let (_, rest) = log.split_once("loads it from ").unwrap();
    let (folder, _) = rest.split_once(": ").unwrap();
    let copy = format!("cp \"$CARGO_TARGET_DIR/debug/large\" ../{name}");
    project
        .sh(&format!("{copy} && mv '{folder}' ../{name}.moved"))
        .ok();
}

#[test]
fn a_library_in_a_folder_serves_only_its_own_build_wherever_it_is_moved() {
    let project = example_with("large", ".embed_limit(100)");
    install(&project, "old");
    let source = project.text("hip/saxpy.hip");
    project.write("hip/saxpy.hip", source.replace("+ y[i]", "- y[i]"));
    install(&project, "new");

    let run = |name: &str| project.sh(&format!("HIPKILN_BACKEND=host ../{name}"));
    run("new").says(1, &["kernels.kernels beside the executable"]);
    project.sh("mv ../new.moved ../kernels.kernels").ok();
    run("new").ok().shows(&["[1999995.0, 1999997.0]"]);
    run("old").says(1, &["install this build's"]);

    let only_file = |folder: &str| {
        let mut entries = fs::read_dir(project.path(folder)).unwrap();
        entries.next().unwrap().unwrap().path()
    };
    let installed = only_file("../kernels.kernels");
    let mut other = project.read(only_file("../old.moved"));
    other.resize(project.read(&installed).len(), 0);
    project.write(installed, other);
    run("new").says(1, &["is not what the build wrote"]);
}

#[test]
fn a_device_whose_runtime_could_not_load_the_code_is_not_chosen() {
    let project = example_with("unoptimised", r#".flag("-O0")"#);
    project.sh("HIPKILN_TARGETS=gfx90a cargo build").ok();
    let program = user_crates().join("debug/unoptimised");
    let ran = Runtime::Hip52.command(program, "gfx90a").run();
    let said = ran
        .says(1, &["not optimised", "HIPKILN_BACKEND=host"])
        .text();
    assert!(
        !said.contains("module `saxpy`"),
        "the device was chosen: {said}"
    );
}
