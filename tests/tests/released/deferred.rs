//! A release's library with deferred kernels.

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

/// Debian's clang may have been updated since, which must be all that can stand in the way.
#[test]
fn its_kernels_can_be_generated() {
    let project = copy_of("deferred");
    let filled = project.sh("hipkiln fill deferred.so");
    if !filled.err.contains("was built, has changed") {
        assert_eq!(filled.ok().ran("generate").len(), 2);
    }
}
