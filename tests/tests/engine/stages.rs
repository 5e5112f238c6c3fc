//! Early cut-off: a compile whose front end makes the same bitcode as before runs no back end.

use hipkiln_tests::{Project, Ran, Toolchain};

fn project(source: &str, toolchain: Toolchain) -> Project {
    let mut project = Project::without_hip(&[
        ("shared.h", "#pragma once\n"),
        ("k.hip", &format!("#include \"shared.h\"\n{source}")),
    ])
    .on(toolchain);
    project.env.insert("HIPKILN_PCH", "0".into());
    project
}

/// Compiles through the launcher, and checks the object, messages and status against clang's own.
#[track_caller]
fn compile(project: &Project, flags: &str) -> Ran {
    let line = format!("$CLANG $QUICK -O3 --offload-arch=gfx90a -cuid=1 {flags} -c k.hip -o");
    let plain = project.sh(&format!("{line} plain.o"));
    let ours = project.sh(&format!("hipkiln run -- hipkiln cc {line} k.o"));
    let messages = |ran: &Ran| {
        let lines = ran.err.lines().filter(|line| line.starts_with("k.hip:"));
        lines
            .map(String::from)
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(
        (ours.code, messages(&ours)),
        (plain.code, messages(&plain)),
        "{}",
        ours.err
    );
    assert!(plain.code != Some(0) || project.read("k.o") == project.read("plain.o"));
    ours
}

/// The targets whose compile was cut off.
fn cut_off(ran: &Ran) -> Vec<&str> {
    let jobs = ran.jobs().iter().filter(|job| job["cut_off"] == true);
    let mut targets: Vec<&str> = jobs.map(|job| job["target"].as_str().unwrap()).collect();
    targets.sort();
    targets
}

fn prepend(project: &Project, name: &str, text: &str) {
    project.write(name, format!("{text}{}", project.text(name)));
}

const BOTH: [&str; 2] = ["gfx90a", "host"];
const KERNEL: &str = "template <int N> __global__ void k(float *x, float y) {
  for (int i = 0; i < N; i++) x[i] = x[i] * y + x[i + 1];
  asm volatile(\"s_nop 1\");
}
template __global__ void k<8>(float *, float);
";

#[test]
fn an_edit_that_no_kernel_sees_costs_only_the_front_end() {
    for toolchain in Toolchain::all() {
        let project = project(KERNEL, toolchain);
        assert!(cut_off(&compile(&project, "")).is_empty());
        // Each of these also moves the inline assembly.
        for edit in [
            "// a comment\n",
            "int declared(int);\n",
            "#define UNUSED 1\n",
            "\n\n",
        ] {
            prepend(&project, "shared.h", edit);
            let ran = compile(&project, "");
            assert_eq!(cut_off(&ran), BOTH, "{edit}");
            assert_eq!(ran.ran("compile"), ["k gfx90a", "k host"]);
        }
        assert_eq!(cut_off(&compile(&project, "-DNEW=1")), BOTH);
        prepend(
            &project,
            "shared.h",
            "int host_only(int x) { return x + 1; }\n",
        );
        assert_eq!(cut_off(&compile(&project, "")), ["gfx90a"]);
        project.write("r.json", project.text("../report.json"));
        let table = project.sh("hipkiln report r.json").ok().out;
        assert!(
            table.contains("front end") && table.contains("dearest files"),
            "{table}"
        );

        for (old, new) in [("s_nop 1", "s_nop 2"), ("i + 1", "i + 2")] {
            project.edit_slyly("k.hip", old, new);
            assert_eq!(cut_off(&compile(&project, "")), ["host"], "{new}");
        }
        assert!(cut_off(&compile(&project, "-O2")).is_empty());
    }
}

#[test]
fn a_line_number_or_a_name_that_reaches_the_code_is_a_change() {
    let source = "__global__ void k(int *x) { *x = __LINE__ + __FILE__[*x]; }\n";
    let project = project(source, Toolchain::Clang19);
    compile(&project, "");
    prepend(&project, "k.hip", "\n");
    assert_eq!(cut_off(&compile(&project, "")), ["host"]);
    prepend(&project, "k.hip", "#line 2 \"other.hip\"\n");
    assert_eq!(cut_off(&compile(&project, "")), ["host"]);
    assert!(cut_off(&compile(&project, "-cuid=2")).is_empty());
}

/// The back end of a plain compile would fuse these, and one that reads bitcode would not.
#[test]
fn options_that_bitcode_cannot_carry_still_give_the_plain_code() {
    let source = "#pragma clang fp contract(off)
__global__ void k(float *x) { float product = x[1] * x[2]; x[0] = product + x[3] / x[4]; }\n";
    for flags in ["-ffp-contract=fast", "-ffast-math"] {
        let project = project(source, Toolchain::Clang19);
        compile(&project, flags);
        prepend(&project, "shared.h", "// a comment\n");
        assert!(!cut_off(&compile(&project, flags)).contains(&"gfx90a"));
    }
}

#[test]
fn a_comment_at_the_end_is_cut_off_with_debug_information() {
    for toolchain in Toolchain::all() {
        // The fifth version of DWARF has each file's checksum.
        let project = project(KERNEL, toolchain);
        compile(&project, "-gdwarf-4");
        project.write("shared.h", "#pragma once\n// a comment\n");
        assert_eq!(cut_off(&compile(&project, "-gdwarf-4")), BOTH);
    }
}

const NOT_UNROLLED: &str = "__global__ void k(volatile int *x) {
#pragma clang loop unroll(full)
  while (*x) x++;
}\n";

