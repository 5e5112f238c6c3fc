//! Keeps a step on every node that can have one, and knows how much each can still run.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use rustix::process::Signal;

use super::step::{Channel, Step};
use super::wire::{Reply, Request, VERSION};
use super::{Allocation, cannot_run};
use crate::Error;
use crate::capacity::Capacity;
use crate::process::GRACE;

/// A node whose steps keep ending is given up after this many.
const MOST_STEPS: usize = 3;

/// A node's number, and the way to it.
pub(crate) type Placement = (usize, Arc<Channel>);

/// A change among the nodes.
pub(crate) enum NodeEvent {
    Joined,
    /// What happened to which, in words.
    Left(String),
}

enum NodeState {
    Unstarted,
    Starting(Step, Receiver<Reply>),
    Serving(Step),
    /// With what to tell the user.
    GivenUp(String),
}

struct Node {
    name: Arc<str>,
    state: NodeState,
    steps: usize,
    /// It has slots only while the node is serving.
    capacity: Capacity,
}

pub(crate) struct Nodes<'a> {
    allocation: &'a Allocation,
    /// The most tasks at once, on all nodes together.
    most: usize,
    /// The budget for each node, if the user has named one.
    memory: Option<u64>,
    /// Empty until there is something to run.
    nodes: Vec<Node>,
    /// Steps that were told to end.
    ending: Vec<Step>,
}

impl<'a> Nodes<'a> {
    pub fn new(allocation: &'a Allocation, most: usize, memory: Option<u64>) -> Nodes<'a> {
        Nodes {
            allocation,
            most,
            memory,
            nodes: Vec::new(),
            ending: Vec::new(),
        }
    }

    /// Starts the steps that are missing, and returns the next change. It fails if no node is left.
    pub fn update(&mut self) -> Result<Option<NodeEvent>, Error> {
        if self.nodes.is_empty() {
            let node = |name: String| Node {
                name: name.into(),
                state: NodeState::Unstarted,
                steps: 0,
                capacity: Capacity::new(0, 0),
            };
            self.nodes = self.allocation.names()?.into_iter().map(node).collect();
        }
        if let Some(event) = (0..self.nodes.len()).find_map(|node| self.advance(node)) {
            return Ok(Some(event));
        }
        match &self.nodes[0].state {
            NodeState::GivenUp(why)
                if self
                    .nodes
                    .iter()
                    .all(|n| matches!(n.state, NodeState::GivenUp(_))) =>
            {
                Err(Error::Slurm(format!(
                    "no node of the allocation is left; {why}"
                )))
            }
            _ => Ok(None),
        }
    }

    fn advance(&mut self, number: usize) -> Option<NodeEvent> {
        let Nodes {
            allocation,
            memory: budget,
            nodes,
            ending,
            ..
        } = self;
        let Node {
            name,
            state,
            steps,
            capacity,
        } = &mut nodes[number];
        let give_up = |why: String| {
            let text = format!("{name} is left out: {why}");
            (
                NodeState::GivenUp(text.clone()),
                Some(NodeEvent::Left(text)),
            )
        };
        let (next, event) = match std::mem::replace(state, NodeState::Unstarted) {
            NodeState::Unstarted => match Step::start(name.clone(), allocation.srun(name)) {
                Ok(step) => {
                    let paths = allocation.shared.iter().map(|(path, _)| path.clone());
                    let greeting = step.channel.send(Request::Greet(paths.collect()));
                    *steps += 1;
                    (NodeState::Starting(step, greeting), None)
                }
                Err(error) => give_up(cannot_run("srun", &error)),
            },
            NodeState::Starting(step, greeting) if step.channel.is_open() => {
                match greeting.try_recv() {
                    Ok(Reply::Ready {
                        version,
                        cpus,
                        memory,
                        unseen,
                    }) => {
                        capacity.resize(cpus, budget.unwrap_or(memory));
                        if version != VERSION {
                            step.channel
                                .reject(format!("it has hipkiln {version}, not {VERSION}"));
                        } else if let Some((_, what)) =
                            unseen.and_then(|at| allocation.shared.get(at))
                        {
                            let cure = "use a file system that the nodes share";
                            step.channel
                                .reject(format!("it does not see {what}; {cure}"));
                        }
                        (NodeState::Serving(step), Some(NodeEvent::Joined))
                    }
                    _ => (NodeState::Starting(step, greeting), None),
                }
            }
            NodeState::Serving(step) if step.channel.is_open() => (NodeState::Serving(step), None),
            NodeState::Starting(mut step, _) | NodeState::Serving(mut step) => {
                let ended = format!("its step ended ({})", step.log_tail());
                let outcome = match step.channel.unfit() {
                    Some(why) => give_up(why),
                    None if *steps == MOST_STEPS => give_up(ended),
                    None if capacity.slots() == 0 => (NodeState::Unstarted, None),
                    None => {
                        let text = format!("{name} is lost, so its jobs will run again: {ended}");
                        (NodeState::Unstarted, Some(NodeEvent::Left(text)))
                    }
                };
                capacity.resize(0, 0);
                ending.push(step);
                outcome
            }
            given_up => (given_up, None),
        };
        *state = next;
        match state {
            NodeState::Unstarted if event.is_none() => self.advance(number),
            _ => event,
        }
    }

    /// The least busy node that can start a task of this size now.
    pub fn place(&self, memory: u64) -> Option<Placement> {
        if self.running() >= self.most {
            return None;
        }
        let fitting = self
            .nodes
            .iter()
            .enumerate()
            .filter(|(_, node)| node.capacity.fits(memory));
        let (number, node) = fitting.min_by_key(|(_, node)| node.capacity.load())?;
        let NodeState::Serving(step) = &node.state else {
            return None;
        };
        Some((number, step.channel.clone()))
    }

    pub fn capacity(&mut self, node: usize) -> &mut Capacity {
        &mut self.nodes[node].capacity
    }

    /// How many tasks the nodes can run at once.
    pub fn slots(&self) -> usize {
        self.nodes
            .iter()
            .map(|node| node.capacity.slots())
            .sum::<usize>()
            .min(self.most)
    }

    fn running(&self) -> usize {
        self.nodes.iter().map(|node| node.capacity.running()).sum()
    }

    /// Ends every step, and returns the CPU time that they used besides their commands'.
    pub fn end(&mut self) -> f64 {
        for node in &mut self.nodes {
            match std::mem::replace(&mut node.state, NodeState::GivenUp(String::new())) {
                NodeState::Starting(step, _) | NodeState::Serving(step) => self.ending.push(step),
                _ => {}
            }
        }
        self.ending.iter().for_each(|step| step.channel.close());
        // Either signal makes srun cancel its step.
        for signal in [Signal::TERM, Signal::KILL] {
            let deadline = Instant::now() + GRACE;
            self.ending
                .iter()
                .for_each(|step| step.signal_unless_ended(deadline, signal));
        }
        self.ending.drain(..).map(Step::reap).sum()
    }
}
