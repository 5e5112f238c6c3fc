//! Precompiled headers: used where they pay, and never visible in the output.

use hipkiln_tests::project::Project;

use crate::{kernel, kernels_in};

/// Each source must come out as it does from clang alone.
#[track_caller]
fn same_as_plain(project: &Project, names: &[&str], flags: &str) {
    for name in names {
        let plain = project.plain("gfx90a", &format!("{name}.hip {flags}"));
        assert!(project.read(&format!("kernels/{name}/gfx90a.co")) == plain, "{name} differs");
    }
}

/// Large enough to be worth precompiling for two users.
fn large_header(text: &str) -> String {
    format!("#pragma once\n{text}\n// {}\n", "-".repeat(16 << 20))
}

#[test]
fn rocprims_primitives_are_precompiled_and_unchanged() {
    let source = "#include <hip/hip_runtime.h>\n#include <rocprim/rocprim.hpp>\n\
                  __global__ void k(int *x) { rocprim::block_reduce<int, 64>().reduce(x[threadIdx.x], *x); }\n";
    let project = Project::with(&[("a.hip", source), ("b.hip", source)]);
    let ran = project.build("a.hip b.hip -t gfx90a");
    assert_eq!(
        (ran.ran("pch"), ran.precompiled()),
        (vec!["<rocprim/rocprim.hpp> gfx90a".into()], 2)
    );
    same_as_plain(&project, &["a"], "");
}

#[test]
fn what_stands_above_the_includes_is_respected() {
    let asserts =
        "#include <cassert>\n__global__ void k(int *x) { assert(*x); *x = sizeof __FILE__; }\n";
    let product = "#include <hip/hip_runtime.h>\n__global__ void k(float2 *x) { x[0] = x[1] * x[2] + x[3]; }\n";
    let project = Project::with(&[
        ("first.hip", &format!("#include <hip/hip_runtime.h>\n{asserts}")),
        ("quiet.hip", &format!("#define NDEBUG\n#include <hip/hip_runtime.h>\n{asserts}")),
        ("pragma.hip", &format!("#pragma clang fp contract(off)\n{product}")),
        (
            "common.h",
            "#ifndef MY_COMMON_H\n#define MY_COMMON_H\n#include \"hip/hip_runtime.h\"\n#endif\n",
        ),
        (
            "through.hip",
            &format!("// a comment\n#define MY_OWN 3\n#include \"common.h\"\n{product}"),
        ),
    ]);
    let ran = project.build("*.hip -t gfx90a");
    assert_eq!(ran.precompiled(), 4, "{}", ran.err);
    same_as_plain(&project, &["first", "quiet", "pragma", "through"], "");

    // It breaks the headers, which a precompiled one would hide.
    project.write("broken.hip", &format!("#define T float\n{product}"));
    project.sh("hipkiln build broken.hip -t gfx90a").says(1, &["broken failed for gfx90a"]);
}

#[test]
fn a_library_header_is_watched_like_any_other() {
    let mut project = Project::with(&[
        ("a.hip", &kernel("#include <lib.h>", "NAME")),
        ("b.hip", &kernel("#include <lib.h>", "NAME")),
        ("../system/lib.h", &large_header("#define NAME aa")),
    ]);
    project.around_clang("[ ! -e armed ] || [[ $* != *-include-pch* ]] || { rm armed; sed -i s/bb/cc/ ../system/lib.h; }", "");
    let arguments =
        format!("a.hip b.hip -t gfx90a -j1 -- -isystem {}", project.path("../system").display());
    let names = || {
        ["a", "b"]
            .map(|module| kernels_in(&project, &format!("kernels/{module}/gfx90a.co")).concat())
    };
    assert_eq!(project.build(&arguments).ran("pch"), ["<lib.h> gfx90a"]);
    project.edit_slyly("../system/lib.h", "aa", "bb");
    assert_eq!(project.build(&arguments).precompiled(), 2);
    assert_eq!(names(), ["bb", "bb"]);

    // Edited after the precompiled header was found to be good.
    project.sh("touch armed; echo | tee -a a.hip b.hip").ok();
    assert_eq!(project.build(&arguments).precompiled(), 0);
    assert_eq!(names(), ["cc", "cc"]);
}

#[test]
fn an_overload_declared_after_a_project_header_is_still_found() {
    let header = "#pragma once\n#include <complex>\n#include <map>\n#include <regex>\nstruct S {};\n\
                  template <class T> __device__ int pick(T, long) { return 1; }\n\
                  template <class T> __device__ int call(T t) { return pick(t, 0); }\n\
                  __device__ inline int use() { return call(S{}); }\n";
    let source = "#include <hip/hip_runtime.h>\n#include <lib.h>\n__device__ int pick(S, int) { return 2; }\n\
                  __global__ void k(int *x) { *x = use(); }\n";
    let project = Project::with(&[("../lib/lib.h", header)]);
    ('a'..='h').for_each(|name| project.write(&format!("{name}.hip"), source));
    for option in ["-I", "-isystem "] {
        let flag = format!("{option}{}", project.path("../lib").display());
        assert_eq!(project.build(&format!("*.hip -t gfx90a -- {flag}")).precompiled(), 8);
        same_as_plain(&project, &["a"], &flag);
    }
}

#[test]
fn variants_share_a_header_only_if_it_cannot_meet_their_names() {
    let header = &large_header("#define GLUE(a, b) a##b\nenum { GLUE(PAS, TED) };");
    let module = |name: &str| {
        format!("[[module]]\nsource = 'k.hip'\nvariants = {{ {name} = ['one', 'two'] }}\n")
    };
    let source = kernel(
        "#include <lib.h>\n#ifdef PASTED\nconstexpr int made_by_header = PASTED;\n#endif",
        "OWN_NAME",
    );
    let project = Project::with(&[
        ("k.hip", &source),
        ("../system/lib.h", header),
        ("kiln.toml", &module("OWN_NAME")),
    ]);
    let arguments = format!("-t gfx90a -- -isystem {}", project.path("../system").display());
    let shared = project.build(&arguments);
    assert_eq!((shared.ran("pch").len(), shared.precompiled()), (1, 2));
    assert_eq!(kernels_in(&project, "kernels/k_two/gfx90a.co"), ["two"]);

    project.write("kiln.toml", &module("PASTED"));
    assert_eq!(project.build(&arguments).precompiled(), 0);
    project
        .write("kiln.toml", "[[module]]\nsource = 'k.hip'\nvariants = { T = ['float', 'int'] }\n");
    project.sh(&format!("hipkiln build {arguments}")).says(1, &["could not build k_"]);
}

#[test]
fn a_lone_source_gets_a_header_at_its_second_compile() {
    let project = Project::default();
    for (name, flag, headers, precompiled) in
        [("a", "", 0, 0), ("b", "--no-pch", 0, 0), ("c", "", 1, 1), ("d", "", 0, 1)]
    {
        project.write("k.hip", &kernel("", name));
        let ran = project.build(&format!("k.hip -t gfx90a {flag}"));
        assert_eq!((ran.ran("pch").len(), ran.precompiled()), (headers, precompiled), "{name}");
    }
    // A damaged header is a miss like any other.
    project.sh("for f in ../cache/*/files/*/*; do printf x | dd of=$f bs=1 seek=999999 conv=notrunc; done").ok();
    project.write("k.hip", &kernel("", "e"));
    assert_eq!(project.build("k.hip -t gfx90a").ran("pch").len(), 1);
    same_as_plain(&project, &["k"], "");
}
