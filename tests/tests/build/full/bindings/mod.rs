//! Generated bindings in a user's crate, under the real cargo, rustc and clippy.

mod any_targets;

use hipkiln_tests::{Project, Toolchain};

/// A crate of this name, whose build script makes these calls and then asks for bindings.
fn user(name: &str, calls: &str, files: &[(&str, &str)]) -> Project {
    let project = Project::user_crate(name, files);
    script(&project, calls);
    project
}

fn script(project: &Project, calls: &str) {
    let build = format!("hipkiln_build::Build::new().bindings(true).host(true){calls}");
    let text = format!("fn main() -> hipkiln_build::Result<()> {{ {build}.compile(\"kernels\") }}");
    project.write("build.rs", &text);
}

const INCLUDE: &str = "mod kernels { hipkiln::include_bindings!(\"kernels\"); }\n";

/// Naming a ROCm and a clang that do not exist shows that they are not looked at.
const HOST_ONLY: &str = "ROCM_PATH=/none HIPKILN_CLANG=/none";

#[test]
fn awkward_kernels_get_working_bindings_that_clippy_accepts() {
    let calls = r#".manifest("kiln.toml").instantiate_in("hip/tile.hip", "tile", ["TILE"])
        .module("two-parts", ["hip/first.hip", "hip/second.hip"])
        .instantiate_in("hip/first.hip", "first", ["int"])
        .file("hip/type.hip").instantiate("lib::apply", ["float, lib::Twice", "short, lib::Twice"])
        .instantiate("wide", ["long", "long long"]).instantiate("sum", ["int, float"])
        .instantiate("flag", ["true, -1", "false, 2"]).instantiate("only", ["float"])"#;
    let part = "#include <hip/hip_runtime.h>\nstruct Shared { int n; };\n";
    let first = "#define N 1\n\
        template <class T> __global__ void first(T* out, Shared s) { *out = s.n + N; }";
    let second = "#ifndef N\n#define N 2\n#endif\n\
        __global__ void second(int* out, Shared s) { *out = s.n + N; }";
    let tile = "struct Tile { int cells[TILE]; };\n\
        template <int N> __global__ void tile(int* out, Tile t) { *out = t.cells[N - 1]; }";
    let mut project = user(
        "awkward",
        calls,
        &[
            ("src/main.rs", include_str!("awkward.rs.in")),
            ("hip/type.hip", include_str!("awkward.hip")),
            ("hip/shared.h", &format!("#pragma once\n{part}")),
            ("hip/first.hip", &format!("#include \"shared.h\"\n{first}")),
            (
                "hip/second.hip",
                &format!("#include \"shared.h\"\n{second}"),
            ),
            ("hip/tile.hip", &format!("#include \"shared.h\"\n{tile}")),
            (
                "kiln.toml",
                "[[module]]\nsource = 'hip/tile.hip'\nvariants = { TILE = [2, 40] }\n",
            ),
        ],
    );
    // This lints the user's crate alone, and needs no second build of its dependencies.
    project
        .env
        .insert("RUSTC_WORKSPACE_WRAPPER", "clippy-driver".into());
    assert_eq!(
        project.sh(&format!("{HOST_ONLY} cargo run")).ok().out,
        "right\n"
    );
    // The build fails unless g++ and clang, for both kinds of GPU, are read alike.
    assert_eq!(
        project
            .sh("HIPKILN_TARGETS='gfx90a;sm_80' cargo run")
            .ok()
            .out,
        "right\n"
    );
}

const NORM: &str = "#include \"params.h\"\n\
    template <class T> __global__ void norm(const T* x, const T* weights, T* y, Params params) {}\n\
    __global__ void count(const float* x, unsigned* total, bool all) {}";

