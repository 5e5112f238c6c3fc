//! Outputs, messages and reports.

use hipkiln_tests::{Project, bare, kernel};

const BUNDLER: &str = "clang-offload-bundler-19 --type=o --input=kernels/a.hipfb";

fn two_sources() -> Project {
    Project::without_hip(&[
        ("a.hip", &bare("#define NAME a")),
        ("src/b.hip", &bare("#define NAME b")),
    ])
}

#[test]
fn each_source_is_one_plain_compile_for_each_target() {
    let project = Project::with(&[("a.hip", &kernel("", "a")), ("src/b.hip", &kernel("", "b"))]);
    let cold = project.build("a.hip src/b.hip -t 'gfx1100;gfx90a:xnack-'");
    assert_eq!(
        cold.ran("compile"),
        [
            "a gfx1100",
            "a gfx90a:xnack-",
            "b gfx1100",
            "b gfx90a:xnack-"
        ]
    );
    assert!(project.read("kernels/a/gfx90a-xnack-.co") == project.plain("gfx90a:xnack-", "a.hip"));
    assert!(project.read("kernels/b/gfx1100.co") == project.plain("gfx1100", "src/b.hip"));

    let listed = project.sh(&format!("{BUNDLER} --list | sort")).ok().out;
    assert!(
        listed.starts_with(
            "hipv4-amdgcn-amd-amdhsa--gfx1100\nhipv4-amdgcn-amd-amdhsa--gfx90a:xnack-\n"
        )
    );
    project.sh(&format!("{BUNDLER} --unbundle --targets=hipv4-amdgcn-amd-amdhsa--gfx1100 --output=x && cmp x kernels/a/gfx1100.co")).ok();

    let jobs: f64 = cold
        .jobs()
        .iter()
        .map(|job| job["cpu_seconds"].as_f64().unwrap())
        .sum();
    assert!(jobs > 0.0 && cold.report["cpu_seconds"].as_f64().unwrap() > jobs);
    assert!(
        cold.jobs()
            .iter()
            .all(|job| job["peak_rss_bytes"].as_u64().unwrap() > 20 << 20)
    );
    assert_eq!(cold.report["version"], 1);
    cold.says(
        0,
        &[
            "[4/4] compile ",
            "4 jobs, 0 cached; wall ",
            "CPU-hours), peak memory ",
        ],
    );
}

#[test]
fn another_list_of_targets_replaces_the_last() {
    let project = two_sources();
    project.build("a.hip src/b.hip -t gfx1100,gfx90a:xnack- -- $QUICK");
    let changed = project.build("a.hip src/b.hip -t gfx1100,gfx942 -- $QUICK");
    assert_eq!(changed.ran("compile"), ["a gfx942", "b gfx942"]);
    assert_eq!(
        project.sh("ls -A kernels kernels/a").out,
        "kernels:\n.hipkiln-outputs\na\na.hipfb\nb\nb.hipfb\n\nkernels/a:\ngfx1100.co\ngfx942.co\n"
    );
    assert!(
        !project
            .sh(&format!("{BUNDLER} --list"))
            .out
            .contains("gfx90a")
    );
}

#[test]
fn a_message_shows_once_with_its_targets() {
    let project = Project::with(&[("k.hip", "#warning mind this\n")]);
    let arguments = "k.hip -t gfx90a,gfx942,gfx1100 -j1 -- -nogpuinc";
    for cached in [false, true, true] {
        let ran = project
            .build(arguments)
            .says(0, &["k has messages for gfx90a, gfx942, gfx1100:"]);
        assert_eq!(
            (
                ran.err.matches("warning: mind this").count(),
                ran.all_cached()
            ),
            (1, cached)
        );
    }
}

#[test]
fn an_error_leaves_no_old_kernel_of_its_targets() {
    let project = Project::with(&[("k.hip", "")]);
    let arguments = "k.hip -t gfx90a,gfx942,gfx1100 -j1 -- -nogpuinc";
    project.build(arguments);
    project.write("k.hip", "#ifdef __GFX9__\n#error not here\n#endif\n");
    let ran = project
        .sh(&format!("hipkiln build {arguments}"))
        .says(1, &["k failed for gfx90a, gfx942:", "2 failed"]);
    assert_eq!(ran.err.matches("error: not here").count(), 1);
    assert_eq!(
        project.sh("find kernels/* -type f").out,
        "kernels/k/gfx1100.co\n"
    );
}

#[test]
fn a_terminal_gets_a_bar_with_an_eta() {
    let project = Project::stand_in("N = [1, 2, 3, 4], SLEEP = [150]");
    let shown = project
        .sh("TERM=xterm script -qec 'stty cols 100; hipkiln build -j1 -t gfx90a' /dev/null")
        .ok()
        .out;
    assert!(
        shown.contains("=>") && shown.contains("/4 ETA 0.") && shown.contains("4 jobs, 0 cached"),
        "{shown}"
    );
    assert!(!shown.contains("[1/4]"));
}

