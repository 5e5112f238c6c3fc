//! `--tensile` with a generator that hipkiln does not know, whose whole run is traced and cached.

use hipkiln_tests::{Project, Ran};

use super::python::{fixture, python};

/// It runs its argument in a shell, as a task of joblib's.
const MAIN: &str = "import os, sys, joblib
print('generating')
sys.exit(any(joblib.Parallel(2, 'threading')([joblib.delayed(os.system)(sys.argv[1])])))
";

fn project() -> Project {
    let mut project = Project::with(&[
        ("gen/tensilelite/TensileCreateLibrary/__init__.py", ""),
        ("gen/tensilelite/TensileCreateLibrary/__main__.py", MAIN),
        ("in/a", "one\n"),
        ("in/b", "two\n"),
        ("in/list/x", ""),
    ]);
    let path = format!("{}:gen", fixture("without_numpy").display());
    project.env.extend([
        ("PYTHON", python().display().to_string()),
        ("PYTHONPATH", path),
    ]);
    project
}

/// Runs the generator with this script, after `before`, with its earlier output gone.
fn generate(project: &Project, before: &str, script: &str) -> Ran {
    project.sh(&format!(
        "rm -rf out; {before}\n\
         hipkiln run --tensile -- $PYTHON -m tensilelite.TensileCreateLibrary 'mkdir out; {script}'"
    ))
}

fn is_hit(ran: Ran) -> bool {
    let ran = ran.ok();
    assert!(
        ran.out.is_empty() || ran.out.starts_with("generating\n"),
        "{ran:?}"
    );
    ran.err.contains("runs: 0 made, 1 cached")
}

#[test]
fn a_replay_leaves_the_files_as_the_run_did() {
    let project = project();
    let script = "mkdir -p out/new/inner; cat in/a >out/new/inner/k; chmod 750 out/new/inner/k; \
        mv out/new out/moved; ln -s moved out/link; echo x >out/gone; rm out/gone; \
        date +%N >out/time; rm in/b; echo more >>in/list/x";
    let restore = "echo two >in/b; : >in/list/x";
    let state =
        || project.sh("find in out -printf '%p %y %m %l\\n' | sort; grep -r . in out | sort");
    let cold = generate(&project, restore, script).says(0, &["its package is named tensilelite"]);
    assert!(cold.ran("generate").len() == 1 && !is_hit(cold));
    let expected = state().out;
    assert!(expected.contains("moved/inner/k f 750"), "{expected}");

    let again = generate(
        &project,
        &format!("{restore}; touch in/a; export SSH_TTY=1"),
        script,
    );
    assert!(again.all_cached() && is_hit(again));
    assert_eq!(state().out, expected);
    assert!(!is_hit(generate(
        &project,
        &format!("{restore}; export HIPKILN_VERIFY=1"),
        script
    )));
}

#[test]
fn a_hit_saves_what_the_run_cost_without_its_tracer() {
    let project = project();
    let seconds = |ran: &Ran, field: &str| ran.jobs()[0][field].as_f64().unwrap();
    let cold = generate(&project, "", "true").ok();
    let plain = seconds(&cold, "cpu_seconds") - seconds(&cold, "overhead_seconds");
    let saved = seconds(&generate(&project, "", "true").ok(), "saved_cpu_seconds");
    assert!(
        saved > 0.0 && (saved - plain).abs() < 0.002,
        "{saved} {plain}"
    );
}

#[test]
fn a_change_to_anything_that_the_run_touched_makes_it_run_again() {
    let project = project();
    project.write("in/native.c", "int value = VALUE;\n");
    project.write("in/load.py", "import ctypes; ctypes.CDLL('in/native.so')\n");
    project.program("in/script", "#!/bin/sh\ntrue\n");
    let native = "cc -shared -o in/native.so in/native.c -DVALUE";
    project
        .sh(&format!(
            "{native}=1; ln -s a in/link; ln -s list in/folder; cp /bin/true in/tool"
        ))
        .ok();
    let script = "cd in; cat link folder/x >../out/k; test -e absent; ls list >/dev/null; \
        ./script; ./tool; cd ..; $PYTHON -IS in/load.py";
    assert!(!is_hit(generate(&project, "", script)));
    assert!(is_hit(generate(
        &project,
        "echo 2 >in/b; touch in/unrelated",
        script
    )));
    for (change, reason) in [
        (
            "touch -r in/a ../date; echo eno >in/a; touch -r ../date in/a",
            "in/a has changed",
        ),
        ("ln -sf b in/link", "in/link has changed"),
        ("touch in/absent", "in/absent has changed"),
        ("touch in/list/y", "in/list have changed"),
        ("echo : >>in/script", "in/script has changed"),
        ("echo >>in/tool", "in/tool has changed"),
        (&format!("{native}=2"), "native.so has changed"),
        (
            "echo >>gen/tensilelite/TensileCreateLibrary/__init__.py",
            "__init__.py has changed",
        ),
        (
            "export ANYTHING=1",
            "no earlier run had this command, folder, variables and descriptors",
        ),
    ] {
        assert!(
            !is_hit(generate(&project, change, script).says(0, &[reason])),
            "{change}"
        );
    }
}

