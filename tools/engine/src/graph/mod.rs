//! The jobs of a build, and the jobs that each waits for. It runs nothing and reads no file.

mod action;
mod artifact;
mod run;

use std::collections::VecDeque;
use std::sync::Arc;

pub use self::action::{Action, Policy, Role, Tools};
pub use self::artifact::{Artifact, Content, Receipt};
pub use self::run::{Alias, Cause, Failure, Produced, Run, first_cause};
use crate::events::label::Label;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct JobId(u32);

pub struct Job {
    pub label: Label,
    pub action: Box<dyn Action>,
    /// The jobs whose outputs it reads. Its key is taken once they have all finished.
    pub inputs: Vec<JobId>,
    /// The planner's own number for what the job is part of.
    pub owner: usize,
    /// What an earlier build left in the place where the output is wanted.
    pub delivered: Option<Box<Receipt>>,
    /// Whether the planner wants to hear when its action calls [`Run::milestone`].
    pub has_milestone: bool,
}

impl Job {
    pub fn new(label: Label, action: impl Action + 'static) -> Job {
        Job {
            label,
            action: Box::new(action),
            inputs: Vec::new(),
            owner: 0,
            delivered: None,
            has_milestone: false,
        }
    }

    /// Its action, if that is a `T`.
    pub fn action_as<T: Action + 'static>(&self) -> Option<&T> {
        self.action.as_any().downcast_ref()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// It waits for this many other jobs.
    Blocked(u32),
    /// It waits for nothing, and the executor has yet to look at it.
    Ready,
    /// The executor has it: it is being looked up, queued, running, or held back by `plan`.
    Active,
    Done(Outcome),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Hit,
    Ran,
    Failed,
    /// One of its inputs failed.
    Skipped,
}

struct Node {
    job: Arc<Job>,
    state: State,
    /// The jobs that wait, or have waited, for it.
    dependents: Vec<JobId>,
    /// Kept while a dependent may still read it.
    artifact: Option<Arc<Artifact>>,
}

#[derive(Default)]
pub struct Graph {
    nodes: Vec<Node>,
    ready: VecDeque<JobId>,
}

impl Graph {
    /// A job must be added before its inputs are looked at, so that their outputs are kept.
    pub fn add(&mut self, job: Job) -> JobId {
        let id = JobId(self.nodes.len() as u32);
        let job = Arc::new(job);
        let node = Node {
            job: job.clone(),
            state: State::Active,
            dependents: Vec::new(),
            artifact: None,
        };
        self.nodes.push(node);
        self.wait_for(id, &job.inputs);
        id
    }

    fn node(&self, id: JobId) -> &Node {
        &self.nodes[id.0 as usize]
    }

    fn node_mut(&mut self, id: JobId) -> &mut Node {
        &mut self.nodes[id.0 as usize]
    }

    pub fn ids(&self) -> impl Iterator<Item = JobId> + use<> {
        (0..self.nodes.len() as u32).map(JobId)
    }

    pub fn job(&self, id: JobId) -> &Arc<Job> {
        &self.node(id).job
    }

    pub fn state(&self, id: JobId) -> State {
        self.node(id).state
    }

    pub fn dependents(&self, id: JobId) -> &[JobId] {
        &self.node(id).dependents
    }

    pub fn artifact(&self, id: JobId) -> Option<&Arc<Artifact>> {
        self.node(id).artifact.as_ref()
    }

    pub fn set_artifact(&mut self, id: JobId, artifact: Arc<Artifact>) {
        self.node_mut(id).artifact = Some(artifact);
    }

    /// Takes the job that has been ready for longest.
    pub fn next_ready(&mut self) -> Option<JobId> {
        let id = self.ready.pop_front()?;
        self.node_mut(id).state = State::Active;
        Some(id)
    }

    /// Makes an active job ready again once these jobs have finished. It is skipped if one of them
    /// is an input and fails. Any other, such as a helper, it can do without.
    pub fn wait_for(&mut self, id: JobId, others: &[JobId]) {
        let mut unfinished = 0;
        for &other in others {
            let other = self.node_mut(other);
            if !matches!(other.state, State::Done(_)) {
                unfinished += 1;
                // A job that is to run again already lists its dependent.
                if other.dependents.last() != Some(&id) {
                    other.dependents.push(id);
                }
            }
        }
        match unfinished {
            0 => self.make_ready(id),
            _ => self.node_mut(id).state = State::Blocked(unfinished),
        }
    }

