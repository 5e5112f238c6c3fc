//! One queue whose tasks run both here and on the nodes of a real Slurm cluster.

use hipkiln_jobs::{Allocation, Event, Needs, Queue, Runner};
use hipkiln_tests::project::Project;
use hipkiln_tests::{deps, repo};

use crate::{again, is_inside, passes, pool, shell};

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
fn local_tasks_and_those_of_nodes_do_not_hold_each_other_up() {
    if !is_inside() {
        let project = Project::default();
        let cluster = repo().join("tests/tests/slurm/cluster");
        let wrapper = [cluster.to_str().unwrap(), "1", "1", "salloc", "--quiet"];
        let test = "sites::local_tasks_and_those_of_nodes_do_not_hold_each_other_up";
        return passes(
            &project,
            again(&project, &wrapper, test).env("HIPKILN_DEPS", deps()),
        );
    }
    let allocation = Allocation::current("hipkiln".into(), "serve-node").unwrap();
    pool(1, 1 << 30).run_on(Some(&allocation), run, |queue| {
        run_all(
            queue,
            &[("sleep 1; ! grep 'launch task' $CLUSTER/n1.log", true)],
        );
        // Each site has one slot, so the second task is at the head of the queue and cannot start.
        let (wait_a, wait_b) = (
            "until [ -e a ]; do sleep 0.1; done",
            "until [ -e b ]; do sleep 0.1; done",
        );
        run_all(queue, &[(wait_a, true), ("true", true), ("touch a", false)]);
        run_all(
            queue,
            &[(wait_b, false), ("true", false), ("touch b", true)],
        );
        run_all(queue, &[("grep 'launch task' $CLUSTER/n1.log", true)]);
    });
}
