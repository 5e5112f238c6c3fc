//! Guesses the cost of a job that has never run from that of jobs like it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use hipkiln_object::Target;

use hipkiln_engine::events::history::LastRun;
use hipkiln_engine::events::label::{Kind, Label};

/// The mean cost of some measured jobs, and their largest memory.
#[derive(Clone, Copy, Default)]
pub(super) struct Mean {
    count: f64,
    pub cpu: f64,
    pub wall: f64,
    pub memory: u64,
}

impl Mean {
    pub fn of(run: &LastRun) -> Mean {
        Mean {
            count: 1.0,
            cpu: run.cpu_seconds.into(),
            wall: run.wall_seconds.into(),
            memory: run.peak_rss_bytes,
        }
    }

    /// The other counts as one job.
    fn add(&mut self, other: Mean) {
        self.count += 1.0;
        self.cpu += (other.cpu - self.cpu) / self.count;
        self.wall += (other.wall - self.wall) / self.count;
        self.memory = self.memory.max(other.memory);
    }
}

/// Kind, use of a precompiled header, source and module. The wider groups leave the last ones out.
type Group = (Kind, bool, Option<Arc<str>>, Option<Arc<str>>);

fn groups_of(label: &Label, precompiled: bool) -> [Group; 3] {
    let (kind, source) = (label.kind, label.source.clone());
    [
        (
            kind,
            precompiled,
            source.clone(),
            Some(label.module.clone()),
        ),
        (kind, precompiled, source, None),
        (kind, precompiled, None, None),
    ]
}

/// Takes a job's cost to be that of its module, source or kind, times a factor for its target.
pub(super) struct Model {
    groups: HashMap<Group, Mean>,
    factors: HashMap<(Kind, Option<Target>), Mean>,
}

impl Model {
    pub fn fit(measured: &[(&Label, LastRun)]) -> Model {
        let mut modules: HashMap<Group, Mean> = HashMap::new();
        for (label, run) in measured {
            let [module, ..] = groups_of(label, run.precompiled);
            modules.entry(module).or_default().add(Mean::of(run));
        }
        let mut model = Model {
            groups: modules.clone(),
            factors: HashMap::new(),
        };
        // Each module counts once, for however many targets it was measured.
        for ((kind, precompiled, source, _), mean) in modules.clone() {
            let wider = HashSet::from([
                (kind, precompiled, source, None),
                (kind, precompiled, None, None),
            ]);
            for group in wider {
                model.groups.entry(group).or_default().add(mean);
            }
        }
        // Only a module that was measured for most targets says how they compare.
        let widest = modules
            .values()
            .map(|module| module.count)
            .fold(0.0, f64::max);
        for (label, run) in measured {
            let module = modules[&groups_of(label, run.precompiled)[0]];
            if module.count * 2.0 > widest && module.cpu > 0.0 {
                let factor = Mean {
                    cpu: f64::from(run.cpu_seconds) / module.cpu,
                    ..Mean::default()
                };
                model
                    .factors
                    .entry((label.kind, label.target))
                    .or_default()
                    .add(factor);
            }
        }
        model
    }

    pub fn guess(&self, label: &Label, precompiled: bool) -> Option<Mean> {
        let groups = [
            groups_of(label, precompiled),
            groups_of(label, !precompiled),
        ];
        let mean = groups
            .iter()
            .flatten()
            .find_map(|group| self.groups.get(group))?;
        let factor = self
            .factors
            .get(&(label.kind, label.target))
            .map_or(1.0, |factor| factor.cpu);
        Some(Mean {
            cpu: mean.cpu * factor,
            wall: mean.wall * factor,
            ..*mean
        })
    }
}
