//! The tasks that are ready to run: which goes next, and how much memory it is expected to need.

use std::cmp::{Ordering, Reverse};
use std::collections::{BinaryHeap, HashMap};

use crate::cost::Cost;

/// What a task is assumed to need when nothing like it has been measured: a large HIP compile.
const UNKNOWN_MEMORY: u64 = 2 << 30;

/// What is known about a task before it runs.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Needs {
    /// Its wall time when it last ran.
    pub seconds: Option<f64>,
    /// Its peak memory when it last ran.
    pub memory: Option<u64>,
    /// Three ever wider groups of tasks, such as its module, its source and its kind.
    ///
    /// What is not known of a task is taken from the narrowest group with a finished member.
    pub groups: [u32; 3],
    /// Other tasks wait for this one, so it goes first.
    pub urgent: bool,
    /// Among tasks that look equally long, the lowest rank goes first.
    pub rank: u32,
    /// It runs on this machine, under this machine's tokens and memory, even if the queue has
    /// nodes.
    pub local: bool,
}

/// Where a task runs. Each site has its own order, so that neither holds up the other.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Site {
    Local,
    Nodes,
}

pub(crate) struct QueuedTask<T> {
    pub task: T,
    pub needs: Needs,
    pub site: Site,
    /// The cost of its earlier attempts.
    pub spent: Cost,
    /// It has run out of memory, and gets a machine to itself.
    pub alone: bool,
    /// Microseconds. An unknown length counts as the longest, which gets it measured early.
    length: u64,
    number: u64,
}

impl<T> QueuedTask<T> {
    fn order(&self) -> impl Ord + use<T> {
        let first = self.alone || self.needs.urgent;
        (first, self.length, Reverse((self.needs.rank, self.number)))
    }
}

impl<T> Ord for QueuedTask<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.order().cmp(&other.order())
    }
}

impl<T> PartialOrd for QueuedTask<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for QueuedTask<T> {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl<T> Eq for QueuedTask<T> {}

#[derive(Default)]
struct Group {
    seconds: Option<f64>,
    memory: Option<u64>,
    running: u32,
}

pub(crate) struct Ready<T> {
    /// By [`Site`].
    heaps: [BinaryHeap<QueuedTask<T>>; 2],
    /// By level and number.
    groups: HashMap<(usize, u32), Group>,
    pushed: u64,
}

impl<T> Ready<T> {
    pub fn new() -> Ready<T> {
        Ready {
            heaps: [BinaryHeap::new(), BinaryHeap::new()],
            groups: HashMap::new(),
            pushed: 0,
        }
    }

    pub fn push(&mut self, task: T, needs: Needs, site: Site) {
        self.learn(&needs, needs.seconds, needs.memory);
        self.pushed += 1;
        let length = needs.seconds.map_or(u64::MAX, microseconds);
        self.push_again(QueuedTask {
            task,
            needs,
            site,
            spent: Cost::default(),
            alone: false,
            length,
            number: self.pushed,
        });
    }

    pub fn push_again(&mut self, entry: QueuedTask<T>) {
        self.heaps[entry.site as usize].push(entry);
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        for heap in &mut self.heaps {
            heap.retain(|entry| keep(&entry.task));
        }
    }

    /// The memory to reserve for the next task, if there is one.
    pub fn next_need(&mut self, site: Site) -> Option<u64> {
        self.reorder(site);
        let entry = self.heaps[site as usize].peek()?;
        if entry.alone {
            return Some(u64::MAX);
        }
        let groups = [0, 1, 2].map(|level| self.groups.get(&(level, entry.needs.groups[level])));
        let memory = |level: usize| groups[level]?.memory;
        let need = match entry.needs.memory.or(memory(0)).or(memory(1)) {
            Some(need) => need,
            // The widest group is a poor guide, so it is trusted for one task of this group at a
            // time. The others are assumed to be large until that one has been measured.
            None => match (memory(2), groups[1].map_or(0, |group| group.running)) {
                (Some(need), 0) => need,
                (need, _) => need.unwrap_or(0).max(UNKNOWN_MEMORY),
            },
        };
        Some(need.max(1))
    }

    /// Moves tasks of unknown length back to their place, once a sibling has shown it.
    fn reorder(&mut self, site: Site) {
        let heap = &mut self.heaps[site as usize];
        while let Some(mut first) = heap.peek_mut().filter(|first| first.length == u64::MAX) {
            match self
                .groups
                .get(&(0, first.needs.groups[0]))
                .and_then(|group| group.seconds)
            {
                Some(seconds) => first.length = microseconds(seconds),
                None => break,
            }
        }
    }

