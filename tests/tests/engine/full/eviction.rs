//! Whatever happens to the cache during a build can only cost time.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use hipkiln_tests::{CLANG, Project, bare, kernel, wait_until};

/// A module of two generated files, of which the second depends on `late.h`.
fn generated() -> Project {
    let manifest = "[[module]]\nname = 'm'\ngenerate = ['cp', 'a.hip', 'b.hip', '{out}']\nflags = ['-nogpuinc', '-I.']\n";
    Project::with(&[
        ("kiln.toml", manifest),
        ("a.hip", &bare("#define NAME a")),
        ("b.hip", &bare("#include <late.h>")),
        ("late.h", "#define NAME b"),
    ])
}

#[test]
fn a_part_that_is_evicted_before_its_link_is_made_again() {
    let mut project = generated();
    project.around_clang(
        "[ ! -e ../../../../armed ] || hipkiln cache trim 0 >/dev/null",
        "",
    );
    project.build("-t gfx90a -j1");
    project
        .sh("touch armed; echo '#define NAME c' >late.h")
        .ok();
    // The first file is a hit, and has gone by the time that the second has been compiled.
    let ran = project.build("-t gfx90a -j1");
    assert_eq!((ran.ran("compile").len(), ran.jobs().len()), (2, 4));
    assert_eq!(project.kernels_in("kernels/m/gfx90a.co"), ["a", "c"]);
}

#[test]
fn a_signal_ends_the_reported_wait_for_a_stopped_builds_header() {
    let mut project = Project::with(&[("a.hip", ""), ("b.hip", ""), ("c.hip", "")]);
    project.around_clang(
        "if mkdir $UNSEEN_DIR/once 2>/dev/null; then touch stopped; kill -STOP $PPID; fi",
        "",
    );
    let start = |out: &str| {
        let line = format!("exec hipkiln build ?.hip -t gfx90a -o {out} 2>{out}.said");
        project
            .command("sh")
            .args(["-c", &line])
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    };
    let mut first = start("first");
    wait_until(|| project.path("stopped").exists());
    let mut second = start("second");
    wait_until(|| {
        project
            .text("second.said")
            .contains("waiting for another build, which is making")
    });
    project.sh(&format!("kill -TERM {}", second.id())).ok();
    assert_eq!(second.wait().unwrap().signal(), Some(libc::SIGTERM));
    first.kill().unwrap();
    first.wait().unwrap();
}

#[test]
fn a_cache_that_keeps_being_cleared_fails_neither_side() {
    let project = generated();
    project.write("k.hip", kernel("", "k"));
    let script = format!(
        "hipkiln build -t gfx90a,gfx942 -j4 && hipkiln build k.hip -t host -o host && \
         hipkiln cc {CLANG} -nogpuinc --offload-arch=gfx90a --offload-arch=gfx942 --cuda-device-only -c a.hip -o a.hipfb &
         while kill -0 $! 2>/dev/null; do hipkiln cache clear >/dev/null || exit; sleep 0.02; done; wait $!"
    );
    let ran = project.sh(&script).ok();
    assert!(!ran.err.contains("without the cache"), "{}", ran.err);
    assert_eq!(project.kernels_in("kernels/m/gfx942.co"), ["a", "b"]);
    assert_eq!(project.kernels_in("host/k/host.co"), ["k"]);
    project
        .sh("hipkiln cache clear && [ ! -e ../cache/*/include ]")
        .ok();
}

#[test]
fn a_full_or_read_only_cache_still_gives_its_hits() {
    let project = generated();
    project.write("k.hip", kernel("", "k"));
    let cc = format!(
        "hipkiln cc {CLANG} -nogpuinc -I. --offload-arch=gfx90a --offload-arch=gfx942 --cuda-device-only -c"
    );
    for (spoil, cause) in [
        ("! cat /dev/zero >disk/filler 2>/dev/null", "No space left"),
        ("mount -o remount,ro disk", "Read-only"),
    ] {
        let script = format!(
            "set -e; rm -rf kernels; mkdir -p disk; mount -t tmpfs -o size=2m none disk
             export HIPKILN_CACHE=$PWD/disk
             hipkiln build -t gfx90a; rm -r kernels
             {spoil}
             {cc} b.hip -o ours; {} b.hip -o plain -fuse-cuid=none; grep -q b.kd ours
             hipkiln build k.hip -t host -o host
             hipkiln build -t gfx90a,gfx942",
            cc.trim_start_matches("hipkiln cc ")
        );
        project.write("script", &script);
        let ran = project
            .sh("unshare --map-root-user --mount bash script")
            .says(0, &["were not cached", cause]);
        assert_eq!(ran.ran("compile"), ["m gfx942"; 2], "{cause}");
        assert_eq!(project.kernels_in("kernels/m/gfx942.co"), ["a", "b"]);
    }
}
