//! A release's library with deferred kernels, and its module from Tensile.

use super::copy_of;

#[test]
fn its_containers_and_its_part_are_read() {
    let found = copy_of("deferred").sh("hipkiln inspect deferred.so").ok();
    found.shows(&[
        "generated  kernels_a",
        "deferred   kernels_b",
        "deferred   files_a",
    ]);
}

#[test]
fn its_module_is_read() {
    let found = copy_of("module").sh("hipkiln inspect grid.co").ok();
    found.shows(&["deferred   small", "deferred   large"]);
}

/// Debian's clang or Python may have been updated since, which must be all that can stand in the way.
#[test]
fn its_kernels_can_be_generated() {
    for (folder, file, jobs) in [("deferred", "deferred.so", 2), ("module", "grid.co", 1)] {
        let project = copy_of(folder);
        let filled = project.sh("TENSILE_LOG=written hipkiln fill -j1 .");
        if !filled.err.contains("was built, has changed") {
            assert_eq!(filled.ok().ran("generate").len(), jobs);
            let found = project.sh(&format!("hipkiln inspect {file}")).ok();
            assert!(found.out.contains("  generated  ") && !found.out.contains("  deferred   "));
        }
    }
}
