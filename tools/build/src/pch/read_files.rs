//! Which headers earlier compiles have really read.
//!
//! With every condition taken as true, one header of the C++ library reaches nearly all the others,
//! and a further include seems to cost nothing. Following only what was read gives true sizes.

use std::collections::HashSet;
use std::sync::{Mutex, OnceLock};

use crate::cache::LocalState;
use crate::digest::{Digest, Key};
use crate::inputs::Snapshot;
use crate::lock;

/// A record of more files than this starts afresh.
const MOST_FILES: usize = 20_000;

/// The files go by a short hash of their content.
#[derive(Default)]
pub(crate) struct ReadFiles {
    state: LocalState,
    earlier: OnceLock<HashSet<u64>>,
    now: Mutex<HashSet<u64>>,
}

fn key() -> Digest {
    Key::new("read files").finish()
}

impl ReadFiles {
    pub fn new(state: LocalState) -> ReadFiles {
        ReadFiles { state, ..ReadFiles::default() }
    }

    /// This build's own compiles do not count, so that the answer stays the same throughout.
    pub(super) fn contains(&self, content: Digest) -> bool {
        self.earlier
            .get_or_init(|| self.state.get(key()).unwrap_or_default())
            .contains(&content.short())
    }

    pub fn add(&self, compile: &Snapshot) {
        lock(&self.now).extend(compile.dependencies.read().map(|(_, content)| content.short()));
    }

    pub fn save(&self) {
        let mut all = std::mem::take(&mut *lock(&self.now));
        if all.is_empty() {
            return;
        }
        let stored: HashSet<u64> = self.state.get(key()).unwrap_or_default();
        if !all.is_subset(&stored) {
            all.extend(stored.iter().filter(|_| stored.len() < MOST_FILES));
            self.state.put(key(), &all);
        }
    }
}
