//! Precompiled headers: made for the listed headers that several sources share, and never visible
//! in the output.

use hipkiln_tests::{Project, Ran, Toolchain, bare, kernel};

const WRAPPER: &str = "<__clang_hip_runtime_wrapper.h>";

/// Each source must come out as it does from clang alone.
#[track_caller]
fn same_as_plain(project: &Project, names: &[&str], flags: &str) {
    for name in names {
        let plain = project.plain("gfx90a", &format!("{name}.hip {flags}"));
        assert!(
            project.read(format!("kernels/{name}/gfx90a.co")) == plain,
            "{name} differs"
        );
    }
}

/// The precompiled header of each compile that had one, sorted.
fn used(ran: &Ran) -> Vec<&str> {
    let mut headers: Vec<&str> = ran
        .jobs()
        .iter()
        .filter_map(|job| job["header"].as_str())
        .collect();
    headers.sort();
    headers
}

/// Adds `a.hip`, `b.hip` and `c.hip`, which are enough users for a header.
fn with_three(project: Project, source: &str) -> Project {
    for name in ["a.hip", "b.hip", "c.hip"] {
        project.write(name, source);
    }
    project
}

/// As [`Project::without_hip`], with a `<hip/hip_runtime.h>` of this text in the folder `prefix`.
fn with_own_hip(text: &str) -> Project {
    let mut project = Project::without_hip(&[
        ("prefix/hip/hip_version.h", ""),
        (
            "prefix/hip/hip_runtime.h",
            &format!("#pragma once\n{text}\n"),
        ),
    ]);
    let quick = format!(
        "{} -I{}",
        project.env["QUICK"],
        project.path("prefix").display()
    );
    project.env.insert("QUICK", quick);
    project
}

#[test]
fn a_header_is_not_listed_for_lying_beside_hip() {
    let library = "#pragma once\n#include <hip/hip_runtime.h>\n__device__ inline void own() {}\n";
    for name in [
        "particles.h",
        "hip/particles.h",
        "rocprim/rocprim.hpp",
        "vector",
    ] {
        let project = with_own_hip("");
        project.write(format!("prefix/{name}"), library);
        let project = with_three(project, &format!("#include <{name}>\n"));
        let ran = project.build("?.hip -t gfx90a -- $QUICK");
        assert_eq!(used(&ran), ["<hip/hip_runtime.h>"; 3], "{name}");
    }
}

#[test]
fn a_listed_header_that_reads_a_projects_file_is_refused() {
    let project = with_own_hip("#include <features.h>");
    project.write("inc/features.h", "");
    let project = with_three(project, "#include <hip/hip_runtime.h>\n");
    let ran = project.build("?.hip -t gfx90a -- $QUICK -I$PWD/inc");
    assert_eq!(used(&ran), [WRAPPER; 3]);
    ran.says(
        0,
        &["inc/features.h, which is not one of the examined headers"],
    );
}

#[test]
fn one_examination_serves_every_target_with_any_flags() {
    let mut project = with_three(with_own_hip(""), "#include <hip/hip_runtime.h>\n");
    project.env.insert("HIPKILN_LOG", "../decisions".into());
    assert_eq!(
        project
            .build("?.hip -t gfx90a,gfx1100 -- $QUICK")
            .precompiled(),
        6
    );
    let flags = "-Wall -fPIC -ffunction-sections -DOTHER -Ielsewhere -gline-tables-only";
    assert_eq!(
        project
            .build(&format!("?.hip -t gfx942 -- $QUICK {flags}"))
            .precompiled(),
        3
    );
    // One is the wrapper's, and the other that of HIP's header.
    assert_eq!(
        project
            .text("../decisions")
            .matches("examining its text")
            .count(),
        2
    );
}

#[test]
fn a_reused_header_does_not_count_as_a_cached_job() {
    let project = with_three(Project::without_hip(&[]), "");
    let build = "hipkiln build ?.hip -t gfx90a -- $QUICK";
    project.sh(build).says(0, &["4 jobs, 0 cached; "]);
    project.write("b.hip", "__global__ void edited() {}");
    project
        .sh(build)
        .says(0, &["4 jobs, 2 cached, 1 precompiled header reused; "]);
    project.write("b.hip", "__global__ void again() {}");
    let table = project.sh(&format!("{build} && hipkiln report ../report.json"));
    let words = table
        .ok()
        .out
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert!(
        words.contains("jobs cached 2 of 4 headers reused 1"),
        "{words}"
    );
}

