//! Kernels on demand: deferring them, running such programs on the mock GPU, `fill` and `record`.

mod building;
mod filling;

mod full {
    mod calls;
    mod running;
}

use hipkiln_tests::{Project, Toolchain};
use serde_json::Value;

const TWO_KERNELS: &str = "extern \"C\" __global__ void a(int *x) { *x = 1; }
template <int N> __global__ void b(int *x) { *x = N; }
template __global__ void b<2>(int *);
";
const B: &str = "_Z1bILi2EEvPi";

/// `$CC` compiles `k.hip` for gfx90a, without HIP's headers.
fn project(source: &str, toolchain: Toolchain) -> Project {
    let mut project = Project::without_hip(&[("k.hip", source)]).on(toolchain);
    let line = format!(
        "{} {} -O2 -fPIC --offload-arch=gfx90a -cuid=1 -c",
        project.env["CLANG"], project.env["QUICK"]
    );
    project.env.insert("CC", line);
    project
}

/// The deferred passes that `inspect` finds in a file.
fn passes(project: &Project, file: &str) -> Vec<Value> {
    let found = project.sh(&format!("hipkiln inspect --json {file}")).ok();
    found.json()["deferred"].as_array().unwrap().clone()
}

/// The names of the symbols that are generated, or that are not.
fn symbols(project: &Project, file: &str, generated: bool) -> Vec<String> {
    let mut names = Vec::new();
    for pass in passes(project, file) {
        for symbol in pass["symbols"].as_array().unwrap() {
            if symbol["generated"] == generated {
                names.push(symbol["name"].as_str().unwrap().into());
            }
        }
    }
    names.sort();
    names
}
