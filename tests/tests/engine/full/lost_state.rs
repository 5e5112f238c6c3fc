//! What a precompiled header is known to lose. None of it may reach a compile by default, nor when
//! the user names the header, unless the manual gives it as a limit of naming one.

use hipkiln_tests::{Project, Toolchain};

/// Three sources that start with `lib.h`.
fn project(toolchain: Toolchain, header: &str, code: &str) -> Project {
    let project = Project::without_hip(&[("inc/lib.h", &format!("#pragma once\n{header}\n"))]);
    for name in ["a", "b", "c"] {
        project.write(format!("{name}.hip"), format!("#include <lib.h>\n{code}\n"));
    }
    project.on(toolchain)
}

/// The last source must come out of the launcher as it does from clang alone, or be rejected alike.
/// Returns the precompiled headers that its passes used.
#[track_caller]
fn compare(project: &Project, flags: &str) -> Vec<String> {
    let line = format!("$CLANG $QUICK -O2 --offload-arch=gfx90a -cuid=1 -I$PWD/inc {flags} -c");
    project.sh(&format!("hipkiln cc {line} a.hip; hipkiln cc {line} b.hip"));
    let plain = project.sh(&format!("{line} c.hip -o plain.o"));
    let ours = project.journalled(&format!("hipkiln cc {line} c.hip -o c.o"));
    assert_eq!(ours.code, plain.code, "{}{}", plain.err, ours.err);
    if plain.code == Some(0) {
        assert!(
            project.read("c.o") == project.read("plain.o"),
            "the objects differ"
        );
    } else {
        let error = plain
            .err
            .lines()
            .find(|line| line.contains("error: "))
            .unwrap();
        assert!(ours.err.contains(error), "{}", ours.err);
    }
    ours.jobs()
        .iter()
        .filter_map(|job| job["header"].as_str())
        .map(String::from)
        .collect()
}

#[track_caller]
fn is_safe_by_default(toolchain: Toolchain, header: &str, code: &str, flags: &str) {
    let used = compare(&project(toolchain, header, code), flags);
    assert!(!used.contains(&"<lib.h>".into()));
}

/// `reason` is part of what the log must give for refusing the header once it is named.
#[track_caller]
fn is_guarded(header: &str, code: &str, flags: &str, reason: &str) {
    is_safe_by_default(Toolchain::Clang19, header, code, flags);
    for toolchain in Toolchain::all() {
        is_guarded_on(toolchain, header, code, flags, reason);
    }
}

#[track_caller]
fn is_guarded_on(toolchain: Toolchain, header: &str, code: &str, flags: &str, reason: &str) {
    let mut project = project(toolchain, header, code);
    project.env.insert("HIPKILN_PRECOMPILE", "lib.h".into());
    project.env.insert("HIPKILN_LOG", "../decisions".into());
    compare(&project, flags);
    let log = project.text("../decisions");
    assert!(
        log.contains(reason),
        "{toolchain:?} gave no `{reason}`:\n{log}"
    );
}

#[test]
fn a_harmless_header_is_precompiled_only_if_it_is_named() {
    let header = "template <class T> __device__ T twice(T x) { return [=] { return x + x; }(); }";
    let code = "__global__ void k(int *x) { *x = twice(*x); }";
    for toolchain in Toolchain::all() {
        let mut project = project(toolchain, header, code);
        assert_eq!(
            compare(&project, ""),
            ["<__clang_hip_runtime_wrapper.h>"; 2]
        );
        project
            .env
            .insert("HIPKILN_PRECOMPILE", "other.h, lib.h".into());
        assert_eq!(compare(&project, ""), ["<lib.h>"; 2]);
    }
}

#[test]
fn a_sources_lambda_is_not_taken_for_the_headers() {
    let header = "template <class F> __global__ void apply(float *x, F f) { *x = f(*x); }\n\
                  constexpr auto twice = [](float x) { return 2 * x; };";
    let code = "constexpr auto square = [](float x) { return x * x; };\n\
                void run(float *x) { apply<<<1, 64>>>(x, square); }\n\
                __global__ void k(float *x) { x[0] = twice(x[0]); x[1] = square(x[1]); }";
    is_guarded(header, code, "", "a lambda outside a function");
}

#[test]
fn initialisers_keep_their_order() {
    let header = "extern int radius;\ninline int width = 2 * radius + 1;\n\
                  inline int cells = width * width;";
    is_guarded(
        header,
        "int radius = 1;\nint main() { return cells; }",
        "",
        "would run late",
    );
}

#[test]
fn an_inline_device_variable_is_still_registered() {
    let header = "inline __constant__ float gain;\n\
                  inline int set(float value) { return hipMemcpyToSymbol(gain, &value, 4); }";
    let code = "__global__ void k(float *x) { *x *= gain; }\nint main() { return set(2); }";
    is_guarded(header, code, "", "an inline device variable, `gain`");
}

#[test]
fn a_variable_in_a_section_stays_a_variable() {
    let header = "static __device__ int calls __attribute__((section(\".data.counters\"))) = 0;";
    is_guarded(
        header,
        "__global__ void k(int *x) { *x = ++calls; }",
        "",
        "`section` attribute",
    );
}

#[test]
fn a_conflict_between_sections_is_still_an_error() {
    let header = "__attribute__((section(\"table\"))) inline int first = 1;";
    let code = "__attribute__((section(\"table\"))) extern const int second = 2;";
    is_guarded(header, code, "--offload-host-only", "`section` attribute");
}

