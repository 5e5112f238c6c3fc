//! hipkiln removes or replaces only the files that it can tell it wrote, and its outputs.

use hipkiln_tests::{Project, bare};

const BUILD: &str = "k.hip -o . -t";
const PORTABLE: &str = "extern \"C\" __global__ void k() {}\n";

fn project() -> Project {
    Project::with(&[("k.hip", &bare("#define NAME k"))])
}

fn build(project: &Project, targets: &str) {
    project.build(&format!("{BUILD} {targets} --no-cache -- -nogpuinc"));
}

#[test]
fn the_caches_upkeep_leaves_other_files() {
    let hash = "ab".repeat(31);
    let project = Project::with(&[("k.hip", PORTABLE)]);
    let theirs = [
        "v2/CACHEDIR.TAG",
        "v2/results/run.csv",
        "v5/files/2026/notes.txt",
        &format!("v5/blobs/ab/{hash}"),
        "v5/include/api/api.h",
        "v5/tmp/old.txt",
        "v5/size",
        "v5/counts",
    ];
    for name in theirs {
        project.write(format!("../cache/{name}"), "theirs");
    }
    project
        .sh("touch -d 2020-01-01 ../cache/v5/tmp/old.txt")
        .ok();
    project
        .sh("HIPKILN_CACHE_SIZE=1K hipkiln build k.hip -t host")
        .ok();
    project.build("k.hip -t host");
    project
        .sh("hipkiln cache verify && hipkiln cache trim 0 && hipkiln cache clear")
        .ok();
    for name in theirs {
        assert_eq!(project.text(format!("../cache/{name}")), "theirs", "{name}");
    }
    assert_eq!(
        project
            .sh("find ../cache -mindepth 3 -name '*.hipkiln-cache'")
            .out,
        ""
    );
}

#[test]
fn only_a_folder_that_hipkiln_made_is_kept_out_of_backups() {
    let project = project();
    project.write("theirs/v5/notes.txt", "");
    for cache in ["theirs", "ours"] {
        project.build(&format!("k.hip -t gfx90a --cache {cache} -- -nogpuinc"));
    }
    assert_eq!(
        project.sh("find . -name CACHEDIR.TAG").out,
        "./ours/v5/CACHEDIR.TAG\n"
    );
}

#[test]
fn the_code_of_a_dropped_target_goes_only_if_a_build_wrote_it() {
    let project = project();
    build(&project, "gfx906,gfx908,gfx90a");
    project.write("k/gfx908.co", "patched");
    project.write("k/gfx942.co", "a vendor's");
    build(&project, "gfx90a");
    assert_eq!(project.sh("ls k").out, "gfx908.co\ngfx90a.co\ngfx942.co\n");
}

#[test]
fn a_build_for_the_host_removes_a_bundle_only_if_a_build_wrote_it() {
    let project = Project::with(&[("k.hip", PORTABLE)]);
    project.write("k.hipfb", "theirs");
    project.build(&format!("{BUILD} host"));
    assert_eq!(project.text("k.hipfb"), "theirs");
    project.build(&format!("{BUILD} gfx90a"));
    project.build(&format!("{BUILD} host"));
    assert!(!project.path("k.hipfb").exists());
}

#[test]
fn a_folder_with_the_name_of_a_temporary_one_stays() {
    let project = project();
    let theirs = [".gen-proto/api.h", ".hipkiln-scratch-notes/today.txt"];
    for name in theirs {
        project.write(name, "theirs");
    }
    build(&project, "gfx90a");
    assert_eq!(theirs.map(|name| project.text(name)), ["theirs"; 2]);
}
