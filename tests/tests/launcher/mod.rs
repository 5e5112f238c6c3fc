//! `hipkiln cc`, and the ways in which `hipkiln run` leads a build's compiles to it.

mod cc;
mod host_first;
mod intercept;
mod map_paths;
mod observed;
mod only_targets;
mod options;
mod relocatable;
mod targets;
mod unchanged;
mod unit_ids;

mod full {
    mod drivers;
    mod neighbours;
}

use hipkiln_tests::{Project, Ran};

/// Needs none of HIP's headers, and pins the unit's id, so that whole objects can be compared.
const LINE: &str = "$CLANG -nogpuinc -nogpulib -O2 -cuid=1 -c";

/// Compiles with these further arguments through the launcher, and insists on the plain object.
#[track_caller]
fn as_plain(project: &Project, arguments: &str) -> Ran {
    let ran = project
        .journalled(&format!("hipkiln cc {LINE} {arguments} -o k.o"))
        .ok();
    let ours = project.read("k.o");
    project.sh(&format!("{LINE} {arguments} -o k.o")).ok();
    assert!(
        ours == project.read("k.o"),
        "another object for {arguments}"
    );
    ran
}