#[test]
fn what_another_process_writes_is_not_taken_for_the_runs_own() {
    let project = project();
    // The run waits by watching /proc, which is no input.
    let name = format!("wait{}", std::process::id());
    let meanwhile = |action: &str| {
        format!(
            "(printf {name} >/proc/self/comm; \
             for try in $(seq 600); do test -e out/k && break; sleep 0.1; done; {action}) &
             until grep -q {name} /proc/$!/comm; do :; done"
        )
    };
    let script = &format!(
        "cat in/a >out/j; touch out/k; while grep -qsx {name} /proc/[0-9]*/comm; do sleep 0.1; done"
    );
    assert!(!is_hit(generate(
        &project,
        &meanwhile("echo theirs >out/other"),
        script
    )));
    assert!(is_hit(generate(&project, "", script)));
    assert!(!project.path("out/other").exists());

    let changing = format!("echo new >in/a; {}", meanwhile("echo newer >in/a"));
    generate(&project, &changing, script).says(0, &["another process changed", "in/a"]);
}

#[test]
fn a_run_that_cannot_be_known_whole_or_fails_is_not_stored() {
    let project = project();
    let connect = "$PYTHON -S -c \"import socket; s = socket.create_server((\\\"127.0.0.1\\\", 0)); \
        socket.socket().connect(s.getsockname())\"";
    for (before, script, reason) in [
        ("", connect, "a network connection"),
        (
            "mkfifo in/pipe",
            "test -e in/pipe",
            "in/pipe, which is no plain file",
        ),
        ("", "cat /proc/self/cwd/in/a >out/k", "through /proc"),
        ("", "sleep 100 &", "left a process running"),
        (
            "export Tensile_CXX_COMPILER_LAUNCHER=ccache",
            "true",
            "_LAUNCHER is set",
        ),
    ] {
        let ran = generate(&project, before, script).says(0, &["was not cached", reason]);
        assert!(!ran.err.contains("runs: 1 made"), "{ran:?}");
    }
    for _ in 0..2 {
        assert_eq!(
            generate(&project, "", "exit 3").says(1, &[]).out,
            "generating\n"
        );
    }
}

#[test]
fn a_generator_that_cannot_be_traced_still_runs() {
    let project = project();
    let line = "strace -f -o /dev/null -e trace=none --seccomp-bpf \
        $PYTHON -m tensilelite.TensileCreateLibrary 'echo made >k'";
    project
        .sh(&format!("hipkiln run --tensile -- {line}"))
        .says(0, &["does not allow ptrace"]);
    assert_eq!(project.text("k"), "made\n");
}

#[test]
fn the_logic_that_was_pruned_is_an_input() {
    let project = project();
    let main = "import argparse, os, shutil
parser = argparse.ArgumentParser()
parser.add_argument('LogicPath'); parser.add_argument('OutputPath')
print('generating')
shutil.copytree(parser.parse_args().LogicPath, 'out')
";
    project.write("gen/tensilelite/TensileCreateLibrary/__main__.py", main);
    let logic = "- {MinimumRequiredVersion: 4.33.0}\n- aldebaran\n- gfx90a\n- [Device 0049]\n\
        - {DataType: 7}\n- [{SolutionIndex: 0, MacroTile0: 16}]\n- [2, 3, 0, 1]\n\
        - [[[1, 1, 1, 1], [0, 0.0]]]\n- null\n- null\n- DeviceEfficiency\n- GridBased\n";
    let run = || {
        project.sh("rm -rf out*; hipkiln run --tensile --types bf16 -- \
            $PYTHON -m tensilelite.TensileCreateLibrary logic out")
    };
    project.write("logic/a.yaml", logic);
    assert!(!is_hit(run()));
    assert!(is_hit(run().says(0, &["logic for 1 of 1 kernels"])));
    project.write("logic/a.yaml", logic.replace("16", "32"));
    assert!(!is_hit(run()) && project.text("out/a.yaml").contains("32"));
}