#[test]
fn the_back_ends_messages_have_their_place() {
    let project = project(NOT_UNROLLED, Toolchain::Clang19);
    for _ in 0..2 {
        prepend(&project, "k.hip", "\n");
        let ran = compile(&project, "").says(0, &["loop not unrolled"]);
        assert!(!cut_off(&ran).contains(&"gfx90a"));
    }
    project.write("k.hip", &(project.text("k.hip") + "// a comment\n"));
    assert_eq!(
        cut_off(&compile(&project, "").says(0, &["loop not unrolled"])),
        BOTH
    );
    compile(&project, "-Werror").says(1, &["loop not unrolled"]);
}

#[test]
fn a_header_that_had_messages_spares_its_next_source_a_second_stage() {
    let mut project = project("", Toolchain::Clang19);
    project.set_path("HIPKILN_LOG", "../decisions");
    let second_stages = |kernel: &str, own: &str| {
        project.write("shared.h", kernel);
        project.write("k.hip", format!("#include \"shared.h\"\n{own}\n"));
        let ran = compile(&project, "");
        assert_eq!(ran.err.contains("not unrolled"), kernel == NOT_UNROLLED);
        let log = project.take("../decisions");
        let runs = log.lines().filter(|line| line.contains("gfx90a: run"));
        runs.filter(|line| line.ends_with("-bc")).count()
    };
    assert_eq!(second_stages(NOT_UNROLLED, "__global__ void a() {}"), 1);
    assert_eq!(second_stages(NOT_UNROLLED, "__global__ void b() {}"), 0);
    // Once it has had none, it is forgotten.
    assert_eq!(second_stages("", "__global__ void c() {}"), 0);
    assert_eq!(second_stages("", "__global__ void d() {}"), 1);
}

#[test]
fn the_back_ends_messages_obey_pragmas() {
    let project = project(NOT_UNROLLED, Toolchain::Clang19);
    compile(&project, "").says(0, &["loop not unrolled"]);
    compile(&project, "-Werror").says(1, &["loop not unrolled"]);
    let pragma = |verb: &str| format!("#pragma clang diagnostic {verb} \"-Wpass-failed\"\n");
    project.write("shared.h", pragma("ignored"));
    assert!(!compile(&project, "-Werror").ok().err.contains("unrolled"));
    prepend(&project, "k.hip", "\n");
    assert_eq!(cut_off(&compile(&project, "-Werror")), BOTH);
    project.write("shared.h", "");
    compile(&project, "-Werror").says(1, &["loop not unrolled"]);

    assert!(
        !compile(&project, "-Wno-pass-failed")
            .ok()
            .err
            .contains("unrolled")
    );
    project.write("shared.h", pragma("error"));
    compile(&project, "-Wno-pass-failed").says(1, &["loop not unrolled"]);
}

#[test]
fn the_messages_of_either_stage_are_the_plain_ones() {
    let project = project(KERNEL, Toolchain::Clang19);
    compile(&project, "");
    prepend(&project, "k.hip", "#warning new\n");
    assert_eq!(
        cut_off(&compile(&project, "").says(0, &["warning: new"])),
        BOTH
    );
    project.edit_slyly("k.hip", "s_nop", "s_nip");
    compile(&project, "").says(1, &["invalid instruction"]);
    let forbidden = "__attribute__((warning(\"never\"))) void f();\nvoid g() { f(); }\n";
    project.write("k.hip", forbidden);
    compile(&project, "").says(0, &["declared with 'warning' attribute: never"]);
}

#[test]
fn a_build_is_cut_off_too_unless_stages_are_switched_off() {
    let mut project = project(KERNEL, Toolchain::Clang19);
    let build = |project: &Project| {
        prepend(project, "shared.h", "// a comment\n");
        project.build("k.hip -t gfx90a,gfx1100 --verify -- $QUICK")
    };
    build(&project);
    let again = build(&project).says(0, &["2 cut off"]);
    assert_eq!(
        (again.ran("compile").len(), again.ran("verify").len()),
        (2, 2)
    );
    project.env.insert("HIPKILN_STAGES", "0".into());
    assert!(
        build(&project)
            .jobs()
            .iter()
            .all(|job| job["front_end_seconds"].is_null())
    );
}
