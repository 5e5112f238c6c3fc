//! rocPRIM's own headers on `host`.

use hipkiln_tests::{CLANG, Project, rocm};

use super::launch_code::run_on;

const SUMS: &str = r#"#include <rocprim/block/block_reduce.hpp>
#include <rocprim/block/block_scan.hpp>

extern "C" __global__ void reduce(int *x) {
    int sum;
    rocprim::block_reduce<int, 256>().reduce(x[threadIdx.x], sum);
    if (threadIdx.x == 0)
        *x = sum;
}

extern "C" __global__ void scan(int *x) {
    rocprim::block_scan<int, 256>().inclusive_scan(x[threadIdx.x], x[threadIdx.x]);
}
"#;

const SORTS: &str = r#"#include <rocprim/rocprim.hpp>

extern "C" __global__ void radix(int *x) {
    int keys[] = {x[threadIdx.x] * 37 % 256};
    rocprim::block_radix_sort<int, 256, 1>().sort_desc(keys);
    x[threadIdx.x] = keys[0];
}

extern "C" __global__ void compare(int *x) {
    int key = x[threadIdx.x] * 37 % 256;
    rocprim::block_sort<int, 256>().sort(key, rocprim::greater<int>());
    x[threadIdx.x] = key;
}
"#;

fn build(text: &str, compiler: &str) -> Project {
    let mut project = Project::with(&[("k.hip", text)]);
    project.env.insert("CXX", compiler.into());
    let include = rocm().join("include");
    project.build(&format!(
        "k.hip -t host -- -isystem '{}'",
        include.display()
    ));
    project
}

#[test]
fn a_block_is_reduced_and_scanned() {
    let project = build(SUMS, "g++");
    let run = |kernel| run_on(64, &project, kernel, 256).unwrap();
    assert_eq!(run("reduce")[0], 255 * 128);
    let sums: Vec<i32> = (0..256).map(|n| n * (n + 1) / 2).collect();
    assert_eq!(run("scan"), sums);

    let error = run_on(32, &project, "scan", 256).unwrap_err();
    assert!(error.to_string().contains("waves of 64"), "{error}");
}

#[test]
fn a_block_is_sorted() {
    let project = build(SORTS, CLANG);
    for kernel in ["radix", "compare"] {
        let found = run_on(64, &project, kernel, 256).unwrap();
        assert_eq!(found, Vec::from_iter((0..256).rev()), "{kernel}");
    }
}