#[test]
fn wrong_arguments_do_not_compile() {
    let right = "k.norm::<f32>(s, g, &x, None, &mut y, kernels::Params { n: 1 })";
    let wrong = [
        (
            "k.norm::<f32>(s, g, &mut y, None, &x, kernels::Params { n: 1 })",
            "E0277",
        ),
        (
            "k.norm::<f32>(s, g, &x, None, &y, kernels::Params { n: 1 })",
            "E0277",
        ),
        (
            "k.norm::<f32>(s, g, &x, Some(&n), &mut y, kernels::Params { n: 1 })",
            "E0277",
        ),
        ("k.norm::<f32>(s, g, &x, None, &mut y, 1u32)", "E0308"),
        (
            "k.norm::<u32>(s, g, &n, None, None, kernels::Params { n: 1 })",
            "not instantiated",
        ),
        ("k.count(s, g, &n, &mut y, true)", "E0277"),
        ("k.count(s, g, &x, &mut n, 1)", "E0308"),
        ("k.count(s, g, &x, &mut n)", "E0061"),
        (
            "k.norm::<f32>(s, g, &y, None, &mut y, kernels::Params { n: 1 })",
            "E0502",
        ),
    ];
    let mut main = format!("#![allow(unused)]\n{INCLUDE}use hipkiln::*;\nfn main() {{}}\n");
    for (number, call) in [right]
        .into_iter()
        .chain(wrong.map(|(call, _)| call))
        .enumerate()
    {
        main += &format!(
            "unsafe fn f{number}(k: kernels::norm::Kernels, s: &Stream, g: Grid, x: Buffer<f32>, \
             mut y: Buffer<f32>, mut n: Buffer<u32>) {{ {call}; }}\n"
        );
    }
    let files = [
        ("src/main.rs", &*main),
        ("hip/norm.hip", NORM),
        ("hip/params.h", "struct Params { unsigned n; };"),
    ];
    let calls = r#".file("hip/norm.hip").instantiate("norm", ["float", "double"])"#;
    let ran = user("mistyped", calls, &files)
        .sh("cargo build --message-format=short")
        .says(101, &[]);
    let errors = |line: usize| {
        let start = format!("src/main.rs:{line}:");
        ran.err
            .lines()
            .filter(|it| it.starts_with(&start))
            .collect::<String>()
    };
    assert_eq!(errors(5), "", "{}", ran.err);
    for (line, (call, error)) in (6..).zip(wrong) {
        assert!(errors(line).contains(error), "{call}\n{}", ran.err);
    }
}

#[test]
fn bindings_follow_their_sources_even_on_docs_rs() {
    let main = format!(
        "{INCLUDE}fn main() {{ println!(\"{{:?}} {{:?}}\", kernels::Params::default(), \
         kernels::LIBRARY.modules(hipkiln::Target::Host).unwrap()); }}"
    );
    let files = [
        ("src/main.rs", &*main),
        ("hip/norm.hip", NORM),
        ("hip/params.h", "struct Params { unsigned n; };"),
    ];
    let calls = r#".file("hip/norm.hip").instantiate("norm", ["float"])"#;
    let project = user("fresh", calls, &files);
    let run = |settings: &str| {
        project
            .sh(&format!("{HOST_ONLY} {settings} cargo run"))
            .ok()
    };
    let first = run("");
    assert_eq!(first.out, "Params { n: 0 } [\"norm\"]\n");
    assert_eq!(first.ran("compile"), ["norm host", "norm.host-types host"]);
    assert!(run("").report.is_null(), "the script ran again for nothing");
    project.write("hip/norm.hip", NORM);
    assert!(run("").all_cached());
    project.write("hip/params.h", "struct Params { float epsilon; };");
    assert_eq!(run("").out, "Params { epsilon: 0.0 } [\"norm\"]\n");

    // A source that the host cannot read must not cost the others their bindings.
    project.write("hip/amd.hip", "#include <rocwmma/absent.hpp>");
    script(
        &project,
        &format!("{calls}.file_for(\"gfx*\", \"hip/amd.hip\")"),
    );
    let docs = run("DOCS_RS=1 HIPKILN_TARGETS=gfx90a").says(0, &["may lack", "absent.hpp"]);
    assert_eq!(docs.out, "Params { epsilon: 0.0 } []\n");

    script(&project, &format!("{calls}.bindings(false)"));
    project
        .sh("cargo build")
        .says(101, &["must call `bindings(true)`"]);
}

