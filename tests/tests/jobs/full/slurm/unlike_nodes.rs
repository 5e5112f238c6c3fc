//! Nodes whose files are not those of the machine that makes the keys.

use hipkiln_tests::{Project, Ran};

use super::{BOTH, MANIFEST, allocated, assert_as_if_local, nodes, real_project};

/// Builds on a cluster in which these nodes have run `mount` with these arguments.
fn with_mount(project: &mut Project, pattern: &str, mount: &str, arguments: &str) -> Ran {
    project.env.insert(
        "NODE_SETUP",
        format!("case $node in {pattern}) mount {mount};; esac"),
    );
    allocated(
        project,
        BOTH,
        &format!("hipkiln build --slurm -t gfx90a {arguments}"),
    )
}

/// As [`real_project`] without HIP's headers, for a test in which any node may take any job.
fn quick_project() -> Project {
    let source = "#include \"scale.h\"\n__global__ void k(int *x) { *x = SCALE * STEP; }\n";
    let mut project = Project::without_hip(&[
        ("kiln.toml", MANIFEST),
        ("k.hip", source),
        ("scale.h", "#define SCALE 2\n"),
    ]);
    project
        .env
        .insert("HIPCC_COMPILE_FLAGS_APPEND", project.env["QUICK"].clone());
    project
}

#[test]
fn a_node_with_another_header_is_left_out() {
    let mut project = real_project();
    project.write("../other.h", "#define SCALE 3\n");
    let ran = with_mount(&mut project, "n2", "--bind ../other.h scale.h", "");
    assert_eq!(
        nodes(
            &ran.says(0, &["n2 is left out", "scale.h has changed there"]),
            "compile"
        ),
        ["n1"]
    );
    assert_as_if_local(&project, "-t gfx90a");
}

#[test]
fn a_header_that_only_a_node_has_counts_too() {
    let mut project = quick_project();
    project
        .sh("mkdir first second ../other; mv scale.h second")
        .ok();
    project.write("../other/scale.h", "#define SCALE 3\n");
    with_mount(
        &mut project,
        "n*",
        "--bind ../other first",
        "--no-pch -j1 -- -Ifirst -Isecond",
    )
    .says(
        1,
        &[
            "no node of the allocation is left",
            "first/scale.h has appeared there",
        ],
    );
    assert_eq!(project.sh("find kernels -name '*.co'").out, "");
}

#[test]
fn a_node_with_another_compiler_runs_nothing() {
    let mut project = Project::stand_in("N = [1, 2, 3, 4], SLEEP = [1000]");
    let mount = format!("--bind /bin/false '{}'", project.env["HIPKILN_CLANG"]);
    let ran = with_mount(&mut project, "n1", &mount, "");
    assert_eq!(
        nodes(
            &ran.says(0, &["n1 is left out", "stand-in has changed there"]),
            "compile"
        ),
        ["n2"]
    );
}

#[test]
fn a_node_that_lacks_a_folder_of_headers_is_not_a_compile_error() {
    let mut project = real_project();
    project
        .sh("mkdir -p opt/include; mv scale.h opt/include")
        .ok();
    let ran = with_mount(&mut project, "n2", "-t tmpfs none opt", "-- -Iopt/include");
    let ran = ran.says(0, &["n2 is left out", "opt/include has gone there"]);
    assert_eq!(nodes(&ran, "compile"), ["n1"]);
}

#[test]
fn folders_that_are_not_shared_are_named() {
    for (folder, said) in [("kernels", "the output folder"), ("../cache", "the cache")] {
        let mut project = Project::stand_in("N = [1]");
        project.sh(&format!("mkdir {folder}")).ok();
        with_mount(&mut project, "n*", &format!("-t tmpfs none {folder}"), "").says(
            1,
            &[
                &format!("n2 is left out: it does not see {said}"),
                "the nodes share",
            ],
        );
        assert_eq!(project.started(), 0);
    }
}

#[test]
fn an_edit_during_a_compile_is_not_blamed_on_the_node() {
    let mut project = quick_project();
    project.around_clang(
        "",
        "if mkdir $UNSEEN_DIR/../once 2>/dev/null; then echo '#define SCALE 3' >$UNSEEN_DIR/scale.h; fi",
    );
    let ran = allocated(&project, BOTH, "hipkiln build --slurm -t gfx90a").ok();
    assert!(!ran.err.contains("left out"), "{}", ran.err);
    assert_as_if_local(&project, "-t gfx90a");
}

#[test]
fn a_header_that_was_different_only_during_the_compile_is_noticed() {
    let mut project = quick_project();
    project.write("../other.h", "#define SCALE 3\n");
    project.around_clang(
        "",
        "if grep -q 3 scale.h; then echo '#define SCALE 2' >$UNSEEN_DIR/scale.h; echo + >>$UNSEEN_DIR/../log; fi",
    );
    with_mount(
        &mut project,
        "n*",
        "--bind ../other.h scale.h",
        "k.hip --no-pch -- -DSTEP=1",
    )
    .ok();
    assert_eq!(project.started(), 1);
    assert_as_if_local(&project, "-t gfx90a k.hip -- -DSTEP=1");
}