    /// Makes a finished job ready again, because its output has been lost.
    pub fn reopen(&mut self, id: JobId) {
        self.node_mut(id).artifact = None;
        self.make_ready(id);
    }

    fn make_ready(&mut self, id: JobId) {
        self.node_mut(id).state = State::Ready;
        self.ready.push_back(id);
    }

    pub fn finish(&mut self, id: JobId, outcome: Outcome, artifact: Option<&Arc<Artifact>>) {
        let node = self.node_mut(id);
        node.state = State::Done(outcome);
        node.artifact = None;
        if !node.dependents.is_empty() {
            node.artifact = artifact.cloned();
        }
        let job = node.job.clone();
        let dependents = node.dependents.clone();
        for &input in &job.inputs {
            let is_done = |other: &JobId| matches!(self.state(*other), State::Done(_));
            // A helper may be read by the users of those that rest on it, too.
            let is_helper = self.job(input).action.policy().role == Role::Helper;
            if !is_helper && self.dependents(input).iter().all(is_done) {
                self.node_mut(input).artifact = None;
            }
        }
        for dependent in dependents {
            let State::Blocked(unfinished) = self.state(dependent) else {
                continue;
            };
            if artifact.is_none() && self.job(dependent).inputs.contains(&id) {
                self.finish(dependent, Outcome::Skipped, None);
            } else if unfinished == 1 {
                self.make_ready(dependent);
            } else {
                self.node_mut(dependent).state = State::Blocked(unfinished - 1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::actions::Remainder;
    use crate::events::label::Kind;

    fn add(graph: &mut Graph, inputs: &[JobId]) -> JobId {
        let label = Label {
            kind: Kind::Link,
            module: "m".into(),
            target: None,
            source: None,
        };
        let job = Job::new(label, Remainder::default());
        graph.add(Job {
            inputs: inputs.into(),
            ..job
        })
    }

    fn succeed(graph: &mut Graph, id: JobId) {
        let artifact = Artifact {
            digest: Default::default(),
            content: Content::InStore,
            text: Default::default(),
            snapshot: Default::default(),
            receipt: Default::default(),
            saved_seconds: 0.0,
            front_end_seconds: 0.0,
            uncacheable: None,
        };
        graph.finish(id, Outcome::Hit, Some(&Arc::new(artifact)));
    }

    fn ready(graph: &mut Graph) -> Vec<JobId> {
        std::iter::from_fn(|| graph.next_ready()).collect()
    }

    #[test]
    fn a_job_waits_for_its_inputs_and_again_for_one_that_is_lost() {
        let graph = &mut Graph::default();
        let a = add(graph, &[]);
        let b = add(graph, &[]);
        let link = add(graph, &[a, b]);
        assert_eq!(ready(graph), [a, b]);
        succeed(graph, a);
        assert_eq!(ready(graph), []);
        succeed(graph, b);
        assert_eq!(ready(graph), [link]);

        graph.reopen(b);
        graph.wait_for(link, &[a, b]);
        assert_eq!(ready(graph), [b]);
        succeed(graph, b);
        assert!(ready(graph) == [link] && graph.artifact(a).is_some());
        succeed(graph, link);
        assert!(graph.artifact(a).is_none());
    }

    #[test]
    fn a_failed_input_skips_its_dependents_but_a_failed_helper_does_not() {
        let graph = &mut Graph::default();
        let header = add(graph, &[]);
        let compile = add(graph, &[]);
        let bundle = add(graph, &[compile]);
        let host = add(graph, &[bundle]);
        assert_eq!(ready(graph), [header, compile]);
        graph.wait_for(compile, &[header]);
        graph.finish(header, Outcome::Failed, None);
        assert_eq!(ready(graph), [compile]);
        graph.finish(compile, Outcome::Failed, None);
        assert_eq!(
            (ready(graph), graph.state(host)),
            (vec![], State::Done(Outcome::Skipped))
        );
    }
}
