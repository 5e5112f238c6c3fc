//! What `host` and `sm_NN` accept, and what the host's compiler makes of it.

use std::fs;

use hipkiln_tests::{CLANG, Project, Run, Toolchain, deps, hipkiln, repo, saxpy};

use super::launch_code::run_on;

#[test]
fn what_is_outside_the_subset_is_a_compile_error() {
    let project = Project::default();

    for (text, name) in [
        (
            "__global__ void k(int *x) { *x = __builtin_amdgcn_s_getpc(); }",
            "amdgcn",
        ),
        ("#include <hip/hip_ext.h>", "only for AMD targets"),
        (
            "__global__ void k(int *x) { *x = __shfl_sync(0xffffffff, *x, 0); }",
            "64 bits",
        ),
        (
            "__global__ void k(float *x, hipTextureObject_t t) { *x = tex2D<float>(t, 0, 0); }",
            "cannot make textures",
        ),
        (
            "__device__ int absent(); __global__ void k(int *x) { *x = absent(); }",
            "absent",
        ),
    ] {
        project.write("k.hip", text);
        for target in ["host", "sm_90"] {
            project
                .sh(&format!("hipkiln build k.hip -t {target}"))
                .says(1, &[name]);
        }
    }
}

#[test]
fn cudas_spellings_refuse_what_would_be_wrong() {
    let mut project = Project::default();
    project.env.insert("CXX", CLANG.into());
    for (value, cause) in [
        ("__ballot(1)", "a whole wave"),
        ("cuda::std::numeric_limits<half>::max()", "built-in types"),
    ] {
        let headers = "#include <cuda/std/limits>\n#include <cuda_fp16.h>";
        let text = format!("{headers}\n__global__ void k(half *x) {{ *x = {value}; }}");
        project.write("k.cu", text);
        project
            .sh("hipkiln build k.cu --cuda-spellings -t host")
            .says(1, &[cause]);
    }
}

/// Runs all of `k.hip`'s host module as the runtime would, with one block of four threads.
const RUNNER: &str = r#"#include <dlfcn.h>
#include <stdlib.h>
int main(int count, char **words) {
    int *data = calloc(atoi(words[1]), sizeof(int));
    struct { void *arguments; unsigned grid[3], block[3], wave; } launch = {&data, {1, 1, 1}, {4, 1, 1}, 64};
    char *(*run)(void *, long, long) = dlsym(dlopen("kernels/k/host.co", RTLD_NOW), "hipkiln_run_k");
    int failed = run(&launch, 0, 1) || data[0] != 1;
    free(data);
    return failed;
}"#;

fn with_runner(flags: &str) -> Project {
    let source = "__device__ int one = 1;\nextern \"C\" __global__ void k(int *x) {\n\
        int own[2] = {one, one}; __syncthreads();\n\
        x[threadIdx.x] = own[threadIdx.x % 2];\n}\n";
    let project = Project::with(&[("k.hip", source), ("run.c", RUNNER)]);
    project.sh(&format!("cc run.c {flags} -o run")).ok();
    project
}

#[test]
fn coverage_reaches_the_hosts_link() {
    let project = with_runner("");
    // A second build must not be a hit, which would leave gcov without its notes.
    for _ in 0..2 {
        project.sh("rm -rf kernels").ok();
        project.build("k.hip -t host -- --coverage -O0");
    }
    let counts = project
        .sh("./run 4 && gcov -t kernels/.coverage/k/module.gcda")
        .ok()
        .out;
    let line = counts
        .lines()
        .find(|line| line.contains("x[threadIdx.x] = own"))
        .unwrap();
    assert_eq!(line.split(':').next().unwrap().trim(), "4");
}

#[test]
fn profiling_reaches_the_hosts_link() {
    let project = with_runner("");
    project.build("k.hip -t host -- -fprofile-generate=profile");
    assert!(
        project
            .sh("./run 4 && find profile -type f")
            .ok()
            .out
            .contains(".gcda")
    );
}

#[test]
fn a_variants_macros_do_not_meet_our_headers() {
    let project = Project::default();

    let text = "#include <hip/hip_bf16.h>\n#include <hip/hip_fp16.h>\n\
        __global__ void k(float2 *x) { __syncthreads(); *x *= logf(N); }";
    project.write("k.hip", text);
    let names = ('A'..='Z')
        .map(String::from)
        .chain(["BARRIER", "KERNEL", "LN2"].map(Into::into));
    let mut build = project.hipkiln("build k.hip -t host,sm_90 --");
    build
        .args(names.map(|name| format!("-D{name}=1")))
        .run()
        .ok();
}

#[test]
fn the_host_exports_a_kernel_without_linkage() {
    let text = "static __global__ void first() {}\nnamespace { __global__ void second(int) {} }";
    let project = Project::with(&[("k.hip", text)]);
    project.build("k.hip -t host");
    project
        .sh("hipkiln inspect kernels/k/host.co")
        .ok()
        .shows(&["first", "second"]);
}

