//! What `host` and `sm_NN` accept, and what the host's compiler makes of it.

use std::fs;

use hipkiln_tests::{command, hipkiln, repo};

use crate::{fails, passes, saxpy};

#[test]
fn what_is_outside_the_subset_is_a_compile_error() {
    let dir = tempfile::tempdir().unwrap();
    let source = dir.path().join("outside.hip");
    for (text, name) in [
        ("__global__ void k(int *x) { *x = __builtin_amdgcn_workitem_id_x(); }", "amdgcn"),
        ("#include <hip/hip_fp16.h>", "hip_fp16.h"),
        ("__global__ void k(unsigned *x) { atomicInc(x, 5u); }", "atomicInc"),
        ("__device__ int absent(); __global__ void k(int *x) { *x = absent(); }", "absent"),
    ] {
        fs::write(&source, text).unwrap();
        for target in ["host", "sm_90"] {
            fails(
                hipkiln().args(["build", "-t", target, "-o"]).arg(dir.path()).arg(&source),
                &[name],
            );
        }
    }
}

#[test]
fn a_variants_macros_do_not_meet_our_headers() {
    let dir = tempfile::tempdir().unwrap();
    let source = dir.path().join("k.hip");
    fs::write(&source, "__global__ void k(float2 *x) { __syncthreads(); *x *= logf(N); }").unwrap();
    let names = ('A'..='Z').map(String::from).chain(["BARRIER", "KERNEL", "LN2"].map(Into::into));
    let mut build = hipkiln();
    build.args(["build", "-t", "host,sm_90", "-o"]).arg(dir.path()).arg(&source).arg("--");
    passes(build.args(names.map(|name| format!("-D{name}=1"))), &[]);
}

#[test]
fn a_kernel_that_the_host_cannot_export_is_a_compile_error() {
    let dir = tempfile::tempdir().unwrap();
    let source = dir.path().join("local.hip");
    for text in ["static __global__ void k() {}", "namespace { __global__ void k() {} }"] {
        fs::write(&source, text).unwrap();
        let mut build = hipkiln();
        fails(
            build.args(["build", "-t", "host", "-o"]).arg(dir.path()).arg(&source),
            &["not be static"],
        );
    }
}

#[test]
fn the_suites_kernels_compile_to_ptx() {
    let dir = tempfile::tempdir().unwrap();
    let sources = fs::read_dir(repo().join("tests/conformance/hip")).unwrap();
    let mut build = hipkiln();
    build
        .args(["build", "-t", "sm_70,sm_90", "-o"])
        .arg(dir.path())
        .arg(repo().join("hip/ecal.hip"));
    passes(build.args(sources.map(|entry| entry.unwrap().path())), &[]);
    let mut inspect = hipkiln();
    passes(inspect.arg("inspect").arg(dir.path().join("maths/sm_70.co")), &["sm_70", "in_double"]);
}

#[test]
fn a_host_module_has_the_same_bytes_every_time() {
    let codes = [0, 1].map(|_| {
        let dir = tempfile::tempdir().unwrap();
        let mut build = hipkiln();
        build.args(["build", "--no-cache", "-t", "host", "-o"]).arg(dir.path());
        passes(build.arg(saxpy()).args(["--", "-g"]), &[]);
        fs::read(dir.path().join("saxpy/host.co")).unwrap()
    });
    assert!(codes[0] == codes[1]);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_plain_kernel_is_vectorised_in_one_copy_and_portable_in_the_other() {
    let dir = tempfile::tempdir().unwrap();
    passes(hipkiln().args(["build", "-t", "host", "-o"]).arg(dir.path()).arg(saxpy()), &[]);
    let listing = passes(command("objdump").arg("-dC").arg(dir.path().join("saxpy/host.co")), &[]);
    let (vector, others): (Vec<_>, Vec<_>) = listing
        .split("\n\n")
        .partition(|function| function.lines().next().is_some_and(|it| it.contains("vector_unit")));
    assert!(vector.concat().lines().any(|line| line.contains("vmulps") && line.contains("%ymm")));
    assert!(others.concat().contains("mulss") && !others.concat().contains("\tv"));
}