/// Runs the generator with this script, and with these redirections of the whole run.
fn redirected(project: &Project, script: &str, redirections: &str) -> Ran {
    let generator = "$PYTHON -m tensilelite.TensileCreateLibrary";
    project.sh(&format!(
        "rm -f k; hipkiln run --tensile -- {generator} '{script}' {redirections}"
    ))
}

#[test]
fn an_input_from_an_inherited_descriptor_gives_no_stale_hit() {
    let project = project();
    for (script, redirection, reason) in [
        ("cat /dev/fd/7 >k", "7< <(cat in/FILE)", "the descriptor 7"),
        ("cat /proc/self/fd/7 >k", "7<in/FILE", "the descriptor 7"),
        ("cat <&7 >k", "7<in/FILE", "the descriptor 7"),
        ("cat >k", "<in/FILE", "its standard input"),
        (
            "cat /dev/stdin >k",
            "< <(cat in/FILE)",
            "its standard input",
        ),
    ] {
        for (file, text) in [("a", "one\n"), ("b", "two\n")] {
            redirected(&project, script, &redirection.replace("FILE", file)).says(0, &[reason]);
            assert_eq!(project.text("k"), text, "{script}");
        }
    }
}

#[test]
fn a_run_that_read_an_empty_input_is_no_hit_for_a_full_one() {
    let project = project();
    redirected(&project, "cat >k", "</dev/null").says(0, &["runs: 1 made"]);
    redirected(&project, "cat >k", "<in/a").ok();
    assert_eq!(project.text("k"), "one\n");
}

#[test]
fn an_output_to_an_inherited_descriptor_is_written_every_time() {
    let project = project();
    for _ in 0..2 {
        redirected(&project, "cat in/a >&7", "7>../seven").says(0, &["the descriptor 7"]);
        assert_eq!(project.text("../seven"), "one\n");
    }
}

#[test]
fn a_descriptor_that_is_not_used_does_no_harm() {
    let project = project();
    let script = "cat in/a | cat /dev/stdin >k";
    assert!(!is_hit(redirected(&project, script, "<in/a 7<in/a")));
    assert!(is_hit(redirected(&project, script, "<in/b 7<in/b")));
}

#[test]
fn a_hit_prints_what_the_run_printed() {
    let project = project();
    let script = "seq 50000; echo last >/dev/stdout; echo aside >&2";
    for expects_hit in [false, true] {
        let ran = redirected(&project, script, ">../printed").says(0, &["aside\n"]);
        assert_eq!(is_hit(ran), expects_hit);
        let printed = project.text("../printed");
        assert!(printed.contains("\n49999\n50000\nlast\n") && printed.lines().count() == 50002);
    }
    redirected(&project, "echo k", ">/dev/full").says(1, &["cannot pass on"]);
}

#[test]
fn a_replay_does_not_remove_a_link_that_the_run_would_follow() {
    let project = project();
    let script = "cat in/a >../k";
    assert!(!is_hit(generate(&project, "", script)));
    assert!(!is_hit(generate(&project, "ln -sf theirs ../k", script)));
    assert!(project.path("../k").is_symlink() && project.text("../theirs") == "one\n");
}

#[test]
fn each_command_of_rocm_7_is_cached_without_its_own_cache() {
    let project = project();
    let main = "import os
if not os.getenv('TENSILE_DISABLE_HELPER_CACHE'):
    open(f'in/list/{len(os.listdir(\"in/list\"))}', 'w')
print('generating')
";
    project.write("gen/tensilelite/create_library/__init__.py", "");
    let command = format!("from . import create_library\n{main}");
    project.write("gen/tensilelite/__main__.py", command);
    project.write("gen/Tensile/TensileLogic/__init__.py", "");
    project.write(
        "TensileLogic",
        format!("import Tensile.TensileLogic\n{main}"),
    );
    for command in [
        "-m tensilelite create-library",
        "TensileLogic in --check-all",
    ] {
        let run = || project.sh(&format!("hipkiln run --tensile -- $PYTHON {command}"));
        assert!(!is_hit(run()) && is_hit(run()), "{command}");
    }
}

#[test]
fn its_kernels_are_not_deferred() {
    let project = project();
    let said = ["--on-demand deferred none of Tensile's kernels, as this Tensile is not one"];
    generate(
        &project,
        "export HIPKILN_ON_DEMAND=kernels",
        "touch out/all",
    )
    .says(0, &said);
    assert!(project.path("out/all").exists());
}
