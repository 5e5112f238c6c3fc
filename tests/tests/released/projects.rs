//! The release's manifest and cache.

use hipkiln_tests::{CLANG, Project};

use super::copy_of;

#[track_caller]
fn only_kernel(project: &Project, file: &str) -> String {
    let mut kernels = project.kernels_in(file);
    assert_eq!(kernels.len(), 1);
    kernels.remove(0)
}

#[test]
fn every_key_of_a_manifest_has_its_effect() {
    let mut project = copy_of("project");
    project.build("");
    assert_eq!(
        project.sh("cd kernels; echo */*.co").out,
        "fill_float_2/gfx90a.co fill_int_2/gfx90a.co generated/gfx1100.co\n"
    );
    assert_eq!(
        only_kernel(&project, "kernels/fill_int_2/gfx90a.co"),
        "fill_int_2_3"
    );
    let generated = "kernels/generated/gfx1100.co";
    assert_eq!(only_kernel(&project, generated), "made_gfx1100_gfx1100_7");

    project.write("steps/one.txt", "8");
    project.build("");
    assert_eq!(only_kernel(&project, generated), "made_gfx1100_gfx1100_8");
    project.env.insert("GENERATED_PREFIX", "other".into());
    project.build("");
    assert_eq!(only_kernel(&project, generated), "other_gfx1100_gfx1100_8");
}

/// The line that filled the release's cache. No path in it depends on the machine.
fn compile_beside_old_cache(project: &Project) -> String {
    project
        .sh(&format!(
            "cp -r \"$RELEASED\"/cache ../cache && mkdir -p include && unset ROCM_PATH &&
             hipkiln cc {CLANG} -x hip --offload-arch=gfx90a --cuda-device-only \
             --no-gpu-bundle-output -fuse-cuid=none -nogpuinc -nogpulib -O3 -Iinclude \
             '-DHAS_OPTION=__has_include(<option.h>)' -c k.hip -o k.co"
        ))
        .ok();
    only_kernel(project, "k.co")
}

#[test]
fn builds_work_beside_an_old_cache() {
    let project = copy_of("stale");
    assert_eq!(compile_beside_old_cache(&project), "without_option");
    let arguments = "k.hip -t gfx90a -- -nogpuinc -DHAS_OPTION=1";
    project.build(arguments);
    assert_eq!(only_kernel(&project, "kernels/k/gfx90a.co"), "with_option");
    assert!(project.build(arguments).all_cached());
    project.sh("hipkiln cache verify").ok();
}

#[test]
fn a_wrong_entry_of_an_old_cache_is_no_hit() {
    let project = copy_of("stale");
    project.write("include/option.h", "");
    assert_eq!(compile_beside_old_cache(&project), "with_option");
}
