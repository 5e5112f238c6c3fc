//! The outputs that have failed a verification on this machine.
//!
//! One output may be stored under many keys, and in a remote cache that cannot be written. So it is
//! the output itself that is remembered, and never used again.

use std::collections::HashSet;
use std::sync::{Mutex, OnceLock};

use crate::base::digest::Digest;
use crate::lock;
use crate::store::cache::{LocalState, Table};

const REJECTED: Table<HashSet<Digest>> = Table::new("rejected outputs");

/// The hashes of those outputs. They are read once, when one is first asked for.
pub struct Rejected {
    state: LocalState,
    outputs: OnceLock<Mutex<HashSet<Digest>>>,
}

impl Rejected {
    /// Those that `state` remembers.
    pub fn new(state: LocalState) -> Rejected {
        Rejected {
            state,
            outputs: OnceLock::new(),
        }
    }

    fn stored(&self) -> HashSet<Digest> {
        self.state.get(&REJECTED, "").unwrap_or_default()
    }

    fn outputs(&self) -> &Mutex<HashSet<Digest>> {
        self.outputs.get_or_init(|| Mutex::new(self.stored()))
    }

    /// Whether this output must not be used.
    pub fn contains(&self, output: Digest) -> bool {
        lock(self.outputs()).contains(&output)
    }

    /// Rejects an output, in this process and in all that start later.
    pub fn add(&self, output: Digest) {
        let _turn = self.state.brief_lock("rejected");
        let mut outputs = lock(self.outputs());
        outputs.extend(self.stored());
        outputs.insert(output);
        self.state.put(&REJECTED, "", &*outputs);
    }
}
