//! What each job cost when it last ran, whatever its inputs were then.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::Label;
use crate::Result;
use crate::cache::{Cache, Spent};
use crate::digest::{Digest, Key};

/// Past this many, only the jobs of the latest build are kept.
const MOST: usize = 2_000_000;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Past {
    pub spent: Spent,
    pub precompiled: bool,
    /// Short hashes that tell why a job is to run again.
    pub key: u64,
    pub source: u64,
    pub recipe: u64,
}

/// One record for each project, which is read only by a build that has something to do.
pub(super) struct History {
    key: Digest,
    old: std::cell::OnceCell<HashMap<u64, Past>>,
    new: HashMap<u64, Past>,
}

fn id(label: &Label) -> u64 {
    let target = label.target.map(|target| target.to_string()).unwrap_or_default();
    Key::new(label.kind)
        .with(&*label.module)
        .with(target)
        .with(label.source.as_deref().unwrap_or(""))
        .finish()
        .short()
}

impl History {
    pub fn new(project: &str) -> History {
        History {
            key: Key::new("history").with(project).finish(),
            old: Default::default(),
            new: HashMap::new(),
        }
    }

    pub fn get(&self, cache: &Cache, label: &Label) -> Option<Past> {
        let (id, old) =
            (id(label), self.old.get_or_init(|| cache.record(self.key).unwrap_or_default()));
        self.new.get(&id).or(old.get(&id)).copied()
    }

    pub fn record(&mut self, label: &Label, past: Past) {
        self.new.insert(id(label), past);
    }

    pub fn save(&mut self, cache: &Cache) -> Result<()> {
        if self.new.is_empty() {
            return Ok(());
        }
        // Read again, as another build may have added its own meanwhile.
        self.old.take();
        let old = cache.record::<HashMap<u64, Past>>(self.key).filter(|old| old.len() < MOST);
        for (id, past) in old.into_iter().flatten() {
            self.new.entry(id).or_insert(past);
        }
        cache.put_record(self.key, &std::mem::take(&mut self.new))
    }
}