#[test]
fn a_library_header_is_watched_like_any_other() {
    let project = Project::without_hip(&[(
        "../system/lib.h",
        "#pragma once\n#define NAME aa\nint f();\n",
    )]);
    let mut project = with_three(project, &bare("#include <lib.h>"));
    project.around_clang("[[ $* != *-include-pch* ]] || ! rm $UNSEEN_DIR/armed 2>/dev/null || sed -i s/bb/cc/ $UNSEEN_DIR/../system/lib.h", "");
    let arguments = format!(
        "*.hip -t gfx90a -j1 --precompile lib.h -- $QUICK -isystem {}",
        project.path("../system").display()
    );
    let names = || {
        ["a", "b"].map(|module| {
            project
                .kernels_in(format!("kernels/{module}/gfx90a.co"))
                .concat()
        })
    };
    assert_eq!(used(&project.build(&arguments)), ["<lib.h>"; 3]);
    project.edit_slyly("../system/lib.h", "aa", "bb");
    assert_eq!(project.build(&arguments).precompiled(), 3);
    assert_eq!(names(), ["bb", "bb"]);

    // Edited after the precompiled header was found to be good.
    project.sh("touch armed; echo | tee -a a.hip b.hip").ok();
    assert_eq!(project.build(&arguments).precompiled(), 0);
    assert_eq!(names(), ["cc", "cc"]);
}

#[test]
fn a_lone_source_gets_a_header_at_its_third_compile() {
    let project = with_own_hip("");
    let build = |name: &str, flag: &str| {
        project.write(
            "k.hip",
            format!("#include <hip/hip_runtime.h>\n__global__ void {name}() {{}}"),
        );
        let ran = project.build(&format!("k.hip -t gfx90a {flag} -- $QUICK"));
        (ran.ran("pch").len(), ran.precompiled())
    };
    assert_eq!(
        [build("a", ""), build("b", "--no-pch"), build("c", "")],
        [(0, 0); 3]
    );
    assert_eq!([build("d", ""), build("e", "")], [(2, 1), (0, 1)]);
    // A damaged header is a miss like any other.
    project.sh("for f in ../cache/*/files/*/*; do printf x | dd of=$f bs=1 seek=9999 conv=notrunc; done").ok();
    assert_eq!(build("f", ""), (2, 1));
    same_as_plain(&project, &["k"], "$QUICK");
}

/// Stands in for clang's HIP wrapper, which makes a compile twenty times as quick.
const TINY_WRAPPER: &str = "#define __device__ __attribute__((device))\n\
                            #define __constant__ __attribute__((constant))\n\
                            #define __global__ extern \"C\" __attribute__((global))\n";

/// Builds three sources that start with this named header, and returns how many had it precompiled.
#[track_caller]
fn users_of(header: &str, code: &str, folder: &str, flags: &str) -> usize {
    let mut counts = Vec::new();
    for toolchain in Toolchain::all() {
        counts.push(users_on(toolchain, header, code, folder, flags));
    }
    counts.dedup();
    assert_eq!(
        counts.len(),
        1,
        "clang 19 and 23 differ on {header} {flags}: {counts:?}"
    );
    counts[0]
}

#[track_caller]
fn users_on(toolchain: Toolchain, header: &str, code: &str, folder: &str, flags: &str) -> usize {
    let source = format!("#include <lib.h>\n{code}\n");
    users(&build_three(
        toolchain,
        header,
        &source,
        &format!("-I{{}}{folder} {flags}"),
    ))
}

fn users(ran: &Ran) -> usize {
    used(ran)
        .iter()
        .filter(|header| **header == "<lib.h>")
        .count()
}

