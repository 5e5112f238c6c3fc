//! `hipkiln run --tensile` with choices, and in a build that replaces `PYTHONPATH`.

use hipkiln_tests::{Project, deps};

use crate::tensile::logic::{BF16, F16, simple};

/// Takes its folders as every release of Tensile does, and prints the logic that it finds.
const GENERATOR: &str = "import argparse, os
parser = argparse.ArgumentParser()
for name in ('LogicPath', 'OutputPath', 'RuntimeLanguage'):
    parser.add_argument(name)
print(*sorted(os.listdir(parser.parse_args().LogicPath)))
";
const GENERATE: &str = "generate.py logic out HIP";

fn project() -> Project {
    let mut project = Project::with(&[
        (
            "logic/bf16.yaml",
            &simple("gfx90a", BF16, &[16, 32], "GridBased"),
        ),
        ("logic/f16.yaml", &simple("gfx90a", F16, &[16], "GridBased")),
        (
            "logic/other.yaml",
            &simple("gfx942", BF16, &[16], "GridBased"),
        ),
        ("generate.py", GENERATOR),
    ]);
    project.env.insert(
        "PYTHON",
        deps().join("python/bin/python").display().to_string(),
    );
    project
}

#[test]
fn the_generator_gets_the_pruned_tree_only_if_a_choice_is_made() {
    let project = project();
    let run = |options: &str| project.sh(&format!("hipkiln run {options} -- $PYTHON {GENERATE}"));
    assert_eq!(
        run("--tensile -t gfx90a").ok().out,
        "bf16.yaml f16.yaml other.yaml\n"
    );
    assert_eq!(
        run("--tensile --gpu mi210").ok().out,
        "bf16.yaml f16.yaml\n"
    );
    let said = [
        "logic for 2 of 4 kernels",
        "out-logic.hipkiln.json",
        "finds no solution",
        "was not cached",
    ];
    assert_eq!(
        run("--tensile -t gfx90a --types bf16").says(0, &said).out,
        "bf16.yaml\n"
    );

    assert_eq!(
        run("--tensile --types f64")
            .says(1, &["the choices leave no logic"])
            .out,
        ""
    );
    run("--types bf16").says(2, &["add --tensile"]);
    run("--tensile --gpu mi210 -t gfx942").says(2, &["add it to -t"]);
    run("--tensile --shapes <(echo)").says(2, &["save the log in one"]);
}

#[test]
fn the_hook_reaches_a_python_whose_path_the_build_replaces() {
    let project = project();
    project.sh("$PYTHON -m venv --without-pip venv").ok();
    let facts = "import os, sys; print(sys.prefix[-4:], *os.environ['PYTHONPATH'].split(':')[1:])";
    project.program(
        "generate",
        &format!("#!venv/bin/python\n{facts}\n{GENERATOR}"),
    );
    for (change, path) in [
        ("PYTHONPATH=a:b", " a b"),
        ("PYTHONPATH=", ""),
        ("-u PYTHONPATH", ""),
    ] {
        for start in ["venv/bin/python generate", "./generate"] {
            let line = format!("env {change} {start} logic out HIP");
            let ran = project.sh(&format!("hipkiln run --tensile --types f16 -- {line}"));
            assert_eq!(ran.ok().out, format!("venv{path}\nf16.yaml\n"), "{line}");
        }
    }
}

#[test]
fn choices_that_no_generator_took_fail_the_run() {
    let run = |command: &str| project().sh(&format!("hipkiln run --tensile --types f16 {command}"));
    run("true").says(1, &["the choices were not applied"]);
    run("sh -c 'exit 7'").exits(7);
}

#[test]
fn an_installed_hook_reaches_a_python_that_ignores_its_path() {
    let project = project();
    project.sh("$PYTHON -m venv --without-pip venv").ok();
    let generate = format!("venv/bin/python -E {GENERATE}");
    let run = || project.sh(&format!("hipkiln run --tensile --types f16 -- {generate}"));
    let all = "bf16.yaml f16.yaml other.yaml\n";
    assert_eq!(
        run()
            .says(1, &["hipkiln install-hook", "were not applied"])
            .out,
        all
    );

    project.sh("hipkiln install-hook venv/bin/python").ok();
    assert_eq!(run().ok().out, "f16.yaml\n");
    let alone = project.sh(&generate).ok();
    assert_eq!((&*alone.out, &*alone.err), (all, ""));
    let pools = "import sys, joblib; print('hipkiln_hook.pools' in sys.modules)";
    let path = "$(echo ${PYTHON%/*}/../lib/*/site-packages)";
    let line = format!(
        "hipkiln run --intercept=false -- env PYTHONPATH={path} venv/bin/python -c \"{pools}\""
    );
    assert_eq!(project.sh(&line).ok().out, "True\n");

    project
        .sh("hipkiln install-hook --remove venv/bin/python")
        .says(0, &["removed"]);
    assert_eq!(run().exits(1).out, all);
    project
        .sh("hipkiln install-hook --user venv/bin/python")
        .says(1, &["leave --user out"]);
    project
        .sh("hipkiln install-hook ./none")
        .says(1, &["name the build's Python"]);
}

#[test]
fn another_file_with_the_hooks_name_is_left() {
    let project = project();
    let file = "venv/lib/*/site-packages/hipkiln.pth";
    project
        .sh("$PYTHON -m venv --without-pip venv; hipkiln install-hook venv/bin/python")
        .ok();
    project.sh(&format!("echo /my/packages >>{file}")).ok();
    for option in ["", "--remove"] {
        let ran = project.sh(&format!("hipkiln install-hook {option} venv/bin/python"));
        ran.says(1, &["is not as `hipkiln install-hook` writes it"]);
    }
    project.sh(&format!("grep /my/packages {file}")).ok();
}
