//! `hipkiln build --slurm` on a real Slurm cluster of two nodes, which each test starts.

mod faults;
mod queue;
mod unlike_nodes;

use std::collections::BTreeSet;

use hipkiln_tests::{Project, Ran, deps, repo};

/// Shell for the scripts: `soon CONDITION` waits for it, and `steps` lists those that remain.
const PRELUDE: &str = r#"set -e
soon() { for _ in $(seq 600); do eval "$*" && return; sleep 0.1; done; echo "never: $*" >&2; exit 9; }
started() { [ "$(grep -cs ^+ ../log)" = "$1" ]; }
steps() { squeue --steps --noheader --format='%i %j %N' | grep hipkiln; }
"#;

/// Runs a script inside an allocation that `salloc` makes with these options.
fn allocated(project: &Project, options: &str, script: &str) -> Ran {
    on_cluster(project, &format!("salloc --quiet {options}"), script)
}

fn on_cluster(project: &Project, wrapper: &str, script: &str) -> Ran {
    project.write("../inside", format!("{PRELUDE}{script}"));
    let cluster = repo().join("tests/slurm/cluster");
    project.sh(&format!(
        "HIPKILN_DEPS='{}' timeout -s KILL 200 '{}' 2 2 {wrapper} bash ../inside",
        deps().display(),
        cluster.display()
    ))
}

/// Both nodes, with both their CPUs.
const BOTH: &str = "--nodes=2 --ntasks=4 --no-kill";

/// The nodes that ran jobs of this kind, with `here` for this machine.
fn nodes(ran: &Ran, kind: &str) -> Vec<String> {
    let jobs = ran
        .jobs()
        .iter()
        .filter(|job| job["kind"] == kind && job["cached"] == false);
    let names: BTreeSet<_> = jobs
        .map(|job| job["node"].as_str().unwrap_or("here"))
        .collect();
    names.into_iter().map(Into::into).collect()
}

/// Insists that `kernels` holds what this machine alone makes, and that the cache is sound.
#[track_caller]
fn assert_as_if_local(project: &Project, arguments: &str) {
    project.build(&format!("-o local --no-cache -j4 {arguments}"));
    project
        .sh("diff -r kernels local && hipkiln cache verify")
        .ok();
}

const MANIFEST: &str = r#"
[[module]]
source = "k.hip"
variants = { STEP = [1, 2, 3, 4] }
"#;

const KERNEL: &str = r#"#include <hip/hip_runtime.h>
#include "scale.h"
extern "C" __global__ void k(float *x) { x[threadIdx.x] = SCALE * STEP * sinf(x[0]); }
"#;

fn real_project() -> Project {
    Project::with(&[
        ("kiln.toml", MANIFEST),
        ("k.hip", KERNEL),
        ("scale.h", "#define SCALE 2\n"),
    ])
}

