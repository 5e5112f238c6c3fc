//! The hook reaches every Python below `hipkiln run`, and disturbs none.

use std::process::Command;

use hipkiln_tests::{Project, Run, binary, command};

use super::python::{python, python_project, run_python};

#[test]
fn other_programs_see_no_change_even_in_their_sitecustomize() {
    let project = python_project();
    project.write("theirs/sitecustomize.py", "owner = 'theirs'\n");
    let script = "import gc, os, signal, sitecustomize, sys, threading\n\
        print(sitecustomize.owner, sorted(set(sys.modules) - {'hipkiln_hook'}))\n\
        print(gc.get_threshold(), signal.getsignal(15), threading.active_count(), end='.')";
    let run = |command: &mut Command| {
        command
            .args(["-c", script])
            .env("PYTHONPATH", project.path("theirs"));
        command.run().ok().text()
    };
    let plain = run(&mut command(python()));
    let hooked = run(&mut run_python(&project, "--tensile"));
    assert!(
        plain.starts_with("theirs") && hooked.starts_with(&plain),
        "{plain}\n{hooked}"
    );
    assert!(hooked.contains("--tensile met no generator"), "{hooked}");
}

#[test]
fn a_run_within_a_run_still_reaches_the_hidden_sitecustomize() {
    let project = python_project();
    project.write(
        "theirs/sitecustomize.py",
        "print('theirs ran')\nimport missing_module\n",
    );
    let mut command = project.hipkiln("run --");
    command
        .arg(binary())
        .args(["run", "--"])
        .arg(python())
        .args(["-c", "pass"]);
    let text = command
        .env("PYTHONPATH", project.path("theirs"))
        .run()
        .ok()
        .text();
    assert_eq!(text.matches("theirs ran").count(), 1, "{text}");
    assert!(text.contains("missing_module"), "{text}");
}

fn hooks_file(project: &Project) -> String {
    let mut command = run_python(project, "");
    command.args(["-c", "import hipkiln_hook; print(hipkiln_hook.__file__)"]);
    command.run().ok().out.lines().next().unwrap().to_owned()
}

#[test]
fn the_hook_keeps_its_place_between_runs() {
    let project = python_project();
    assert_eq!(hooks_file(&project), hooks_file(&project));
}

#[test]
fn the_hook_needs_no_cache() {
    let mut project = python_project();
    project.set_path("HIPKILN_CACHE", "/proc/none");
    assert!(hooks_file(&project).ends_with("hipkiln_hook/__init__.py"));
}

#[test]
fn a_program_that_has_lost_the_hooks_files_can_still_use_joblib() {
    let project = python_project();
    let script = "import os, shutil; shutil.rmtree(os.environ['PYTHONPATH'].split(':')[0])\n\
        import joblib; print('gave', joblib.Parallel(2, 'threading')([joblib.delayed(abs)(-3)]))";
    assert!(
        run_python(&project, "")
            .args(["-c", script])
            .run()
            .ok()
            .text()
            .contains("gave [3]")
    );
}