#[test]
fn a_kernel_may_have_the_name_of_a_maths_function() {
    let text = "extern \"C\" __global__ void norm(float *x) { *x = normf(2, x); }";
    Project::with(&[("k.hip", text)]).build("k.hip -t host,sm_90");
}

#[test]
fn a_template_kernel_has_dynamic_shared_memory() {
    let text = "template <class T> __global__ void k(T *x) { extern __shared__ T all[];\n\
        all[threadIdx.x] = x[threadIdx.x]; __syncthreads(); x[threadIdx.x] = all[2 - threadIdx.x]; }\n\
        template __global__ void k(int *);";
    for (compiler, checks) in [("g++", "0"), ("g++", "1"), (CLANG, "0")] {
        let mut project = Project::with(&[("k.hip", text)]);
        project.env.insert("CXX", compiler.into());
        project.env.insert("HIPKILN_CHECK", checks.into());
        project.build("k.hip -t host");
        assert_eq!(run_on(64, &project, "k<int>", 3).unwrap(), [2, 1, 0]);
    }
}

#[test]
fn a_host_module_has_the_same_bytes_every_time() {
    let project = Project::default();
    let codes = [0, 1].map(|_| {
        project.sh("rm -rf saxpy").ok();
        let mut build = project.hipkiln("build --no-cache -t host -o .");
        build.arg(saxpy()).args(["--", "-g"]).run().ok();
        project.read("saxpy/host.co")
    });
    assert!(codes[0] == codes[1]);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_plain_kernel_is_vectorised_in_just_one_of_its_copies() {
    let project = Project::default();
    project
        .hipkiln("build -t host -o .")
        .arg(saxpy())
        .run()
        .ok();
    let listing = project.sh("objdump -dC saxpy/host.co").ok().out;
    let (vector, others): (Vec<_>, Vec<_>) = listing.split("\n\n").partition(|function| {
        function
            .lines()
            .next()
            .is_some_and(|it| it.contains("vector_unit"))
    });
    assert!(
        vector
            .concat()
            .lines()
            .any(|line| line.contains("vmulps") && line.contains("%ymm"))
    );
    assert!(others.concat().contains("mulss") && !others.concat().contains("\tv"));
}

#[test]
fn each_of_hips_headers_works_or_says_why_not() {
    let mut text = String::new();
    for rocm in ["rocm", "newest"] {
        for entry in fs::read_dir(deps().join(rocm).join("include/hip")).unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            // That one only defines numbers, so the system's does no harm.
            if name.ends_with(".h") && name != "hip_version.h" {
                text += &format!("#include <hip/{name}>\n");
            }
        }
    }
    let project = Project::with(&[("k.hip", &text)]);
    let ran = project
        .sh("hipkiln build k.hip -t host")
        .says(1, &["only for AMD targets"]);
    let ours = |line: &&str| line.contains("only for AMD") || line.starts_with("hipkiln:");
    assert_eq!(
        ran.err
            .lines()
            .filter(|line| line.contains("error"))
            .find(|it| !ours(it)),
        None
    );
}

#[test]
fn cudas_spellings_build_with_each_compiler() {
    let suite = repo().join("tests/conformance/cuda/kiln.toml");
    let mut project = Project::default().on(Toolchain::Clang23);
    project.env.insert("CXX", CLANG.into());
    project.build(&format!("-f '{}' -t gfx942,host", suite.display()));
}

#[test]
fn sanitizers_reach_the_hosts_link() {
    let project = with_runner("-fsanitize=address");
    project.build("k.hip -t host -- -g -fsanitize=address,undefined");
    project.sh("ASAN_OPTIONS=detect_leaks=0 ./run 4").ok();
    let overflow = project.sh("ASAN_OPTIONS=detect_leaks=0 ./run 3");
    overflow.says(1, &["heap-buffer-overflow", "k.hip:4"]);
}

#[test]
fn the_suites_kernels_compile_to_ptx() {
    let project = Project::default();
    let sources = fs::read_dir(repo().join("tests/conformance/hip")).unwrap();
    let mut build = hipkiln();
    build
        .args(["build", "-t", "sm_70,sm_90", "-o"])
        .arg(project.path(""))
        .arg(repo().join("hip/ecal.hip"));
    build
        .arg("-f")
        .arg(repo().join("tests/conformance/cuda/kiln.toml"));
    build
        .args(sources.map(|entry| entry.unwrap().path()))
        .run()
        .ok();
    project
        .sh("hipkiln inspect maths/sm_70.co")
        .ok()
        .shows(&["sm_70", "in_double"]);
    let ptx = |target| project.text(format!("spelled/{target}.co"));
    for (instruction, on_sm_70) in [("fma.rn.f16x2", true), ("atom.add.noftz.bf16", false)] {
        let found = ["sm_70", "sm_90"].map(|target| ptx(target).contains(instruction));
        assert_eq!(found, [on_sm_70, true], "{instruction}");
    }
}