#[test]
fn odd_paths_work_on_a_long_line() {
    let mut project = Project::without_hip(&[
        ("mes noyaux/größe $1.hip", &bare("#include \"naïve #h.h\"")),
        ("mes noyaux/b.hip", &bare("")),
        ("mes noyaux/c.hip", &bare("")),
        ("en-têtes 1/naïve #h.h", "#define NAME first\n"),
        (
            "many",
            &(0..9000)
                .map(|n| format!("-I/nowhere/{:020} ", n % 7))
                .collect::<String>(),
        ),
    ]);
    project.set_path("HIPKILN_CACHE", "my cäche");
    let arguments = "mes*/*.hip -t gfx90a -o 'sortie é' -- $QUICK '-Ien-têtes 1' @many";
    assert_eq!(project.build(arguments).precompiled(), 3);
    assert!(project.build(arguments).all_cached());
    project.edit_slyly("en-têtes 1/naïve #h.h", "first", "again");
    project.build(arguments);
    assert_eq!(project.kernels_in("sortie é/größe $1/gfx90a.co"), ["again"]);
}

#[test]
fn bad_arguments_name_the_cause() {
    let project = Project::with(&[("k.hip", ""), ("other/k.hip", "")]);
    for (line, code, message) in [
        ("hipkiln build -t gfx90a", 2, "nothing to build"),
        (
            "hipkiln build gone.hip -t gfx90a",
            2,
            "cannot read the source gone.hip",
        ),
        (
            "hipkiln build k.hip other/k.hip -t gfx90a",
            2,
            "two modules are named `k`",
        ),
        ("hipkiln build k.hip -t gfx90a -j0", 2, "--jobs"),
        (
            "hipkiln build k.hip -t gfx90a -- --offload-arch=gfx942",
            2,
            "name it in the target list",
        ),
        (
            "HIPKILN_MEMORY=lots hipkiln build k.hip -t gfx90a",
            2,
            "HIPKILN_MEMORY: `lots` is not a size",
        ),
        (
            "truncate -s 9G big; hipkiln build -f big",
            2,
            "over the limit of 128 MiB",
        ),
        (
            "hipkiln build k.hip -t gfx90a -- @big",
            2,
            "over the limit of 128 MiB",
        ),
        (
            "hipkiln build k.hip -t gfx90a -- -I",
            2,
            "`-I`: its value is missing",
        ),
        (
            "hipkiln build k.hip -t gfx90a -- --assemble",
            2,
            "hipkiln chooses the outputs",
        ),
        (
            "HIPCC_COMPILE_FLAGS_APPEND=-fgpu-rdc hipkiln build k.hip -t gfx90a",
            2,
            "APPEND: drop",
        ),
        (
            "hipkiln build k.hip -t gfx90a -o k.hip",
            1,
            "cannot create the output folder",
        ),
        (
            "hipkiln build k.hip -t gfx90a -- -fnonsense",
            1,
            "unknown argument: '-fnonsense'",
        ),
        (
            "hipkiln build k.hip -t gfx90a -- -nostdinc++",
            1,
            "libstdc++",
        ),
        (
            "HIPKILN_CLANG=true hipkiln build k.hip -t gfx90a",
            1,
            "cannot compile for AMD GPUs",
        ),
        (
            "HIP_PATH=other hipkiln build k.hip -t gfx90a",
            1,
            "HIP_PATH names",
        ),
    ] {
        project.sh(line).says(code, &[message]);
    }
}

#[test]
fn a_flag_that_writes_further_files_is_never_cached() {
    let project = Project::with(&[(
        "k.hip",
        "extern \"C\" __attribute__((global)) void k() {}\n",
    )]);
    for flag in ["-save-temps", "-Xclang -stats-file=stats"] {
        for _ in 0..2 {
            let ran = project
                .build(&format!("k.hip -t gfx90a -- -nogpuinc {flag}"))
                .says(0, &["not cached, because"]);
            assert_eq!(ran.ran("compile"), ["k gfx90a"]);
            assert_eq!(project.kernels_in("kernels/k/gfx90a.co"), ["k"]);
        }
    }
}

mod full {
    use super::*;

    #[test]
    fn a_hit_starts_no_process() {
        let project = two_sources();
        project.build("a.hip src/b.hip -t gfx1100,gfx90a:xnack- -- $QUICK");
        // The one program that strace sees is hipkiln.
        let warm = project.sh("rm -r kernels; strace -fo trace -e execve hipkiln build src/b.hip a.hip -t gfx90a:xnack-,gfx1100 -- $QUICK");
        assert!(warm.ok().all_cached());
        assert_eq!(project.text("trace").matches("execve(").count(), 1);
        assert_eq!(project.kernels_in("kernels/b/gfx1100.co"), ["b"]);
    }
}