#[test]
fn a_source_for_amd_alone_has_bindings_with_each_clang() {
    let source = "#include <hip/hip_runtime.h>\nstruct Unused { int n; };\n\
        typedef float Lanes __attribute__((ext_vector_type(3)));\n\
        __global__ void k(_Float16, Lanes*, Unused*, uchar3) { __builtin_amdgcn_s_sleep(1); }";
    let main = format!(
        "{INCLUDE}use hipkiln::*;\nuse kernels::*;\nfn main() {{}}\n\
         const _: () = assert!(size_of::<f32x3>() == 16 && align_of::<f32x3>() == 16);\n\
         pub unsafe fn f(k: amd::Kernels, s: &Stream, a: SliceMut<f32x3>, b: SliceMut<Unused>) {{\n\
         _ = k.k(s, Grid::elements(1), f16::ONE, a, b, uchar3 {{ x: 1u8, y: 2, z: 3 }}); }}"
    );
    let files = [("src/main.rs", &*main), ("hip/amd.hip", source)];
    let mut project = user("amd-alone", r#".file_for("gfx*", "hip/amd.hip")"#, &files);
    for toolchain in Toolchain::all() {
        project = project.on(toolchain);
        project.sh("HIPKILN_TARGETS=gfx1100 cargo build").ok();
    }
}

#[test]
fn what_cannot_be_bound_is_left_out_with_a_warning_that_names_it() {
    // A typed function `k` would win over the trait's, and need arguments.
    let main = format!(
        "{INCLUDE}trait Absent {{ fn k() {{}} }}\nimpl Absent for kernels::m::Kernels {{}}\n\
         fn main() {{ kernels::m::Kernels::k(); _ = kernels::m::Kernels::fine; }}"
    );
    let project = user(
        "refused",
        r#".file("hip/m.hip")"#,
        &[("src/main.rs", &main)],
    );
    let refuses = |source: &str, settings: &str, words: &[&str]| {
        project.write(
            "hip/m.hip",
            format!("#include <hip/hip_runtime.h>\n{source}\n__global__ void fine() {{}}"),
        );
        project
            .sh(&format!("{settings} cargo build"))
            .says(0, words);
    };
    for (types, parameter, why) in [
        ("union U { int a; };", "U value", "`U` is a union"),
        (
            "struct S { int a : 3; };",
            "S value",
            "`S::a` is a bit field",
        ),
        (
            "struct S { S* next; };",
            "S* value",
            "in `S::next`, `S*` is a pointer inside a buffer",
        ),
        ("struct S;", "S* value", "`S` is only declared"),
        (
            "struct S { virtual void f() {} };",
            "S* value",
            "virtual function",
        ),
        (
            "struct S { int n, rest[]; };",
            "S* value",
            "`int[]` is of no fixed length",
        ),
        (
            "#pragma pack(1)\nstruct S { char a; int2 b; };",
            "S value",
            "`S` is packed but",
        ),
        (
            "",
            "long double value",
            "`long double` is a number that Rust lacks",
        ),
    ] {
        let source = format!("{types}\n__global__ void k(int, {parameter}) {{}}");
        let start = format!("module `m`, the kernel `k` takes `{parameter}`");
        refuses(&source, "", &[&start, why, "without_binding(\"k\")"]);
    }
    let overloads = "__global__ void k(long) {}\n__global__ void k(long long) {}";
    refuses(overloads, "", &["would be `k`, as `k(long)` would"]);
    let differs = "struct S {\n#ifdef HIPKILN_HOST\nint a, b;\n#else\nint b, a;\n#endif\n};\n\
        __global__ void k(S value) {}";
    refuses(
        differs,
        "HIPKILN_TARGETS=sm_80",
        &["another type or layout of `value` on sm_80"],
    );

    let types = "struct a_b { int n; };\nnamespace a { struct b { float x; }; }\n\
        __global__ void k(a_b, a::b) {}";
    refuses(types, "", &["one of two types that would be `a_b`"]);

    script(&project, r#".file("hip/m.hip").without_binding("k")"#);
    assert!(!project.sh("cargo build").ok().err.contains("the kernel"));
    project.write("hip/m_.hip", "");
    project.write("hip/m-.hip", "");
    script(
        &project,
        r#".files(["hip/m.hip", "hip/m_.hip", "hip/m-.hip"])"#,
    );
    refuses("", "", &["the module `m-` has no bindings"]);

    script(&project, r#".file("hip/m.hip").instantiate("t", ["int"])"#);
    project
        .sh("cargo build")
        .says(101, &["instances-of-m.hip", "t<int>"]);
    script(
        &project,
        r#".file("hip/m.hip").instantiate_in("hip/n.hip", "t", ["int"])"#,
    );
    project.sh("cargo build").says(
        101,
        &["`t<int>`, as hip/n.hip is not a HIP source of this build"],
    );
}
