//! `hipkiln build` and `hipkiln-build`, end to end.

mod basics;
mod bindings;
mod budget;
mod cache;
mod cargo;
mod doctor;
mod drivers;
mod eviction;
mod faults;
mod foreign_files;
mod generated;
mod generators;
mod headers;
mod hidden_inputs;
mod intercept;
mod jobserver;
mod launcher;
mod lost_state;
mod manifest;
mod moved;
mod named_headers;
mod plan;
mod processes;
mod relocatable;
mod remote;
mod stages;
mod stale;
mod stand_in;
mod switches;
mod target_flags;
mod targets;
mod temporaries;
mod unit_ids;

use hipkiln_object::CodeObject;
use hipkiln_tests::project::Project;

/// A source whose kernel is called whatever `name` expands to.
fn kernel(before: &str, name: &str) -> String {
    format!(
        "#include <hip/hip_runtime.h>\n{before}\nextern \"C\" __global__ void {name}(float *x) {{ x[threadIdx.x] = sinf(x[0]); }}\n"
    )
}

/// A source whose kernel is called whatever `NAME` expands to. Without HIP's headers a compile
/// takes a twentieth of the time.
fn bare(before: &str) -> String {
    format!("{before}\nextern \"C\" __attribute__((global)) void NAME() {{}}\n")
}

/// A project with a short substitute for HIP's headers, which keeps its compiles quick. `$QUICK` has
/// the flags that choose it.
fn without_hip(files: &[(&str, &str)]) -> Project {
    let (mut project, wrapper) = (Project::with(files), "__clang_hip_runtime_wrapper.h");
    project.write(
        &format!("runtime/include/{wrapper}"),
        include_str!("generated/runtime.h"),
    );
    project.write("runtime/include/hip/hip_runtime.h", "#pragma once\n");
    let folder = project.path("runtime").display().to_string();
    let flags = format!("-nogpuinc -nogpulib -resource-dir {folder} -include {wrapper}");
    project.env.insert("QUICK", flags);
    project
}

/// The names of the kernels in a built file, sorted.
#[track_caller]
fn kernels_in(project: &Project, file: &str) -> Vec<String> {
    let kernels = CodeObject::parse(&project.read(file)).unwrap().kernels;
    let mut names: Vec<String> = kernels.into_iter().map(|kernel| kernel.name).collect();
    names.sort();
    names
}
