//! What `--on-demand` puts into an object.

use hipkiln_tests::{Project, Ran, Toolchain};

use super::{B, TWO_KERNELS, passes, project, symbols};

#[track_caller]
fn build(project: &Project, options: &str, flags: &str) -> Ran {
    project.sh(&format!(
        "hipkiln run {options} -- hipkiln cc $CC {flags} k.hip -o k.o"
    ))
}

#[test]
fn an_object_holds_no_machine_code_for_any_target() {
    for toolchain in Toolchain::all() {
        let project = project(TWO_KERNELS, toolchain);
        for form in ["kernels", "files"] {
            let flags = "--offload-arch=gfx1100 --offload-compress";
            let ran = build(&project, &format!("--on-demand={form}"), flags);
            ran.says(0, &["2 device passes deferred"]);
            let found = project.sh("hipkiln inspect --json k.o").ok().json();
            assert_eq!(found["objects"].as_array().unwrap().len(), 0);
            assert_eq!(symbols(&project, "k.o", false), [B, B, "a", "a"]);
        }
    }
}

#[test]
fn a_deferred_source_is_cached_and_has_its_depfile() {
    for form in ["kernels", "files"] {
        let source =
            format!("#ifdef __HIP_DEVICE_COMPILE__\n#include \"d.h\"\n#endif\n{TWO_KERNELS}");
        let project = project(&source, Toolchain::Clang19);
        project.write("d.h", "");
        let options = format!("--on-demand={form}");
        build(&project, &options, "-MD").ok();
        let first = project.read("k.o");
        assert!(build(&project, &options, "-MD").ok().all_cached());
        assert!(project.read("k.o") == first && project.text("k.d").contains("d.h"));
        project.write("d.h", "__global__ void more() {}");
        build(&project, &options, "-MD").ok();
        assert_ne!(project.read("k.o"), first);
    }
}

#[test]
fn a_comment_leaves_what_was_generated_valid() {
    let source = "__global__ void k() { asm volatile(\"s_nop 1\"); }\n";
    let project = project(source, Toolchain::Clang19);
    let id = |source: String| {
        project.write("k.hip", source);
        build(&project, "--on-demand", "").ok();
        passes(&project, "k.o")[0]["pass"].clone()
    };
    let first = id(source.into());
    assert_eq!(id(format!("// A comment.\n{source}")), first);
    assert_ne!(id(source.replace("s_nop 1", "s_nop 2")), first);
}

#[test]
fn changing_the_list_costs_only_the_back_end() {
    let project = project(TWO_KERNELS, Toolchain::Clang19);
    for (list, generated) in [("", vec![]), ("a\n", vec!["a"]), ("b<*>\r\n", vec![B])] {
        project.write("list", list);
        let ran = build(&project, "--kernels list", "").ok();
        assert_eq!(symbols(&project, "k.o", true), generated);
        assert_eq!(ran.ran("generate").len(), generated.len());
        assert_eq!(ran.ran("compile").is_empty(), !list.is_empty());
    }
}

#[test]
fn a_listed_kernel_does_not_cost_its_neighbours_when_files_are_deferred() {
    let project = project(TWO_KERNELS, Toolchain::Clang19);
    project.write("list", "a");
    build(&project, "--on-demand=files --kernels list", "").ok();
    assert_eq!(symbols(&project, "k.o", true), ["a"]);
    assert_eq!(symbols(&project, "k.o", false), [B]);
}

#[test]
fn what_cannot_be_split_is_deferred_as_a_whole() {
    for toolchain in Toolchain::all() {
        for (more, flags, why) in [
            (
                "static __device__ int n; __global__ void c() { n++; }",
                "",
                "share the variable n",
            ),
            ("__device__ int n;", "", "the host can reach"),
            ("", "-O0", "it is not optimised"),
            (
                "__device__ void f() {} __global__ void c(void (**p)()) { *p = f; }",
                "",
                "the address of f",
            ),
            (
                "",
                "-ffp-contract=fast",
                "would not obey -ffp-contract=fast",
            ),
        ] {
            let project = project(&format!("{TWO_KERNELS}{more}"), toolchain);
            build(&project, "--on-demand", flags).says(0, &["deferred as a whole: k.hip", why]);
            assert!(passes(&project, "k.o")[0]["whole_because"].is_string());
        }
    }
}