    /// Takes the task that [`Ready::next_need`] has just spoken of.
    pub fn start(&mut self, site: Site) -> Option<QueuedTask<T>> {
        let entry = self.heaps[site as usize].pop()?;
        self.groups
            .entry((1, entry.needs.groups[1]))
            .or_default()
            .running += 1;
        Some(entry)
    }

    pub fn finish(&mut self, needs: &Needs, cost: Cost) {
        self.groups.entry((1, needs.groups[1])).or_default().running -= 1;
        // A task that started no process says nothing about its siblings.
        if cost.peak_rss_bytes > 0 {
            self.learn(needs, Some(cost.wall_seconds), Some(cost.peak_rss_bytes));
        }
    }

    fn learn(&mut self, needs: &Needs, seconds: Option<f64>, memory: Option<u64>) {
        if seconds.is_none() && memory.is_none() {
            return;
        }
        for key in needs.groups.into_iter().enumerate() {
            let group = self.groups.entry(key).or_default();
            group.seconds = seconds.or(group.seconds);
            group.memory = group.memory.max(memory);
        }
    }
}

fn microseconds(seconds: f64) -> u64 {
    ((seconds * 1e6) as u64).min(u64::MAX - 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capacity::Capacity;

    fn needs(group: u32, seconds: Option<f64>, memory: Option<u64>) -> Needs {
        Needs {
            seconds,
            memory,
            groups: [group, group, 0],
            ..Needs::default()
        }
    }

    fn cost(wall_seconds: f64, peak_rss_bytes: u64) -> Cost {
        Cost {
            wall_seconds,
            peak_rss_bytes,
            ..Cost::default()
        }
    }

    /// Starts all that fits an empty machine with this much memory.
    fn start_all(ready: &mut Ready<char>, budget: u64) -> String {
        let mut capacity = Capacity::new(99, budget);
        let mut started = String::new();
        while let Some(need) = ready
            .next_need(Site::Local)
            .filter(|&need| capacity.fits(need))
        {
            capacity.enter(need);
            started.extend(ready.start(Site::Local).map(|entry| entry.task));
        }
        started
    }

    #[test]
    fn urgent_then_unknown_then_longest() {
        let mut ready = Ready::new();
        ready.push('s', needs(1, Some(1.0), None), Site::Local);
        ready.push('l', needs(2, Some(9.0), None), Site::Local);
        ready.push('m', needs(3, Some(5.0), None), Site::Local);
        ready.push('M', needs(3, None, None), Site::Local);
        ready.push('?', needs(4, None, None), Site::Local);
        ready.push(
            '!',
            Needs {
                urgent: true,
                ..needs(5, Some(0.1), None)
            },
            Site::Local,
        );
        assert_eq!(start_all(&mut ready, u64::MAX), "!?lmMs");
    }

    #[test]
    fn a_tight_budget_measures_one_task_first() {
        let mut ready = Ready::new();
        "abcde"
            .chars()
            .for_each(|task| ready.push(task, needs(1, None, None), Site::Local));
        assert_eq!(start_all(&mut ready, 1000), "a");
        ready.finish(&needs(1, None, None), cost(1.0, 300));
        assert_eq!(start_all(&mut ready, 1000), "bcd");
    }

    #[test]
    fn a_small_task_of_another_group_admits_only_one() {
        let mut ready = Ready::new();
        ready.push('a', needs(1, Some(1.0), Some(10)), Site::Local);
        "xyz"
            .chars()
            .for_each(|task| ready.push(task, needs(2, None, None), Site::Local));
        assert_eq!(start_all(&mut ready, 1000), "x");
    }

    #[test]
    fn an_oversized_or_retried_task_runs_alone() {
        for (memory, alone) in [(5000, false), (1, true)] {
            let mut ready = Ready::new();
            ready.push('a', needs(1, Some(2.0), Some(memory)), Site::Local);
            let entry = ready.start(Site::Local).unwrap();
            ready.push_again(QueuedTask { alone, ..entry });
            ready.push('b', needs(2, Some(1.0), Some(1)), Site::Local);
            assert_eq!(start_all(&mut ready, 1000), "a");
        }
    }
}
