//! Nodes and steps that end midway, and builds that are cancelled.

use hipkiln_tests::Project;

use super::{BOTH, allocated, assert_as_if_local, nodes, real_project};

/// Six jobs, which wait for the file `go`.
fn gated() -> Project {
    Project::stand_in("N = [1, 2, 3, 4, 5, 6], GATE = ['go']")
}

/// Starts a build, and goes on when every CPU has a job.
const START: &str = "hipkiln build --slurm -t gfx90a & build=$!; soon started 4\n";

#[test]
fn the_jobs_of_a_node_that_dies_run_on_the_other() {
    let mut project = real_project();
    project.around_clang(
        "if [ \"$SLURMD_NODENAME\" = n2 ]; then touch ../on-n2; sleep 100; fi",
        "",
    );
    // Slurm would take SlurmdTimeout to notice, which is five minutes.
    let script = "hipkiln build --slurm -t gfx90a --no-pch & build=$!
                  soon [ -e ../on-n2 ]
                  kill -KILL $(cat $CLUSTER/n2.pid)
                  scontrol update nodename=n2 state=down reason=test
                  wait $build; ! steps | grep n1";
    let ran =
        allocated(&project, BOTH, script).says(0, &["n2 is lost, so its jobs will run again"]);
    assert_eq!(
        (nodes(&ran, "compile"), ran.ran("compile").len()),
        (vec!["n1".into()], 4)
    );
    assert_as_if_local(&project, "-t gfx90a");
}

#[test]
fn a_job_that_outlives_its_node_spoils_nothing() {
    let mut project = Project::with(&[(
        "k.hip",
        "extern \"C\" __attribute__((global)) void k() {}\n",
    )]);
    project.write(
        "kiln.toml",
        "[[module]]\nsource = 'k.hip'\nvariants = { N = [1, 2] }\nflags = ['-nogpuinc']\n",
    );
    // On n2, a compile keeps scribbling on its output. On n1, each leaves it time to.
    project.around_clang(
        "if [ \"$SLURMD_NODENAME\" = n2 ]; then
             out=$(printf '%s\\n' \"$@\" | grep -A1 -x -e -o | tail -1)
             while sleep 0.02; do echo junk >$out; echo >>../scribbles; done
         fi",
        "until [ -e ../scribbles ]; do sleep 0.1; done; sleep 0.3",
    );
    // Its daemons fall silent, as behind a broken switch, but its compiler runs on.
    let script = "hipkiln build --slurm -t gfx90a,gfx942 & build=$!
                  soon [ -e ../scribbles ]
                  below() { for p in $(cat /proc/$1/task/*/children); do echo $p; below $p; done; }
                  for p in $(below $(cat $CLUSTER/n2.pid)); do
                      if grep -qs ^slurm /proc/$p/comm; then kill -STOP $p; fi
                  done 2>/dev/null
                  scontrol update nodename=n2 state=down reason=test
                  wait $build
                  rm ../scribbles; soon [ -e ../scribbles ]";
    let ran = allocated(&project, BOTH, script).says(0, &["n2 is lost"]);
    assert_eq!(nodes(&ran, "compile"), ["n1"]);
    // A write at the wrong moment keeps the scratch folder until the next build.
    project.sh("rm -rf kernels/.hipkiln-scratch-*").ok();
    assert_as_if_local(&project, "-t gfx90a,gfx942");
}

#[test]
fn a_step_that_fails_is_replaced() {
    let project = gated();
    let script = "hipkiln build --slurm -t gfx90a & build=$!; soon started 2
                  scancel $(steps | cut -d' ' -f1); soon started 4
                  touch go; wait $build; ! steps";
    let ran = allocated(&project, "--nodes=1 --ntasks=2", script).says(0, &["n1 is lost"]);
    assert_eq!((ran.ran("compile").len(), project.started()), (6, 8));
    assert_as_if_local(&project, "-t gfx90a");
}

#[test]
fn a_job_that_ends_every_step_is_not_tried_for_ever() {
    let mut project = Project::with(&[("k.hip", "")]);
    project.around_clang("echo + >>../log; kill -KILL $PPID; exit", "");
    allocated(
        &project,
        BOTH,
        "hipkiln build --slurm k.hip -t gfx90a -- -nogpuinc",
    )
    .says(1, &["no node of the allocation is left", "Killed"]);
    assert_eq!(project.started(), 6);
}

#[test]
fn a_job_killed_for_memory_gets_a_node_to_itself() {
    let project = Project::stand_in("N = [1], KILL = [1]");
    allocated(&project, BOTH, "hipkiln build --slurm -t gfx90a")
        .says(0, &["it will run again alone"]);
    assert_eq!(project.started(), 2);
}

#[test]
fn cancelling_leaves_nothing_running() {
    let project = gated();
    let mut script = "set -m; compilers() { grep -qsx stand-in /proc/[0-9]*/comm; }\n".to_owned();
    // Only a build that is killed outright cannot wait for its steps to end.
    for (signal, patience) in [("INT", "eval"), ("TERM", "eval"), ("KILL", "soon")] {
        script += &format!(
            "rm -f ../log; {START}
             compilers; [ $(steps | wc -l) = 2 ]
             kill -{signal} -- -$build; wait $build || echo $?
             {patience} '! compilers' || exit 8; soon '! steps >/dev/null'\n"
        );
    }
    assert_eq!(
        allocated(&project, BOTH, &script).ok().out,
        "130\n143\n137\n"
    );
}
