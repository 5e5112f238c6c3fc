//! Kernels that synchronise their whole grid, on the mock driver.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use hipkiln_object::CodeObject;
use hipkiln_tests::hipkiln;

use crate::mock::Runtime;
use crate::{clang, fails, passes};

/// It calls the device library as `<hip/hip_cooperative_groups.h>` does, and compiles far sooner.
const SOURCE: &str = r#"
#define DEVICE __attribute__((device))
#define KERNEL extern "C" __attribute__((global)) void
extern "C" DEVICE void __ockl_grid_sync();
extern "C" DEVICE unsigned __ockl_multi_grid_num_grids();
DEVICE __attribute__((noinline)) void inner() { __ockl_grid_sync(); }
DEVICE __attribute__((noinline)) void outer(int *x) { inner(); ++*x; }
DEVICE void (*unknown)(int *);
KERNEL plain(int *x) { *x = 1; __builtin_amdgcn_s_barrier(); ++*x; }
KERNEL plain_pointer(int *x) { unknown(x); }
KERNEL sync_itself(int *x) { *x = 1; __ockl_grid_sync(); ++*x; }
KERNEL sync_in_a_call(int *x) { outer(x); }
KERNEL sync_after_a_pointer(int *x) { unknown(x); __ockl_grid_sync(); ++*x; }
KERNEL uses_many_grids(int *x) { *x = __ockl_multi_grid_num_grids(); }
"#;

/// More blocks than the mock's GPUs can hold at once.
const MANY: &str = "100000";

fn compile(dir: &Path, text: &str, flags: &str) -> PathBuf {
    let source = dir.join("k.hip");
    let code = dir.join("code");
    fs::write(&source, text).unwrap();
    clang(
        &format!("--cuda-device-only --no-gpu-bundle-output {flags}"),
        &source,
        &code,
    );
    code
}

fn cooperative_kernels(code: &Path) -> Vec<String> {
    let kernels = CodeObject::parse(&fs::read(code).unwrap()).unwrap().kernels;
    kernels
        .into_iter()
        .filter(|kernel| kernel.is_cooperative)
        .map(|kernel| kernel.name)
        .collect()
}

/// Runs the example `blocks` on `dir/code`. The kernels' twins only mark their blocks.
fn blocks(runtime: Runtime, gpu: &str, dir: &Path) -> Command {
    let twin =
        |name| format!("extern \"C\" __global__ void {name}(int *x) {{ x[blockIdx.x] = 1; }}\n");
    fs::write(
        dir.join("twins.hip"),
        ["plain", "sync_itself"].map(twin).concat(),
    )
    .unwrap();
    passes(
        hipkiln()
            .args(["build", "twins.hip", "-t", "host"])
            .current_dir(dir),
        &[],
    );
    let mut run = runtime.run("examples/blocks", gpu);
    run.env("MOCK_GPU_HOST_MODULES", dir.join("kernels/twins/host.co"))
        .arg(dir.join("code"));
    run
}

#[test]
fn just_the_kernels_that_reach_a_grid_barrier_are_cooperative() {
    let dir = tempfile::tempdir().unwrap();
    for target in ["gfx90a", "gfx1030", "gfx1100"] {
        for options in ["-O0", "-O3", "-O3 -mcode-object-version=5"] {
            let flags = format!("-nogpuinc --offload-arch={target} {options}");
            assert_eq!(
                cooperative_kernels(&compile(dir.path(), SOURCE, &flags)),
                [
                    "sync_after_a_pointer",
                    "sync_in_a_call",
                    "sync_itself",
                    "uses_many_grids"
                ],
                "{flags}"
            );
        }
    }
}

#[test]
fn a_grid_barrier_behind_a_pointer_is_found() {
    let dir = tempfile::tempdir().unwrap();
    let text = SOURCE.replace("(*unknown)(int *);", "(*unknown)(int *) = outer;");
    for target in ["gfx90a", "gfx1100"] {
        let code = compile(
            dir.path(),
            &text,
            &format!("-nogpuinc --offload-arch={target}"),
        );
        let found = cooperative_kernels(&code);
        assert!(found.contains(&"plain_pointer".into()) && !found.contains(&"plain".into()));
    }
}

#[test]
fn a_kernel_that_synchronises_its_grid_gets_the_hidden_argument() {
    let dir = tempfile::tempdir().unwrap();
    let text = "#include <hip/hip_runtime.h>\n#include <hip/hip_cooperative_groups.h>\n\
        extern \"C\" __global__ void sync_itself(int *x) { cooperative_groups::this_grid().sync(); }";
    compile(dir.path(), text, "--offload-arch=gfx1100");
    for runtime in [Runtime::Hip57, Runtime::Hip63, Runtime::Hip72] {
        let mut run = blocks(runtime, "gfx1100", dir.path());
        let said = passes(
            run.args(["sync_itself", "4"]).env_remove("MOCK_GPU_LOG"),
            &["4 blocks ran"],
        );
        // It follows the one pointer and six other hidden arguments, of 16 digits each.
        let (_, arguments) = said.split_once("kernarg=").unwrap();
        assert_ne!(&arguments[7 * 16..8 * 16], "0".repeat(16));
    }
}

#[test]
fn a_cooperative_launch_that_cannot_be_had_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    compile(
        dir.path(),
        &SOURCE.replace("unknown(x);", ""),
        "-nogpuinc --offload-arch=gfx90a",
    );
    for (runtime, arguments, cause) in [
        (Runtime::Hip52, &["4"][..], "which this HIP lacks"),
        (Runtime::Hip63, &[MANY], "cannot run so many blocks at once"),
        (Runtime::Hip63, &["4", "captured"], "outside the capture"),
    ] {
        let mut run = blocks(runtime, "gfx90a", dir.path());
        fails(
            run.arg("sync_itself").args(arguments),
            &["synchronise its whole grid", cause],
        );
    }
}

#[test]
fn other_kernels_keep_their_ordinary_launches() {
    let dir = tempfile::tempdir().unwrap();
    compile(dir.path(), SOURCE, "-nogpuinc --offload-arch=gfx90a -O0");
    for arguments in [&["plain", MANY][..], &["sync_itself", MANY, "ordinary"]] {
        passes(
            blocks(Runtime::Hip63, "gfx90a", dir.path()).args(arguments),
            &["100000 blocks ran"],
        );
    }
}
