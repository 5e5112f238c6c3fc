//! Chooses the precompiled headers that pay for themselves.
//!
//! Units that could share a header form a tree, with one include on each edge. Parsing is taken to
//! cost as much as the headers' size, and the cheapest set of nodes is precompiled.

use std::collections::{BTreeMap, HashMap};

use super::Header;
use crate::digest::{Digest, Key};
use crate::engine::{Engine, Task, Work};

/// Making a header, as a multiple of parsing its text.
const MAKING: f64 = 1.15;
/// Using one whose templates are instantiated, and one whose templates are not.
const USING: [f64; 2] = [0.1, 0.2];

#[derive(Default)]
pub(crate) struct Plan {
    pub headers: Vec<Header>,
    /// For each task, its place in `headers`.
    pub choices: Vec<Option<usize>>,
    /// Marks the headers that a lone unit could have used, so that the next one makes them.
    pub passed_over: Vec<Digest>,
}

impl Plan {
    pub fn remember(&self, engine: &Engine) {
        self.passed_over
            .iter()
            .for_each(|&mark| _ = engine.or_note(engine.cache.put_record(mark, &())));
    }
}

struct Node {
    header: Header,
    bytes: f64,
    /// What it would cost to make: nothing if it is cached, and too much if it has proved unusable.
    making: f64,
    /// The tasks whose leading includes end here.
    tasks: Vec<usize>,
    /// Whether an earlier build had a use for it.
    wanted_before: bool,
    children: BTreeMap<String, usize>,
}

#[derive(Default)]
struct Forest {
    nodes: Vec<Node>,
    /// By node and the nearest precompiled node above: the least cost, and whether to precompile.
    best: HashMap<(usize, Option<usize>), (f64, bool)>,
}

pub(crate) fn plan(engine: &Engine, tasks: &[&Task]) -> Plan {
    let mut forest = Forest::default();
    let mut roots = BTreeMap::new();
    let mut units = vec![None; tasks.len()];
    for (index, task) in tasks.iter().enumerate() {
        let Work::Compile(unit) = &task.work else { continue };
        if !unit.recipe.can_precompile() {
            continue;
        }
        let (wrapper, links) = engine.preambles.of(engine, unit);
        // Units part where an include notices a `-D` in which they differ.
        let mut path: Vec<usize> = Vec::new();
        for depth in 0..=links.len() {
            let closure = if depth == 0 { &wrapper } else { &links[depth - 1].closure };
            let (defines, _) = engine.preambles.split_defines(unit, closure);
            let fresh = forest.nodes.len();
            let node = match path.last() {
                None => *roots.entry((unit.recipe.key, unit.dir.clone(), defines)).or_insert(fresh),
                Some(&above) => {
                    let edge = format!("{}\n{}", links[depth - 1].name, defines.join("\n"));
                    *forest.nodes[above].children.entry(edge).or_insert(fresh)
                }
            };
            if node == fresh {
                let header = engine.preambles.header(unit, &wrapper, &links, depth);
                let making = match header.stored(engine) {
                    None => MAKING * closure.bytes as f64,
                    Some(outcome) if outcome.text.is_empty() => 0.0,
                    Some(_) => f64::INFINITY,
                };
                let (tasks, children) = Default::default();
                forest.nodes.push(Node {
                    header,
                    bytes: closure.bytes as f64,
                    making,
                    tasks,
                    wanted_before: false,
                    children,
                });
            }
            path.push(node);
        }
        forest.nodes[path[links.len()]].tasks.push(index);
        units[index] = Some(unit);
    }

    let mut plan = Plan { choices: vec![None; tasks.len()], ..Plan::default() };
    for &root in roots.values() {
        plan.passed_over.extend(forest.consult_marks(engine, root));
        forest.choose(root, None, &mut plan);
    }
    for (unit, choice) in units.into_iter().zip(&plan.choices) {
        let (Some(unit), Some(header)) = (unit, choice.map(|choice| &mut plan.headers[choice]))
        else {
            continue;
        };
        let own = engine.preambles.header_for(engine, unit, header.includes.len());
        header.unseen.extend(own.into_iter().flat_map(|own| own.unseen));
    }
    plan
}

impl Forest {
    /// For a tree of one unit, counts an earlier unit's wish as a user, and returns marks to leave.
    fn consult_marks(&mut self, engine: &Engine, root: usize) -> Vec<Digest> {
        let mut path = vec![root];
        loop {
            let node = &self.nodes[path[path.len() - 1]];
            match (node.tasks.len(), node.children.values().next()) {
                (1, None) => break,
                (0, Some(&child)) if node.children.len() == 1 => path.push(child),
                _ => return Vec::new(),
            }
        }
        let mut marks = Vec::new();
        for &node in path.iter().rev() {
            let mark = Key::new("wanted").with(self.nodes[node].header.key(engine)).finish();
            if self.nodes[node].making == 0.0 || engine.cache.record::<()>(mark).is_some() {
                self.nodes[node].wanted_before = true;
                break;
            }
            marks.push(mark);
        }
        marks
    }

    fn cost(&mut self, node: usize, above: Option<usize>) -> (f64, bool) {
        if let Some(&best) = self.best.get(&(node, above)) {
            return best;
        }
        let making = self.nodes[node].making;
        let (without, with) =
            (self.cost_given(node, above), making + self.cost_given(node, Some(node)));
        let best = (without.min(with), with < without);
        self.best.insert((node, above), best);
        best
    }

    fn cost_given(&mut self, node: usize, used: Option<usize>) -> f64 {
        let Node { bytes, tasks, wanted_before, children, .. } = &self.nodes[node];
        let saved = used.map(|used| &self.nodes[used]);
        let saved = saved.map_or(0.0, |used| {
            used.bytes * (1.0 - USING[usize::from(!used.header.instantiates())])
        });
        let own = (tasks.len() + usize::from(*wanted_before)) as f64 * (bytes - saved);
        let children: Vec<usize> = children.values().copied().collect();
        own + children.into_iter().map(|child| self.cost(child, used).0).sum::<f64>()
    }

    /// `above` is the nearest precompiled node above, with its place in the plan.
    fn choose(&mut self, node: usize, mut above: Option<(usize, usize)>, plan: &mut Plan) {
        if self.cost(node, above.map(|(node, _)| node)).1 {
            above = Some((node, plan.headers.len()));
            plan.headers
                .push(Header { unseen: Default::default(), ..self.nodes[node].header.clone() });
        }
        self.nodes[node]
            .tasks
            .iter()
            .for_each(|&task| plan.choices[task] = above.map(|(_, place)| place));
        for child in self.nodes[node].children.values().copied().collect::<Vec<_>>() {
            self.choose(child, above, plan);
        }
    }
}
