//! `hipkiln build` and `hipkiln-build`, end to end.

mod basics;
mod budget;
mod cache;
mod cargo;
mod doctor;
mod faults;
mod generated;
mod headers;
mod jobserver;
mod launcher;
mod manifest;
mod plan;
mod processes;
mod stale;
mod stand_in;
mod targets;

use hipkiln_object::CodeObject;
use hipkiln_tests::project::Project;

/// A source whose kernel is called whatever `name` expands to.
fn kernel(before: &str, name: &str) -> String {
    format!(
        "#include <hip/hip_runtime.h>\n{before}\nextern \"C\" __global__ void {name}(float *x) {{ x[threadIdx.x] = sinf(x[0]); }}\n"
    )
}

/// The names of the kernels in a built file, sorted.
#[track_caller]
fn kernels_in(project: &Project, file: &str) -> Vec<String> {
    let kernels = CodeObject::parse(&project.read(file)).unwrap().kernels;
    let mut names: Vec<String> = kernels.into_iter().map(|kernel| kernel.name).collect();
    names.sort();
    names
}
