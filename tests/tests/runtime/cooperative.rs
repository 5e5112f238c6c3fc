//! Kernels that synchronise their whole grid: finding them, and launching them on the mock driver.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use hipkiln_object::CodeObject;
use hipkiln_tests::mock::Runtime;
use hipkiln_tests::{Project, Run, compile_as_hipcc, hipkiln};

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

fn compile(project: &Project, text: &str, flags: &str) -> PathBuf {
    project.write("k.hip", text);
    let flags = format!("--cuda-device-only --no-gpu-bundle-output {flags}");
    compile_as_hipcc(project, &flags, &project.path("k.hip"), "code")
}

fn cooperative_kernels(code: &Path) -> Vec<String> {
    let kernels = CodeObject::parse(&fs::read(code).unwrap()).unwrap().kernels;
    kernels
        .into_iter()
        .filter(|kernel| kernel.is_cooperative)
        .map(|kernel| kernel.name)
        .collect()
}

/// Runs the example `blocks` on the project's `code`. The kernels' twins only mark their blocks.
fn blocks(runtime: Runtime, gpu: &str, project: &Project) -> Command {
    let twin =
        |name| format!("extern \"C\" __global__ void {name}(int *x) {{ x[blockIdx.x] = 1; }}\n");
    project.write("twins.hip", ["plain", "sync_itself"].map(twin).concat());
    hipkiln()
        .args(["build", "twins.hip", "-t", "host"])
        .current_dir(project.path(""))
        .run()
        .ok();
    let mut run = runtime.command("examples/blocks", gpu);
    run.env(
        "MOCK_GPU_HOST_MODULES",
        project.path("kernels/twins/host.co"),
    )
    .arg(project.path("code"));
    run
}

#[test]
fn just_the_kernels_that_reach_a_grid_barrier_are_cooperative() {
    let project = Project::default();
    for target in ["gfx90a", "gfx1030", "gfx1100"] {
        for options in ["-O0", "-O3", "-O3 -mcode-object-version=5"] {
            let flags = format!("-nogpuinc --offload-arch={target} {options}");
            assert_eq!(
                cooperative_kernels(&compile(&project, SOURCE, &flags)),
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
    let project = Project::default();
    let text = SOURCE.replace("(*unknown)(int *);", "(*unknown)(int *) = outer;");
    for target in ["gfx90a", "gfx1100"] {
        let code = compile(
            &project,
            &text,
            &format!("-nogpuinc --offload-arch={target}"),
        );
        let found = cooperative_kernels(&code);
        assert!(found.contains(&"plain_pointer".into()) && !found.contains(&"plain".into()));
    }
}

#[test]
fn a_grid_barrier_is_found_in_ptx_and_in_host_modules() {
    let project = Project::default();
    let text = r#"
        #include <hip/hip_cooperative_groups.h>
        namespace cg = cooperative_groups;
        #define KERNEL extern "C" __global__ void
        #define APART __device__ __attribute__((noinline))
        APART int inner() { cg::this_grid().sync(); return cg::this_grid().size(); }
        APART void outer(int *x) { *x = inner(); }
        APART void any_group(cg::thread_group group) { group.sync(); }
        __device__ void (*unknown)(int *) = outer;
        KERNEL plain(int *x) { any_group(cg::this_thread_block()); *x = cg::this_grid().size(); }
        KERNEL sync_itself(int *x) { *x = 1; cg::this_grid().sync(); ++*x; }
        KERNEL sync_in_a_call(int *x) { outer(x); }
        KERNEL sync_by_a_pointer(int *x) { unknown(x); }
    "#;
    project.write("k.hip", text);
    for flags in ["", "-- -O0"] {
        project
            .sh(&format!("hipkiln build k.hip -t host,sm_90 {flags}"))
            .ok();
        for file in ["host.co", "sm_90.co"] {
            let found = cooperative_kernels(&project.path("kernels/k").join(file));
            let expected = ["sync_by_a_pointer", "sync_in_a_call", "sync_itself"];
            assert_eq!(found, expected, "{file} {flags}");
        }
    }
}

mod full {
    use super::*;

    #[test]
    fn a_kernel_that_synchronises_its_grid_gets_the_hidden_argument() {
        let project = Project::default();
        let text = "#include <hip/hip_runtime.h>\n#include <hip/hip_cooperative_groups.h>\n\
        extern \"C\" __global__ void sync_itself(int *x) { cooperative_groups::this_grid().sync(); }";
        compile(&project, text, "--offload-arch=gfx1100");
        for runtime in [Runtime::Hip57, Runtime::Hip63, Runtime::Hip72] {
            let mut run = blocks(runtime, "gfx1100", &project);
            let said = run
                .args(["sync_itself", "4"])
                .env_remove("MOCK_GPU_LOG")
                .run()
                .ok()
                .shows(&["4 blocks ran"])
                .text();
            // It follows the one pointer and six other hidden arguments, of 16 digits each.
            let (_, arguments) = said.split_once("kernarg=").unwrap();
            assert_ne!(&arguments[7 * 16..8 * 16], "0".repeat(16));
        }
    }

    #[test]
    fn a_cooperative_launch_that_cannot_be_had_is_refused() {
        let project = Project::default();
        compile(
            &project,
            &SOURCE.replace("unknown(x);", ""),
            "-nogpuinc --offload-arch=gfx90a",
        );
        for (runtime, arguments, cause) in [
            (Runtime::Hip52, &["4"][..], "no cooperative launch"),
            (Runtime::Hip63, &[MANY], "100000 blocks must run at once"),
            (Runtime::Hip63, &["4", "captured"], "outside the capture"),
        ] {
            let mut run = blocks(runtime, "gfx90a", &project);
            run.arg("sync_itself")
                .args(arguments)
                .run()
                .exits(1)
                .shows(&["synchronise its whole grid", cause]);
        }
    }

    #[test]
    fn other_kernels_keep_their_ordinary_launches() {
        let project = Project::default();
        compile(&project, SOURCE, "-nogpuinc --offload-arch=gfx90a -O0");
        for arguments in [&["plain", MANY][..], &["sync_itself", MANY, "ordinary"]] {
            blocks(Runtime::Hip63, "gfx90a", &project)
                .args(arguments)
                .run()
                .ok()
                .shows(&["100000 blocks ran"]);
        }
    }
}
