//! Checking the engine, explaining it, and switching it off.

use hipkiln_tests::{CLANG, Project, bare, kernel};

fn three_sources() -> Project {
    let project = Project::default();
    for name in ["a", "b", "c"] {
        project.write(format!("{name}.hip"), kernel("", name));
    }
    project
}

/// The two files that a failed verification has kept.
fn kept(project: &Project) -> [Vec<String>; 2] {
    let folder = project.sh("ls -d ../hipkiln-verify-*").ok().out;
    ["hipkiln", "plain"].map(|name| project.kernels_in(format!("{}/{name}", folder.trim())))
}

#[test]
fn without_precompiled_headers_none_of_their_results_is_used() {
    let project = three_sources();
    let cc = format!(
        "HIPKILN_LOG=log hipkiln cc {CLANG} -O2 --offload-arch=gfx90a --cuda-device-only -c"
    );
    assert_eq!(project.build("?.hip -t gfx90a").precompiled(), 3);
    let ran = project.build("a.hip -t gfx90a --no-pch");
    assert_eq!((ran.ran("compile").len(), ran.precompiled()), (1, 0));
    let ran = project
        .sh("HIPKILN_PCH=0 hipkiln build ?.hip -t gfx90a")
        .ok();
    assert_eq!(
        (ran.ran("compile"), ran.precompiled()),
        (vec!["b gfx90a".into(), "c gfx90a".into()], 0)
    );
    // A plain result serves either way.
    assert!(project.build("?.hip -t gfx90a").all_cached());

    project
        .sh(&format!(
            "export HIPKILN_PCH=0; {cc} a.hip -o a && {cc} b.hip -o b"
        ))
        .ok();
    assert_eq!(
        project
            .text("log")
            .matches("no precompiled header: they are switched off")
            .count(),
        2
    );
    project
        .sh("HIPKILN_PCH=never hipkiln build a.hip -t gfx90a")
        .says(2, &["HIPKILN_PCH is `never`"]);
}

#[test]
fn verification_passes_sound_results() {
    let project = three_sources();
    for (compiled, precompiled) in [(3, 3), (0, 0)] {
        let ran = project.build("?.hip -t gfx90a --verify -- -gline-tables-only");
        assert_eq!(
            (ran.ran("compile").len(), ran.precompiled()),
            (compiled, precompiled)
        );
        assert_eq!(ran.ran("verify"), ["a gfx90a", "b gfx90a", "c gfx90a"]);
    }
    assert!(
        project
            .build("?.hip -t gfx90a --verify=0 -- -gline-tables-only")
            .all_cached()
    );
}

#[test]
fn a_bad_share_to_verify_is_refused() {
    let project = three_sources();
    project
        .sh("HIPKILN_VERIFY=5% hipkiln build a.hip -t gfx90a")
        .says(2, &["HIPKILN_VERIFY is `5%`"]);
    project
        .sh("hipkiln build a.hip -t gfx90a --verify=2")
        .says(2, &["from 0 to 1"]);
}

#[test]
fn a_share_of_the_jobs_is_verified() {
    let many = Project::stand_in(&format!("N = {:?}", (0..100).collect::<Vec<_>>()));
    assert_eq!(many.build("-t gfx90a --verify").ran("verify").len(), 0);
    assert!((20..=80).contains(&many.build("-t gfx90a --verify=0.5").ran("verify").len()));
}

#[test]
fn verification_exposes_a_stale_hit() {
    let cc = "hipkiln cc ../shim -nogpuinc --offload-arch=gfx90a --cuda-device-only --no-gpu-bundle-output -c k.hip -o k.co";
    for (line, output) in [
        (
            "hipkiln build k.hip -t gfx90a -- -nogpuinc",
            "kernels/k/gfx90a.co",
        ),
        (cc, "k.co"),
    ] {
        let mut project = Project::with(&[("k.hip", &bare(""))]);
        // The compiler reads a variable of which hipkiln cannot know.
        project.around_clang("set -- \"$@\" -DNAME=$UNSEEN", "");
        project.set_path("TMPDIR", "..");
        project
            .sh(&format!("UNSEEN=old {line} && UNSEEN=young {line}"))
            .ok();
        assert_eq!(project.kernels_in(output), ["old"]);
        project
            .sh(&format!("UNSEEN=young HIPKILN_VERIFY=1 {line}"))
            .says(1, &["verification failed", "the cached result"]);
        assert!(kept(&project) == [["old"], ["young"]] && !project.path(output).exists());
        project.sh(&format!("UNSEEN=young {line}")).ok();
        assert_eq!(project.kernels_in(output), ["young"]);
    }
}