/// In `flags`, `{}` stands for the folder above the header's.
#[track_caller]
fn build_three(toolchain: Toolchain, header: &str, source: &str, flags: &str) -> Ran {
    let project = Project::with(&[
        (
            "../tiny/include/__clang_hip_runtime_wrapper.h",
            TINY_WRAPPER,
        ),
        ("../inc/lib.h", &format!("#pragma once\n{header}\n")),
        ("a.hip", source),
        ("b.hip", source),
        ("c.hip", source),
    ])
    .on(toolchain);
    let root = project.path("..").display().to_string();
    let flags = format!(
        "-nogpuinc -resource-dir {root}tiny -include __clang_hip_runtime_wrapper.h {}",
        flags.replace("{}", &root)
    );
    let ran = project.build(&format!("?.hip -t gfx90a --precompile lib.h -- {flags}"));
    same_as_plain(&project, &["a", "c"], &flags);
    ran
}

#[test]
fn a_pragma_that_silences_a_warning_still_reaches_the_headers_after_it() {
    let header = "template <class T> __device__ int f(T x) { return x < 0u; }";
    let source = "#if defined(_WIN32)\n#pragma warning(disable : 1)\n#elif __clang__\n\
                  #pragma clang diagnostic ignored \"-Wsign-compare\"\n#endif\n\
                  #include <lib.h>\n__global__ void k(int *x) { *x = f(*x); }\n";
    for (option, header_is_precompiled) in [("-isystem ", true), ("-I", false)] {
        let flags = format!("{option}{{}}inc -Wsign-compare");
        let ran = build_three(Toolchain::Clang19, header, source, &flags);
        assert_eq!(users(&ran) == 3, header_is_precompiled, "{option}");
        assert!(!ran.err.contains("warning:"), "{}", ran.err);
    }
}

#[test]
fn a_sources_own_switch_is_precompiled_unless_the_header_changes_it() {
    let source = "#define WIDE 8\n#include <lib.h>\n\
                  #ifdef WIDE\n__global__ void k(int *x) { *x = width + WIDE; }\n#endif\n";
    for (rest, is_used) in [
        ("", true),
        ("#undef WIDE", false),
        ("#undef WIDE\n#define WIDE 2", false),
    ] {
        let header = format!("constexpr int width = WIDE;\n{rest}");
        let ran = build_three(Toolchain::Clang19, &header, source, "-I{}inc -w");
        assert_eq!(users(&ran) == 3, is_used, "{rest}");
    }
}

#[test]
fn assert_h_is_read_again_only_if_that_changes_nothing() {
    let source = "#include <assert.h>\n#include <lib.h>\n\
                  __global__ void k(int *x) { assert(*x = 1); }\n";
    for (header, count) in [
        ("int other();", 3),
        ("#undef assert\n#define assert(x) (x)", 0),
    ] {
        let ran = build_three(
            Toolchain::Clang19,
            header,
            source,
            "-isystem {}inc -DNDEBUG",
        );
        assert_eq!(users(&ran), count, "{header}");
    }
}

#[test]
fn a_device_variable_that_the_header_sets_from_the_host_is_not_folded() {
    let code = "__global__ void k(float *x) { *x += scale; }";
    let setter = "void put(const void *); static inline void set() { put(&scale); }";
    for variable in [
        "static __constant__ float scale;",
        "static __device__ float scale;",
        "inline __device__ float scale;",
        "const __constant__ float scale = 0;",
        "namespace { __device__ float scale; }",
    ] {
        assert_eq!(
            users_of(&format!("{variable}\n{setter}"), code, "inc", ""),
            0,
            "{variable}"
        );
    }
    let table = "static const __device__ float table[] = { 1, 2, 3 };";
    assert_eq!(
        users_of(
            table,
            "__global__ void k(float *x, int i) { *x = table[i]; }",
            "inc",
            ""
        ),
        3
    );
}