#[test]
fn a_type_tag_still_warns() {
    let header = "static const int tag __attribute__((type_tag_for_datatype(mpi, int))) = 1;\n\
                  void send(void *, int) __attribute__((pointer_with_type_tag(mpi, 1, 2)));";
    is_guarded(
        header,
        "void f(float *x) { send(x, 1); }",
        "--offload-host-only -Werror",
        "type tag",
    );
}

#[test]
fn a_deprecated_macro_still_warns() {
    for pragma in [
        "#pragma clang deprecated(OLD)",
        "_Pragma(\"clang restrict_expansion(OLD)\")",
    ] {
        let header = format!("#define OLD 64\n{pragma}\n#define ALSO OLD");
        let flags = "--offload-host-only -Werror -Wpedantic-macros";
        is_guarded_on(
            Toolchain::Clang19,
            &header,
            "int warp = OLD;",
            flags,
            "a macro's use",
        );
    }
}

#[test]
fn an_unnamed_type_keeps_its_number() {
    let header = "enum { FIRST };\ntemplate <class T> __device__ int f(T) { return 1; }\n\
                  __device__ inline int g(decltype(FIRST)) { return 2; }";
    let code = "enum { ADD, SUBTRACT };\n\
                template <class Mode> __global__ void k(Mode mode, int *x) { *x += mode; }\n\
                void run(int *x) { k<<<1, 1>>>(SUBTRACT, x); }";
    is_guarded(header, code, "", "the number of an unnamed type");
}

#[test]
fn debug_information_keeps_the_headers_using_directives() {
    let header = "namespace physics { extern int steps; }\nusing namespace physics;";
    is_guarded(
        header,
        "int next() { return steps + 1; }",
        "-g",
        "its debug information",
    );
}

#[test]
fn line_tables_are_the_same_with_a_precompiled_header() {
    let header = "__host__ __device__ inline int twice(int x) { return 2 * x; }";
    let code = "__global__ void k(int *x) { *x = twice(*x); }\nint f(int x) { return twice(x); }";
    for toolchain in Toolchain::all() {
        let mut project = project(toolchain, header, code);
        project.env.insert("HIPKILN_PRECOMPILE", "lib.h".into());
        assert_eq!(compare(&project, "-gline-tables-only"), ["<lib.h>"; 2]);
    }
}

#[test]
fn a_device_overload_is_not_merged_with_the_hosts_in_cxx20() {
    let project = project(Toolchain::Clang19, "", "");
    assert!(compare(&project, "-std=c++20").is_empty());
}

#[test]
fn a_call_to_the_other_side_through_the_header_is_still_an_error() {
    let header = "void record(float);\n__device__ int lane();\n\
        __host__ __device__ inline float twice(float x, bool traced = false) {\n\
            if (traced) record(x); return 2 * x; }\n\
        __host__ __device__ inline int slot(int i) { return i + lane(); }";
    for code in [
        "__global__ void k(float *x) { *x = twice(*x); }",
        "int f() { return slot(0); }",
    ] {
        let project = project(Toolchain::Clang19, header, code);
        compare(&project, "");
        assert!(!project.path("c.o").exists());
    }
}

#[test]
fn a_template_still_sees_an_overload_that_comes_after_the_header() {
    let header = "struct Particle { float mass; };\n\
        template <class T> __device__ float weight(const T &) { return 1; }\n\
        template <class T> __device__ float total(const T *p) { return weight(p[0]) + weight(p[1]); }\n\
        __device__ inline float pair_weight(const Particle *p) { return total(p); }";
    let code = "__device__ float weight(const Particle &p) { return p.mass; }\n\
                __global__ void k(const Particle *p, float *out) { *out = pair_weight(p); }";
    let mut project = project(Toolchain::Clang19, header, code);
    project.env.insert("HIPKILN_PRECOMPILE", "lib.h".into());
    assert_eq!(compare(&project, ""), ["<lib.h>"; 2]);
}

#[test]
fn a_hazard_for_one_target_is_found_although_another_was_examined_first() {
    let header = "#ifdef __gfx942__\nconstexpr auto twice = [](int x) { return 2 * x; };\n#endif";
    let mut project = project(Toolchain::Clang19, header, "");
    project.env.insert("HIPKILN_PRECOMPILE", "lib.h".into());
    let device_only = "--cuda-device-only --no-gpu-bundle-output";
    assert_eq!(compare(&project, device_only), ["<lib.h>"]);
    let other = format!("{device_only} --no-offload-arch=all --offload-arch=gfx942");
    assert!(!compare(&project, &other).contains(&"<lib.h>".into()));
}

#[test]
fn a_function_that_has_become_consteval_is_not_called_at_run_time() {
    let header = "consteval int checked(int n) { return n; }\n\
                  template <class T> constexpr int tile(T n) { return checked(n) * 2; }\n\
                  constexpr int default_tile = tile(8);";
    let code = "int main() { return tile(16); }";
    is_safe_by_default(Toolchain::Clang23, header, code, "-std=c++20");
    is_guarded_on(
        Toolchain::Clang23,
        header,
        code,
        "-std=c++20",
        "become consteval, `tile`",
    );
}

#[test]
fn a_constraint_that_the_header_has_checked_keeps_its_answer() {
    let header = "struct Particle { float mass; };\n\
        template <class T> concept Weighted = requires(T t) { weight(t); };\n\
        template <class T> __device__ float weigh(T t) {\n\
            if constexpr (Weighted<T>) return weight(t); else return 1; }\n\
        constexpr bool has_weights = Weighted<Particle>;";
    let code = "__device__ float weight(Particle p) { return p.mass; }\n\
                __global__ void k(Particle *p, float *out) { *out = weigh(*p); }";
    is_safe_by_default(Toolchain::Clang23, header, code, "-std=c++20");
}