#[test]
fn a_constant_pointer_to_a_function_does_not_keep_a_source_whole() {
    let more = "__device__ void f() {} __global__ void c() { constexpr auto g = f; g(); }";
    for toolchain in Toolchain::all() {
        for flags in ["", "-g"] {
            let project = project(&format!("{TWO_KERNELS}{more}"), toolchain);
            build(&project, "--on-demand", flags).ok();
            let why = &passes(&project, "k.o")[0]["whole_because"];
            assert!(why.is_null(), "{toolchain:?} {flags}: {why}");
        }
    }
}

#[test]
fn what_cannot_be_deferred_is_the_plain_object() {
    for (more, options, flags, why) in [
        (
            "__attribute__((managed)) __device__ int m;",
            "",
            "",
            "a managed variable",
        ),
        ("", "", "-fgpu-rdc", "not simply embedded"),
        (
            "",
            "",
            "-fno-elide-constructors",
            "an option that hipkiln does not know",
        ),
        (
            "__global__ void c() { asm(\".incbin \\\"data\\\"\"); }",
            "",
            "",
            "may embed a file",
        ),
        (
            "",
            " --kernels list",
            "-ffast-math",
            "the list names one of its kernels",
        ),
    ] {
        let project = project(&format!("{TWO_KERNELS}{more}"), Toolchain::Clang19);
        project.write("list", "a");
        project.write("data", "\0\0\0\0");
        build(&project, &format!("--on-demand{options}"), flags)
            .says(0, &["built in full: k.hip", why]);
        project
            .sh(&format!("$CC {flags} k.hip -o plain.o && cmp k.o plain.o"))
            .ok();
    }
}

#[test]
fn headers_that_an_overlay_could_not_tell_apart_are_built_in_full() {
    let source = format!("#include \"a.h\"\n#include \"link/../a.h\"\n{TWO_KERNELS}");
    let project = project(&source, Toolchain::Clang19);
    project
        .sh("mkdir -p b/c && ln -s b/c link && touch a.h b/a.h")
        .ok();
    build(&project, "--on-demand=files", "").says(0, &["built in full: k.hip", "by a link"]);
}

#[test]
fn a_front_ends_error_fails_the_build() {
    let source = format!("{TWO_KERNELS}#ifdef __HIP_DEVICE_COMPILE__\n#error no\n#endif\n");
    let project = project(&source, Toolchain::Clang19);
    for form in ["kernels", "files"] {
        project.write("k.o", "older");
        build(&project, &format!("--on-demand={form}"), "").says(1, &["k.hip:5:2: error: no"]);
        assert!(!project.path("k.o").exists());
    }
}

#[test]
fn a_linkers_message_names_the_users_source() {
    let source = format!("{TWO_KERNELS}void gone(); int main() {{ gone(); }}");
    let project = project(&source, Toolchain::Clang19);
    build(&project, "--on-demand", "").ok();
    let linked = project
        .sh("ld.lld-19 k.o")
        .says(1, &["referenced by k.hip"]);
    assert!(!linked.err.contains("start.c"), "{}", linked.err);
}

#[test]
fn a_wrong_setting_is_named() {
    let project = project(TWO_KERNELS, Toolchain::Clang19);
    build(&project, "--kernels gone", "").says(2, &["cannot read the list of kernels", "gone"]);
    project.write("list", b"a\0\n\0");
    build(&project, "--kernels list", "").says(2, &["not UTF-8"]);
    project
        .sh("HIPKILN_ON_DEMAND=1 hipkiln cc $CC k.hip")
        .says(2, &["set it to kernels or files"]);
}

#[test]
fn an_ordinary_builds_report_says_what_could_be_put_off() {
    let project = project(TWO_KERNELS, Toolchain::Clang19);
    build(&project, "--report cost.json", "").ok();
    let advice = [
        "--on-demand would put off",
        "--on-demand=files would put off",
    ];
    project.sh("hipkiln report cost.json").ok().shows(&advice);
}
