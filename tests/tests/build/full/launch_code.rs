//! Sources that hold a whole program, of which `host` runs the kernels.

use hipkiln::{Device, Grid, HostOptions};
use hipkiln_tests::{CLANG, Project, Run, load_example};

/// Runs a kernel of the module `k` in one block, and gives the numbers that it was handed.
pub fn run_on(
    wave_size: u32,
    project: &Project,
    kernel: &str,
    threads: u32,
) -> hipkiln::Result<Vec<i32>> {
    let mut options = HostOptions::default();
    options.wave_size = wave_size;
    let device = Device::host_with(options)?;
    // SAFETY: a compiler has just made the file.
    let module = unsafe { device.load_file(project.path("kernels/k/host.co"))? };
    let mut numbers = device.upload(&Vec::from_iter(0..threads as i32))?;
    let kernel = module.kernel(kernel)?;
    let grid = Grid::new([1], [threads]).shared_bytes(4 * threads as usize);
    // SAFETY: each of these kernels keeps to one number for each thread.
    unsafe { kernel.launch(grid, (&mut numbers,))? };
    numbers.to_vec()
}

const PROGRAM: &str = r#"#include <hip/hip_runtime.h>
#include <stdexcept>
#include <vector>

struct Three { static constexpr int value = 3; };
__device__ int negate(int x) { return -x; }
template <class By> __global__ void scale(int *x) { x[threadIdx.x] *= By::value; }
template <int (*f)(int)> __global__ void apply(int *x) { x[threadIdx.x] = f(x[threadIdx.x]); }
template <class F> __global__ void each(F f) { f(threadIdx.x); }
static __global__ void add_one(int *x) { x[threadIdx.x]++; }

void defined_elsewhere(int *);

int main() {
    std::vector<int> numbers(4);
    int *x;
    if (hipMalloc(&x, 16) != hipSuccess)
        throw std::runtime_error("<<<no memory>>>");
    scale<Three><<<1, dim3(4)>>>(x);
    hipLaunchKernelGGL(HIP_KERNEL_NAME(apply<negate>), 1, 4, 0, 0, x);
    add_one<<<numbers.size() >> 2, 4, 0, nullptr>>>(x);
    each<<<1, 4>>>([=] __device__(int i) { x[i] = 0; });
    defined_elsewhere(x);
    return hipMemcpy(numbers.data(), x, 16, hipMemcpyDeviceToHost);
}
"#;

#[test]
fn the_host_runs_the_kernels_that_a_program_launches() {
    for compiler in ["g++", CLANG] {
        let mut project = Project::with(&[("k.hip", PROGRAM)]);
        project.env.insert("CXX", compiler.into());
        project.build("k.hip -t host");
        let run = |kernel| run_on(64, &project, kernel, 4).unwrap();
        assert_eq!(run("scale<Three>"), [0, 3, 6, 9]);
        assert_eq!(run("apply<&negate(int)>"), [0, -1, -2, -3]);
        assert_eq!(run("add_one"), [1, 2, 3, 4]);
    }
}

#[test]
fn a_program_builds_for_nvidia_and_for_the_checker() {
    let mut project = Project::with(&[("k.hip", PROGRAM)]);
    project.env.insert("HIPKILN_CHECK", "1".into());
    project.build("k.hip -t host,sm_90");
    assert!(project.text("kernels/k/sm_90.co").contains("add_one"));
    let found = run_on(64, &project, "add_one", 2);
    assert_eq!(found.unwrap(), [1, 2]);
}

#[test]
fn an_edited_header_of_a_program_is_seen() {
    let text = "#include \"by.h\"\n__global__ void k(int *x) { *x = BY; }\n\
        void launch() { k<<<1, 1>>>(nullptr); }";
    let project = Project::with(&[("k.hip", text)]);
    for by in [1, 22] {
        project.write("by.h", format!("#define BY {by}\n"));
        project.build("k.hip -t host");
        assert_eq!(run_on(64, &project, "k", 1).unwrap(), [by]);
    }
}

#[test]
fn a_kernel_cannot_do_what_only_launch_code_can() {
    for (body, cause) in [
        ("hipFree(x);", "hipFree"),
        ("other<<<1, 1>>>();", "__hipPushCallConfiguration"),
        ("if (*x) throw 1;", "throws an exception"),
    ] {
        let text = format!("__global__ void other() {{}}\n__global__ void k(int *x) {{ {body} }}");
        Project::with(&[("k.hip", &text)])
            .sh("hipkiln build k.hip -t host")
            .says(1, &[cause]);
    }
}

#[test]
fn a_mistake_in_a_program_is_reported_once_at_its_line() {
    let text = "__global__ void k() {}\nvoid launch() { k<<<1,\n1>>>();\nmisspelt(); }";
    let ran = Project::with(&[("k.hip", text)])
        .sh("hipkiln build k.hip -t host")
        .says(1, &["k.hip:4:", "misspelt"]);
    assert_eq!(ran.err.matches(": error: ").count(), 2, "{}", ran.err);
}

#[test]
fn a_kernels_output_has_appeared_when_it_has_ended() {
    let text = "#include <hip/hip_runtime.h>\n\
        extern \"C\" __global__ void saxpy(float a, const float *x, float *, unsigned) {\n\
        printf(\"thread %d has %.1f\\n\", (int)threadIdx.x, a * *x); }";
    let project = Project::with(&[("k.hip", text)]);
    project.build("k.hip -t host,sm_90");
    let mut load = project.command(load_example());
    load.arg("kernels/k/host.co").env("HIPKILN_BACKEND", "host");
    let out = load.run().ok().out;
    assert!(out.starts_with("thread 0 has 6.0\n"), "{out}");
    assert!(out.ends_with("host [1.0]\n"), "{out}");
}
