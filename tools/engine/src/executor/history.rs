//! What each job cost when it last ran here, whatever its inputs were then.

use std::cell::OnceCell;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::base::digest::{Digest, Key};
use crate::events::label::{Kind, Label};
use crate::store::cache::LocalState;

/// Past this many, only the jobs of the latest build are kept.
const MOST: usize = 2_000_000;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct LastRun {
    pub wall_seconds: f32,
    pub cpu_seconds: f32,
    pub peak_rss_bytes: u64,
    pub precompiled: bool,
    /// What its back end took when that last ran as a stage of its own.
    pub back_end_seconds: Option<f32>,
    /// Short hashes that tell why a job is to run again. The key is 0 if it was not stored.
    pub key: u64,
    pub source: u64,
    pub recipe: u64,
}

/// One record for each project, which is read only by a build that has something to do.
pub struct History {
    state: LocalState,
    key: Digest,
    old: OnceCell<HashMap<u64, LastRun>>,
    new: HashMap<u64, LastRun>,
}

fn id(label: &Label) -> u64 {
    let target = label
        .target
        .map(|target| target.to_string())
        .unwrap_or_default();
    let key = Key::new(label.kind.name())
        .with(&*label.module)
        .with(target);
    key.with(label.source.as_deref().unwrap_or(""))
        .finish()
        .short()
}

impl History {
    pub(super) fn new(state: LocalState, project: &str) -> History {
        let key = Key::new("history").with(project).finish();
        History {
            state,
            key,
            old: OnceCell::new(),
            new: HashMap::new(),
        }
    }

    pub fn get(&self, label: &Label) -> Option<LastRun> {
        if label.kind == Kind::Probe {
            return None;
        }
        let old = self
            .old
            .get_or_init(|| self.state.get(self.key).unwrap_or_default());
        let id = id(label);
        self.new.get(&id).or(old.get(&id)).copied()
    }

    pub(super) fn record(&mut self, label: &Label, run: LastRun) {
        self.new.insert(id(label), run);
    }

    pub(super) fn save(mut self) {
        if self.new.is_empty() {
            return;
        }
        // It is read again, as another build may have added its own jobs meanwhile.
        drop(self.old);
        let old: HashMap<u64, LastRun> = self.state.get(self.key).unwrap_or_default();
        if old.len() < MOST {
            for (id, run) in old {
                self.new.entry(id).or_insert(run);
            }
        }
        self.state.put(self.key, &self.new);
    }
}
