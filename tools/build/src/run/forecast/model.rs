//! Guesses the cost of a job that has never run from that of jobs like it.

use std::collections::HashMap;
use std::sync::Arc;

use hipkiln_engine::events::history::LastRun;
use hipkiln_engine::events::label::{Kind, Label};
use hipkiln_object::Target;

#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub cpu_seconds: f64,
    pub wall_seconds: f64,
    pub peak_rss_bytes: u64,
}

impl Cost {
    pub fn of(run: &LastRun) -> Cost {
        Cost {
            cpu_seconds: run.cpu_seconds.into(),
            wall_seconds: run.wall_seconds.into(),
            peak_rss_bytes: run.peak_rss_bytes,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Mean {
    count: f64,
    value: f64,
}

impl Mean {
    fn add(&mut self, value: f64) {
        self.count += 1.0;
        self.value += (value - self.value) / self.count;
    }
}

/// The mean times of some jobs, and their largest memory.
#[derive(Clone, Copy, Default)]
struct MeanCost {
    cpu: Mean,
    wall: Mean,
    peak_rss_bytes: u64,
}

impl MeanCost {
    fn add(&mut self, cost: Cost) {
        self.cpu.add(cost.cpu_seconds);
        self.wall.add(cost.wall_seconds);
        self.peak_rss_bytes = self.peak_rss_bytes.max(cost.peak_rss_bytes);
    }

    /// The cost of a job that takes `factor` times as long.
    fn times(self, factor: f64) -> Cost {
        Cost {
            cpu_seconds: self.cpu.value * factor,
            wall_seconds: self.wall.value * factor,
            peak_rss_bytes: self.peak_rss_bytes,
        }
    }
}

/// Jobs that are expected to cost much the same, whatever their targets.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Group {
    kind: Kind,
    precompiled: bool,
    source: Option<Arc<str>>,
    module: Option<Arc<str>>,
}

impl Group {
    /// The narrowest group of a job.
    fn of(label: &Label, precompiled: bool) -> Group {
        Group {
            kind: label.kind,
            precompiled,
            source: label.source.clone(),
            module: Some(label.module.clone()),
        }
    }

    /// The next group around it: first that of all modules of its source, then that of its kind.
    fn wider(&self) -> Option<Group> {
        let mut wider = self.clone();
        if wider.module.is_some() {
            wider.module = None;
        } else if wider.source.is_some() {
            wider.source = None;
        } else {
            return None;
        }
        Some(wider)
    }
}

/// Takes a job's cost to be that of its module, source or kind, times a factor for its target.
pub(super) struct Model {
    groups: HashMap<Group, MeanCost>,
    factors: HashMap<(Kind, Option<Target>), Mean>,
}

impl Model {
    pub fn fit(measured: &[(&Label, LastRun)]) -> Model {
        let mut modules: HashMap<Group, MeanCost> = HashMap::new();
        for (label, run) in measured {
            let group = Group::of(label, run.precompiled);
            modules.entry(group).or_default().add(Cost::of(run));
        }

        // Each module counts once, for however many targets it was measured.
        let mut groups = modules.clone();
        for (module, mean) in &modules {
            for group in std::iter::successors(module.wider(), Group::wider) {
                groups.entry(group).or_default().add(mean.times(1.0));
            }
        }

        // Only a module that was measured for most targets says how they compare.
        let counts = modules.values().map(|module| module.cpu.count);
        let most_targets = counts.fold(0.0, f64::max);
        let mut factors: HashMap<_, Mean> = HashMap::new();
        for (label, run) in measured {
            let cpu = modules[&Group::of(label, run.precompiled)].cpu;
            if cpu.count * 2.0 > most_targets && cpu.value > 0.0 {
                let factor = factors.entry((label.kind, label.target)).or_default();
                factor.add(f64::from(run.cpu_seconds) / cpu.value);
            }
        }
        Model { groups, factors }
    }

    pub fn guess(&self, label: &Label, precompiled: bool) -> Option<Cost> {
        let mean = self
            .narrowest(Group::of(label, precompiled))
            .or_else(|| self.narrowest(Group::of(label, !precompiled)))?;
        let factor = self.factors.get(&(label.kind, label.target));
        Some(mean.times(factor.map_or(1.0, |factor| factor.value)))
    }

    /// The mean of this group, or of the narrowest around it that has been measured.
    fn narrowest(&self, mut group: Group) -> Option<MeanCost> {
        loop {
            if let Some(mean) = self.groups.get(&group) {
                return Some(*mean);
            }
            group = group.wider()?;
        }
    }
}
