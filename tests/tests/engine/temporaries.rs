//! Temporary folders go, however their process ends.

use std::os::unix::process::CommandExt;
use std::process::Child;

use hipkiln_tests::{Project, bare, wait_until};

/// Its compiler says that it has started, and then waits.
fn project() -> Project {
    let mut project = Project::with(&[("k.hip", &bare("#define NAME k")), ("../tmp/.keep", "")]);
    project.around_clang("[ -e go ] || { touch started; exec sleep 100; }", "");
    project.set_path("TMPDIR", "../tmp");
    project
}

const CC: &str = "hipkiln cc $HIPKILN_CLANG -nogpuinc -nogpulib --offload-arch=gfx90a \
    --cuda-device-only -c k.hip -o k.o";

fn start(project: &Project, line: &str) -> Child {
    let mut shell = project.command("sh");
    let child = shell
        .args(["-c", &format!("exec {line}")])
        .process_group(0)
        .spawn()
        .unwrap();
    wait_until(|| project.path("started").exists());
    child
}

fn left_in(project: &Project, folder: &str) -> String {
    project
        .sh(&format!("find {folder} -mindepth 1 -maxdepth 1 -type d"))
        .out
}

#[test]
fn a_killed_command_leaves_nothing_in_tmpdir() {
    for line in [CC, &format!("hipkiln run -- {CC}")] {
        let project = project();
        let mut child = start(&project, line);
        assert_ne!(left_in(&project, "../tmp"), "");
        project.sh(&format!("kill -KILL -- -{}", child.id())).ok();
        child.wait().unwrap();
        wait_until(|| left_in(&project, "../tmp").is_empty());
    }
}

#[test]
fn the_next_build_removes_what_a_killed_one_left_in_its_output() {
    let project = project();
    let line = "hipkiln build k.hip -q -t gfx90a -- -nogpuinc";
    let mut child = start(&project, line);
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(left_in(&project, "kernels").contains(".hipkiln-scratch-"));
    project.sh(&format!("touch go; {line}")).ok();
    assert_eq!(left_in(&project, "kernels"), "kernels/k\n");
}

mod full {
    use super::*;

    #[test]
    fn the_next_compile_removes_what_the_death_of_every_process_left() {
        let project = project();
        // The end of the namespace's first process kills all the others at once.
        let line = format!("unshare --map-root-user --pid --mount-proc --kill-child {CC}");
        let mut child = start(&project, &line);
        child.kill().unwrap();
        child.wait().unwrap();
        project
            .sh("flock ../tmp/.hipkiln-scratch-*/.hipkiln-temporary touch go")
            .ok();
        assert_ne!(left_in(&project, "../tmp"), "");
        project.sh(CC).ok();
        assert_eq!(left_in(&project, "../tmp"), "");
    }
}