#[test]
fn state_that_a_precompiled_header_would_lose_keeps_it_from_being_used() {
    let product = "__global__ void k(float *x) { x[0] = x[1] * x[2] / x[3]; }";
    let hidden = "#define DO(x) _Pragma(#x)\n";
    let popped = "#pragma pop_macro(\"N\")\n__global__ void k(int *x) { *x = N; }";
    let template = "#pragma clang fp eval_method(double)\n\
                    template <class T> __device__ T f(T *x) { return x[0] * x[1] + x[2]; }\n\
                    #pragma clang fp eval_method(source)";
    let renamed = "extern \"C\" { __attribute__((used)) __device__ int old = 1; }";
    for (header, code) in [
        ("#pragma clang fp eval_method(double)", product),
        (template, "__global__ void k(float *x) { *x = f(x); }"),
        (
            &format!("{hidden}DO(clang fp eval_method(double))"),
            product,
        ),
        (
            "#define N 1\n#pragma push_macro(\"N\")\n#undef N\n#define N 2",
            popped,
        ),
        (
            &format!("{hidden}#define N 1\nDO(push_macro(\"N\"))\n#undef N\n#define N 2"),
            popped,
        ),
        (&format!("{hidden}DO(redefine_extname old young)"), renamed),
    ] {
        assert_eq!(users_of(header, code, "inc", ""), 0, "{header}");
    }
    // What is left on a stack does no harm until a source pops it.
    let pushes = "#define N 1\n#pragma push_macro(\"N\")\n#pragma clang diagnostic push";
    assert_eq!(users_of(pushes, product, "inc", ""), 3);
    // clang 23 keeps the stack of warnings.
    assert_eq!(
        users_on(
            Toolchain::Clang19,
            pushes,
            "#pragma clang diagnostic pop",
            "inc",
            ""
        ),
        0
    );
    assert_eq!(
        users_of(pushes, &format!("{hidden}DO(pop_macro(\"N\"))"), "inc", ""),
        0
    );
    let balanced = "#pragma push_macro(\"N\")\n#pragma pack(push, 1)\n#pragma pack(pop)\n#pragma pop_macro(\"N\")";
    assert_eq!(users_of(balanced, product, "inc", ""), 3);
}

#[test]
fn a_line_that_would_show_a_precompiled_header_does_without() {
    let header = "__device__ inline const char *here() { return __builtin_FILE(); }";
    let code = "#if 0\nskipped\n#endif\n__global__ void k(const char **x) { *x = here(); }";
    for (folder, flags, users) in [("inc", "", 3), ("./inc", "", 0), ("inc", "-O0", 3)] {
        assert_eq!(
            users_of(header, code, folder, flags),
            users,
            "{folder} {flags}"
        );
    }
    // clang 23 would need a profiling library for the device.
    let coverage = "-Xclang -fcoverage-mapping -Xclang -fprofile-instrument=clang";
    assert_eq!(
        users_on(Toolchain::Clang19, header, code, "inc", coverage),
        0
    );
}

#[test]
fn rocprims_primitives_are_precompiled_through_a_projects_first_header() {
    let source = "#include \"common.h\"\n\
                  __global__ void k(int *x) { Reduce().reduce(x[threadIdx.x], *x); }\n";
    let common = "#pragma once\n#include <cstdio>\n#include <cmath>\n#include <cassert>\n#include <vector>\n\
                  #include <cstdio>\n#include <hip/hip_runtime.h>\n\
                  #include <rocprim/rocprim.hpp>\nusing Reduce = rocprim::block_reduce<int, 64>;\n";
    let project = with_three(Project::with(&[("common.h", common)]), source);
    for name in ["d.hip", "e.hip", "f.hip"] {
        project.write(name, source);
    }
    assert_eq!(
        used(&project.build("?.hip -t gfx90a")),
        ["<rocprim/rocprim.hpp>"; 6]
    );
    same_as_plain(&project, &["a"], "");
}

#[test]
fn a_source_that_uses_a_template_which_the_wrapper_has_instantiated_goes_without() {
    let project = with_three(
        Project::default(),
        "__global__ void k(double *x) { *x = copysign(*x, x[1]); }",
    );
    project.write(
        "c.hip",
        "__global__ void k(double *x, int n) { *x = copysign(n, x[1]); }",
    );
    for settings in ["HIPKILN_STAGES=0", "HIPKILN_BASE_DIR=$PWD"] {
        let ran = project
            .sh(&format!("{settings} hipkiln build ?.hip -t gfx90a"))
            .ok();
        assert_eq!(
            (ran.precompiled(), &*ran.ran("compile")[2]),
            (2, "c gfx90a"),
            "{settings}"
        );
        assert!(!ran.err.contains("IR Dump"), "{}", ran.err);
    }
    same_as_plain(&project, &["a", "c"], "");
}