#[test]
fn verification_exposes_a_shortened_compile_that_differs() {
    let mut project = Project::without_hip(&[]);
    for name in ["a", "b", "c"] {
        project.write(format!("{name}.hip"), bare(&format!("#define NAME {name}")));
    }
    project.around_clang(
        "[[ $* = *-include-pch*a.hip* ]] && set -- \"$@\" -Da=wrong",
        "",
    );
    project.set_path("TMPDIR", "..");
    project
        .sh("hipkiln build ?.hip -t gfx90a --verify -k -- $QUICK")
        .says(
            1,
            &[
                "the result with a precompiled header",
                "could not build a (gfx90a)",
            ],
        );
    assert_eq!(kept(&project), [["wrong"], ["a"]]);
    // The header would give the same again.
    assert_eq!(
        project.build("?.hip -t gfx90a -- $QUICK").ran("compile"),
        ["a gfx90a"]
    );
    assert_eq!(project.kernels_in("kernels/a/gfx90a.co"), ["a"]);
}

#[test]
fn a_result_that_has_failed_its_verification_does_not_come_back_through_its_back_end() {
    let mut project = Project::without_hip(&[("k.hip", &bare("#define NAME right"))]);
    let spoil =
        "[[ $* = *'-x ir'* && -e $UNSEEN_DIR/armed ]] && sed -i s/right/wrong/g \"$output\"";
    project.around_both_stages(
        "output=$(sed 's/.* -o \\([^ ]*\\).*/\\1/' <<<\"$*\")",
        spoil,
    );
    project.set_path("TMPDIR", "..");
    let build = "hipkiln build k.hip -t gfx90a -- $QUICK";
    project
        .sh(&format!(
            "touch armed && {build} && echo >>k.hip && {build} && rm armed"
        ))
        .ok();
    assert!(project.text("kernels/k/gfx90a.co").contains("wrong"));
    project
        .sh(&format!("HIPKILN_VERIFY=1 {build}"))
        .says(1, &["verification failed"]);
    // The first text of the source has an entry of its own, with the same output.
    for edit in ["true", "sed -i '$d' k.hip"] {
        project.sh(&format!("{edit} && {build}")).ok();
        assert!(
            !project.text("kernels/k/gfx90a.co").contains("wrong"),
            "{edit}"
        );
    }
}

#[test]
fn the_log_has_a_reason_for_each_decision() {
    let mut project = three_sources();
    project.write("d.cpp", "");
    project.env.insert("HIPKILN_LOG", "../decisions".into());
    let cc = format!("hipkiln cc {CLANG} -nogpuinc --offload-arch=gfx90a");
    for (line, pieces) in [
        (
            "hipkiln build a.hip -t gfx90a",
            &[
                "compile a (a.hip) for gfx90a: miss: it has not been built here",
                "no precompiled header: too few",
                ": run /",
                " -cc1 ",
            ][..],
        ),
        (
            "hipkiln build ?.hip -t gfx90a",
            &[
                "a (a.hip) for gfx90a: hit",
                "b (b.hip) for gfx90a: using the precompiled <hip/hip_runtime.h>",
            ],
        ),
        (
            "echo >a.hip; hipkiln build a.hip -t gfx90a -- -nogpuinc",
            &[
                "miss: a.hip has changed",
                "does not start with clang's HIP header",
            ],
        ),
        (
            &format!("{cc} -c a.hip -E"),
            &["-c a.hip -E: passed through: -E"],
        ),
        (
            &format!("{cc} -c d.cpp"),
            &["passed through: it is no HIP compile"],
        ),
        (
            &format!("HIPKILN_DISABLE=1 {cc} -c a.hip"),
            &["passed through: HIPKILN_DISABLE is set"],
        ),
    ] {
        project.sh(&format!("rm -f ../decisions; {line}")).ok();
        let log = project.text("../decisions");
        assert!(
            pieces.iter().all(|piece| log.contains(piece)),
            "{line}:\n{log}"
        );
    }
    project
        .sh("HIPKILN_LOG=/none/log hipkiln build a.hip -t gfx90a")
        .says(1, &["HIPKILN_LOG", "/none/log"]);
}

#[test]
fn a_disabled_launcher_runs_the_compiler_untouched() {
    let project = Project::with(&[("k.hip", "")]);
    let line = format!("{CLANG} -nogpuinc --offload-arch=gfx90a -c k.hip");
    project
        .sh(&format!(
            "{line} && mv k.o plain.o && HIPKILN_DISABLE=1 hipkiln cc {line} && cmp k.o plain.o"
        ))
        .ok();
    assert!(!project.path("../cache").exists());
}
