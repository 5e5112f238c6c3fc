//! One queue whose tasks run both here and on the nodes of a real Slurm cluster.

use hipkiln_jobs::{Allocation, Event, Needs, Queue, Runner};
use hipkiln_tests::{Project, deps, is_isolated, repo, run_isolated};

use crate::jobs::{pool, shell};

/// Each task gives the node that it ran on.
type Tasks<'s, 'e> = Queue<'s, 'e, &'static str, Option<String>>;

fn run(script: &&str, runner: &mut Runner) -> Option<String> {
    assert!(
        runner
            .run_tree(&mut shell(script))
            .unwrap()
            .status
            .success(),
        "{script}"
    );
    runner.node().map(Into::into)
}

/// Runs the scripts, of which those marked true are local, and checks where each one ran.
fn run_all(queue: &mut Tasks, scripts: &[(&'static str, bool)]) {
    for &(script, local) in scripts {
        let mut needs = Needs::default();
        needs.local = local;
        queue.push(script, needs);
    }
    while let Some(event) = queue.wait().unwrap() {
        if let Event::Finished { task, result, .. } = event {
            assert!(
                scripts.contains(&(task, result.is_none())),
                "{task} ran on {result:?}"
            );
        }
    }
}

#[test]
fn a_task_that_waits_for_one_site_does_not_hold_up_the_other() {
    if !is_isolated() {
        let mut project = Project::default();
        project.set_path("HIPKILN_DEPS", deps());
        let cluster = repo().join("tests/slurm/cluster");
        let wrapper = [cluster.to_str().unwrap(), "1", "1", "salloc", "--quiet"];
        return run_isolated(&project, &wrapper);
    }
    let allocation = Allocation::current("hipkiln".into(), "serve-node").unwrap();
    pool(1, 1 << 30).run_on(Some(&allocation), run, |queue| {
        run_all(
            queue,
            &[("sleep 1; ! grep 'launch task' $CLUSTER/n1.log", true)],
        );
        // Each site has one slot, so the second task is at the head of the queue and cannot start.
        let wait_a = "until [ -e a ]; do sleep 0.1; done";
        let wait_b = "until [ -e b ]; do sleep 0.1; done";
        run_all(queue, &[(wait_a, true), ("true", true), ("touch a", false)]);
        run_all(
            queue,
            &[(wait_b, false), ("true", false), ("touch b", true)],
        );
        run_all(queue, &[("grep 'launch task' $CLUSTER/n1.log", true)]);
    });
}
