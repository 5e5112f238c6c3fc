//! Objects that link without hipkiln link with it.

use hipkiln_tests::{Project, Toolchain};

const DEVICE_ONLY: &str = "extern \"C\" int hipLaunchKernel(...);\n\
                           __attribute__((device)) void twice(float *x) { *x *= 2; }\n";
const COMPILE: &str = "hipkiln cc $CLANG -nogpuinc -nogpulib -O2";

/// Runs `line` in the folders `gfx90a` and `gfx942`, with `$name` set, and links the two `k.o`.
#[track_caller]
fn links_in_two_folders(project: &Project, line: &str) {
    project
        .sh(&format!(
            "set -e; top=$PWD; for name in gfx90a gfx942; do mkdir -p $name; (cd $name; {line}); done
             ld -r gfx*/k.o -o both.o"
        ))
        .ok();
}

#[test]
fn objects_may_differ_only_in_their_target() {
    for toolchain in Toolchain::all() {
        let project = Project::with(&[("k.hip", DEVICE_ONLY)]).on(toolchain);
        links_in_two_folders(
            &project,
            &format!("{COMPILE} --offload-arch=$name -c $top/k.hip"),
        );
    }
}

#[test]
fn objects_below_a_base_folder_may_differ_only_in_an_include_folder() {
    let project = Project::with(&[("k.hip", DEVICE_ONLY)]);
    let compile = format!("HIPKILN_BASE_DIR=$top {COMPILE} --offload-arch=gfx90a -c $top/k.hip");
    links_in_two_folders(&project, &format!("{compile} -I/opt/$name"));
    links_in_two_folders(
        &project,
        &format!("cd ..; {compile} -I$top/$name; mv k.o $name"),
    );
}

#[test]
fn an_older_clangs_sources_may_differ_only_in_their_folder() {
    let project = Project::with(&[("gfx90a/k.hip", DEVICE_ONLY), ("gfx942/k.hip", DEVICE_ONLY)]);
    links_in_two_folders(
        &project,
        &format!("{COMPILE} --offload-arch=gfx90a -c k.hip"),
    );
}

mod full {
    use super::*;

    #[test]
    fn a_newer_clangs_object_is_the_same_in_every_folder() {
        let files = [("one/k.hip", DEVICE_ONLY), ("two/k.hip", DEVICE_ONLY)];
        let project = Project::with(&files).on(Toolchain::Clang23);
        for folder in ["one", "two"] {
            project
                .sh(&format!(
                    "cd {folder}; {COMPILE} --offload-arch=gfx942 -c k.hip"
                ))
                .ok();
        }
        assert!(project.read("one/k.o") == project.read("two/k.o"));
    }

    #[test]
    fn passes_without_an_id_agree_on_a_static_variables_name() {
        let source = "extern \"C\" int hipLaunchKernel(...);\n\
                  static __attribute__((device)) int v = 1;\nvoid *address() { return &v; }\n";
        let project = Project::with(&[("k.hip", source)]);
        let line = format!("{COMPILE} -fgpu-rdc -fuse-cuid=none -c k.hip --offload-arch=gfx90a");
        let names = project.sh(&format!(
            "{line} && cp k.hip copy && mv copy k.hip && {line},gfx942 &&
         grep -ao '_ZL1v.static.[0-9a-f]*_' k.o | sort -u"
        ));
        assert_eq!(names.ok().out.lines().count(), 1);
    }
}