#[test]
fn an_unnamed_type_keeps_its_number_after_hips_own() {
    let source = "#include <hip/hip_runtime.h>\nenum { ADD, SUBTRACT };\n\
                  template <class Mode> __global__ void k(Mode mode, int *x) { *x += mode; }\n\
                  void run(int *x) { k<<<1, 1>>>(SUBTRACT, x); }\n";
    let project = with_three(Project::default().on(Toolchain::Clang23), source);
    assert_eq!(project.build("?.hip -t gfx90a").ran("pch").len(), 2);
    same_as_plain(&project, &["c"], "");
}

#[test]
fn what_stands_above_the_includes_is_respected() {
    let asserts =
        "#include <cassert>\n__global__ void k(int *x) { assert(*x); *x = sizeof __FILE__; }\n";
    let product = "#include <hip/hip_runtime.h>\n__global__ void k(float2 *x) { x[0] = x[1] * x[2] + x[3]; }\n";
    let project = Project::with(&[
        (
            "first.hip",
            &format!("#include <hip/hip_runtime.h>\n{asserts}"),
        ),
        (
            "quiet.hip",
            &format!("#define NDEBUG\n#include <hip/hip_runtime.h>\n{asserts}"),
        ),
        (
            "pragma.hip",
            &format!("#pragma clang fp contract(off)\n{product}"),
        ),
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
    project.write("broken.hip", format!("#define T float\n{product}"));
    project
        .sh("hipkiln build broken.hip -t gfx90a")
        .says(1, &["broken failed for gfx90a"]);
}

#[test]
fn variants_share_a_header_only_if_it_cannot_meet_their_names() {
    let header = "#pragma once\n#define GLUE(a, b) a##b\nenum { GLUE(PAS, TED) };\n";
    let module = |name: &str| {
        format!("[[module]]\nsource = 'k.hip'\nvariants = {{ {name} = ['one', 'two', 'three'] }}\n")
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
    let arguments = format!(
        "-t gfx90a --precompile lib.h -- -isystem {}",
        project.path("../system").display()
    );
    let shared = project.build(&arguments);
    assert_eq!((shared.ran("pch").len(), shared.precompiled()), (2, 3));
    assert_eq!(project.kernels_in("kernels/k_two/gfx90a.co"), ["two"]);

    project.write("kiln.toml", module("PASTED"));
    assert_eq!(project.build(&arguments).precompiled(), 0);
    project.write(
        "kiln.toml",
        "[[module]]\nsource = 'k.hip'\nvariants = { T = ['float', 'int', 'long'] }\n",
    );
    project
        .sh(&format!("hipkiln build {arguments}"))
        .says(1, &["could not build k_"]);
}

#[test]
fn a_name_that_a_header_finds_beside_itself_is_free_for_a_project() {
    let project = Project::with(&[
        (
            "../system/lib/lib.h",
            "#pragma once\n#include \"version.h\"\nint in_library();\n",
        ),
        ("../system/lib/version.h", ""),
        (
            "k.hip",
            &kernel("#include <lib/lib.h>\n#include <version.h>", "OWN_NAME"),
        ),
    ]);
    let mut manifest = format!(
        "flags = ['-isystem', '{}']\n",
        project.path("../system").display()
    );
    for name in ["a", "b", "c"] {
        project.write(
            format!("{name}/version.h"),
            format!("#define OWN_NAME {name}"),
        );
        manifest +=
            &format!("[[module]]\nsource = 'k.hip'\nname = '{name}'\nflags = ['-I{name}']\n");
    }
    project.write("kiln.toml", &manifest);
    let ran = project.build("-t gfx90a --precompile lib/lib.h");
    assert_eq!(
        (ran.ran("pch").len(), used(&ran)),
        (2, vec!["<lib/lib.h>"; 3])
    );
    assert_eq!(project.kernels_in("kernels/c/gfx90a.co"), ["c"]);
}