#[test]
fn both_nodes_build_what_this_machine_would() {
    let project = real_project();
    project
        .sh(&format!("cp -r '{}/examples/assembly' .", repo().display()))
        .ok();
    let arguments = "-f kiln.toml -f assembly/kiln.toml -t gfx90a,gfx942";
    let script = format!(
        "hipkiln build --slurm {arguments}
         hipkiln build --slurm {arguments} --report ../again.json
         cat $CLUSTER/n?.log | grep -c 'launch task'
         ! steps"
    );
    let ran = allocated(&project, BOTH, &script).ok();
    assert_eq!(nodes(&ran, "compile"), ["n1", "n2"]);
    assert_eq!(nodes(&ran, "generate"), ["here"]);
    for kind in ["pch", "assemble", "link"] {
        assert!(nodes(&ran, kind)[0].starts_with('n'), "{kind}");
    }
    assert_eq!(
        (ran.precompiled(), &ran.report["tokens"]),
        (8, &4.into()),
        "{}",
        ran.err
    );
    // One step on each node carried all its jobs, and the build with nothing to do started none.
    assert_eq!(ran.out, "2\n");
    assert!(!project.text("../again.json").contains(r#""cached":false"#));

    assert!(project.build(arguments).all_cached());
    assert_as_if_local(&project, arguments);
}

#[test]
fn both_nodes_fill_one_source() {
    let kernels = ["a", "b", "c", "d"].map(|name| format!("__global__ void {name}() {{}}\n"));
    let project = Project::without_hip(&[("k.hip", &kernels.concat())]);
    let script = "hipkiln run --on-demand -- $CLANG $QUICK --offload-arch=gfx90a -O2 -fPIC -c k.hip
                  cc -shared k.o -o k.so
                  hipkiln fill --slurm k.so
                  hipkiln inspect k.so";
    let ran = allocated(&project, BOTH, script).ok();
    assert_eq!(nodes(&ran, "generate"), ["n1", "n2"]);
    ran.shows(&["4 of 4 generated"]);
}

#[test]
fn any_outcome_of_a_compile_comes_back_from_a_node() {
    let project = real_project();
    project.write("bad.hip", "__global__ void bad() { missing(); }\n");
    let script = "hipkiln build --slurm k.hip -t host -- -DSTEP=1
                  hipkiln build --slurm k.hip -t host -o native -- -DSTEP=1 -march=native || echo $?
                  hipkiln build --slurm bad.hip -t gfx90a -o bad";
    let said = [
        "-march=native depends on the node",
        "undeclared identifier 'missing'",
        "gfx90a on n",
    ];
    assert_eq!(allocated(&project, BOTH, script).says(1, &said).out, "2\n");
    assert_as_if_local(&project, "k.hip -t host -- -DSTEP=1");
}

#[test]
fn each_node_keeps_its_measured_jobs_within_its_allocation() {
    let hold = "N = [1, 2, 3, 4, 5, 6, 7, 8], HOLD = [100], SLEEP = [600]";
    for (options, arguments, most) in [
        ("--nodes=2 --ntasks=3", "", 3),
        ("--nodes=2 --ntasks=4 --mem=150", "", 2),
        (
            "--nodes=2 --ntasks=2 --cpus-per-task=2 --mem-per-cpu=120",
            "",
            4,
        ),
        (BOTH, "--memory 150M", 2),
        (BOTH, "-j3", 3),
    ] {
        let project = Project::stand_in(hold);
        let ran = allocated(
            &project,
            options,
            &format!("hipkiln build --slurm -t gfx90a {arguments}"),
        )
        .ok();
        assert_eq!(
            (project.most_jobs(), project.started()),
            (most, 8),
            "{options} {arguments}"
        );
        for job in ran.jobs() {
            assert!(job["peak_rss_bytes"].as_u64().unwrap() > 100 << 20, "{job}");
            assert!(job["cpu_seconds"].as_f64().unwrap() > 0.0, "{job}");
        }
    }
}

#[test]
fn neither_make_nor_an_outer_step_gets_in_the_way() {
    let mut project = Project::with(&[("k.hip", ""), ("Makefile", "all:\n\t+$(BUILD)\n")]);
    project.around_clang(
        "env | grep 'MAKE\\|FLAGS\\|JOBSERVER\\|^OWN=' >>../seen",
        "",
    );
    let script = "export BUILD='hipkiln build --slurm k.hip -t gfx90a -- -nogpuinc' OWN=1
                  srun --nodes=1 --ntasks=1 --cpus-per-task=2 --label make -j2 -s --no-print-directory";
    let ran = allocated(&project, BOTH, script).ok();
    assert!(nodes(&ran, "compile")[0].starts_with('n'));
    assert_eq!(project.text("../seen"), "OWN=1\n");
}

#[test]
fn variables_that_redirect_srun_do_not_reach_a_step() {
    let project = Project::stand_in("N = [1]");
    // Debian 12's srun knows only the older names, so this gives it the newer ones too.
    let srun = r#"#!/bin/sh
exec "$REAL_SRUN" ${SRUN_INPUT:+--input=$SRUN_INPUT} ${SRUN_OUTPUT:+--output=$SRUN_OUTPUT} \
    ${SRUN_ERROR:+--error=$SRUN_ERROR} "$@"
"#;
    project.program("../bin/srun", srun);
    let script = "export REAL_SRUN=$(which srun) PATH=$PWD/../bin:$PATH
                  export SRUN_INPUT=/dev/null SRUN_OUTPUT=out SRUN_ERROR=err SLURM_STDOUTMODE=old
                  hipkiln build --slurm -t gfx90a";
    let ran = allocated(&project, BOTH, script).ok();
    assert!(nodes(&ran, "compile")[0].starts_with('n'));
    assert!(
        ["out", "err", "old"]
            .iter()
            .all(|file| !project.path(file).exists())
    );
}

#[test]
fn outside_an_allocation_it_says_what_is_missing() {
    let project = Project::stand_in("N = [1]");
    project
        .sh("hipkiln build --slurm -t gfx90a")
        .says(2, &["run it under salloc or sbatch"]);
    let pretend =
        "SLURM_JOB_ID=1 SLURM_JOB_NODELIST=n1 PATH=/none $(which hipkiln) build --slurm -t gfx90a";
    project
        .sh(pretend)
        .says(1, &["cannot run scontrol", "on PATH"]);
    assert_eq!(project.started(), 0);
}

#[test]
fn a_batch_script_uses_the_node_that_it_runs_on_too() {
    let project = Project::stand_in("N = [1, 2, 3, 4, 5, 6], SLEEP = [1000]");
    project.write(
        "batch",
        "#!/bin/sh\nhipkiln build --slurm -t gfx90a; echo $? >../status\n",
    );
    let script =
        "sbatch --quiet --nodes=2 --ntasks-per-node=1 --cpus-per-task=2 --output=../output batch
                  soon [ -s ../status ]; cat ../output >&2; exit $(cat ../status)";
    let ran = on_cluster(&project, "", script).ok();
    assert_eq!(
        (nodes(&ran, "compile"), project.most_jobs()),
        (vec!["n1".into(), "n2".into()], 4)
    );
}
