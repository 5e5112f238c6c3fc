//! The generated functions are the same whichever targets are named, and cost no source its build.

use hipkiln_tests::{Project, Ran};

use super::{HOST_ONLY, INCLUDE, user};

const MATRIX: &str = r#"#include <hip/hip_runtime.h>
#include "step.h"
typedef _Float16 Halves __attribute__((ext_vector_type(4)));
constexpr int rows(int n) { return 2 * n; }
struct Shape { int sizes[rows(2)]; };
__global__ void __attribute__((amdgpu_waves_per_eu(1, 2))) multiply(Halves *a, Sums *c, Shape) {
    c[threadIdx.x] = step(*c);
}"#;

const STEP: &str = r#"typedef float Sums __attribute__((ext_vector_type(4)));
__device__ inline Sums step(Sums sums) {
#pragma unroll
    for (int i = 0; i < 2; i++) asm volatile("s_nop 0" : "+v"(sums.x));
    __builtin_amdgcn_s_setprio(1);
    return sums.wzyx;
}"#;

const CONDITIONAL: &str = r#"#include <hip/hip_runtime.h>
#if defined(__gfx90a__)
__global__ void cdna(int *x) { *x = __builtin_amdgcn_s_getpc(); }
#elif defined(__GFX11__)
__global__ void rdna(int *x) { *x = __builtin_amdgcn_s_getpc(); }
#endif
__global__ void always(int *x) {}"#;

/// Runs the build script of `kiln.toml` with bindings.
fn script(project: &Project, settings: &str, calls: &str) -> Ran {
    let program = env!("CARGO_BIN_EXE_build-script");
    let line = format!("mkdir -p out; OUT_DIR=$PWD/out {settings} {program} bindings {calls}");
    project.sh(&line).ok()
}

/// The lines of the bindings that a program can name, in an order of their own.
fn interface(project: &Project, settings: &str) -> Vec<String> {
    script(project, settings, "host");
    let mut lines = Vec::new();
    for line in project.take("out/kernels.hipkiln.rs").lines() {
        if line.contains("pub ") || line.contains("impl Into") {
            lines.push(line.trim().to_owned());
        }
    }
    lines.sort();
    lines
}

#[test]
fn the_functions_do_not_depend_on_the_targets_or_on_having_rocm() {
    let manifest = "[[module]]\nsource = 'matrix.hip'\nonly = ['gfx9*']\n\
        flags = ['-munsafe-fp-atomics', '-Iinc']\n[[module]]\nsource = 'conditional.hip'\n";
    let project = Project::with(&[
        ("kiln.toml", manifest),
        ("matrix.hip", MATRIX),
        ("inc/step.h", STEP),
        ("conditional.hip", CONDITIONAL),
    ]);
    let all = interface(&project, "HIPKILN_TARGETS='gfx90a;gfx1100'");
    for function in ["multiply", "cdna", "rdna", "always"] {
        assert!(all.contains(&format!("pub unsafe fn {function}<'a>(")));
    }
    for settings in [HOST_ONLY, "HIPKILN_TARGETS=gfx1030", "DOCS_RS=1"] {
        assert_eq!(interface(&project, settings), all, "{settings}");
    }
}

#[test]
fn a_kernel_without_code_is_an_error_at_run_time_that_asks_for_no_useless_rebuild() {
    let main = format!(
        "{INCLUDE}use hipkiln::*;\nfn main() -> Result<()> {{
            let host = Device::open(Backend::Host, 0)?;
            _ = |k: kernels::matrix::Kernels, s: &Stream, shape: kernels::Shape| unsafe {{
                k.multiply(s, Grid::elements(1), None, None, shape)
            }};
            println!(\"{{}}\", kernels::matrix::load(&host).unwrap_err());
            let k = kernels::conditional::load(&host)?;
            let launch = unsafe {{ k.cdna(&host.stream()?, Grid::elements(1), None) }};
            Ok(println!(\"{{}}\", launch.unwrap_err()))
        }}"
    );
    let files = [
        ("src/main.rs", &*main),
        ("hip/matrix.hip", MATRIX),
        ("hip/step.h", STEP),
        ("hip/conditional.hip", CONDITIONAL),
    ];
    let calls = r#".file_for("gfx9*", "hip/matrix.hip").file("hip/conditional.hip")"#;
    let ran = user("no-code", calls, &files)
        .sh(&format!("{HOST_ONLY} cargo run"))
        .ok()
        .shows(&[
            "no code for host, as the module is written only for gfx9*",
            "cannot launch cdna(int*): its source has no such kernel for host",
        ]);
    assert!(!ran.out.contains("rebuild"), "{}", ran.out);
}

#[test]
fn a_source_that_needs_its_optimisation_has_bindings() {
    let unrolled = "__global__ void k(int *x) {
        for (int i = 1; i < 4; i++) { asm volatile(\"s_sleep %0\" ::\"n\"(i)); x[i] = i; }
    }";
    let inlined = "__device__ __forceinline__ float add(float x, float y) { return x + y; }
        template <class F> __device__ inline float fold(float v, F f) {
            for (int lanes = 16; lanes; lanes /= 2) v = f(v, __shfl_xor(v, lanes));
            return v;
        }
        __global__ void k(float *x) { x[threadIdx.x] = fold(x[threadIdx.x], add); }";
    for (source, target) in [(unrolled, "gfx942"), (inlined, "host")] {
        let project = Project::with(&[
            ("kiln.toml", "[[module]]\nsource = 'k.hip'\n"),
            ("k.hip", &format!("#include <hip/hip_runtime.h>\n{source}")),
        ]);
        script(&project, &format!("HIPKILN_TARGETS={target}"), "");
        assert!(project.text("out/kernels.hipkiln.rs").contains("fn k<"));
    }
}
