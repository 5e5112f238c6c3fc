//! The ledger of an output folder, which lets a build see quickly that nothing has changed.

use std::collections::HashMap;
use std::fs::{self, File};

use hipkiln_engine::base::digest::Digest;
use hipkiln_engine::base::paths::join;
use hipkiln_engine::error::{Doing, Result};
use hipkiln_engine::graph::Receipt;
use hipkiln_engine::inputs::Stamp;
use hipkiln_engine::store::cache::{LocalState, Table};
use rustix::fs::{AtFlags, statat};

/// Each output file as it was left, and what it was made from. They are listed by a short hash of
/// the name, and the stamp tells two files of one hash apart.
type Rows = HashMap<u64, (Stamp, Receipt)>;

/// By output folder.
const LEDGERS: Table<Rows> = Table::new("ledger");

pub(super) struct Ledger {
    folder: String,
    /// The folder, from which a name is found sooner than from the root.
    handle: Option<File>,
    rows: Rows,
    changed: bool,
}

impl Ledger {
    pub fn load(state: &LocalState, folder: &str) -> Ledger {
        Ledger {
            folder: folder.into(),
            handle: File::open(folder).ok(),
            rows: state.get(&LEDGERS, folder).unwrap_or_default(),
            changed: false,
        }
    }

    /// What a file was made from, unless it has been touched since.
    pub fn receipt(&self, name: &str) -> Option<Receipt> {
        let (stamp, receipt) = self.rows.get(&row(name))?;
        let now = statat(self.handle.as_ref()?, name, AtFlags::empty()).ok()?;
        if Stamp::of_stat(&now) != *stamp {
            return None;
        }
        Some(*receipt)
    }

    /// Notes what a file was made from, as it is now.
    pub fn record(&mut self, name: &str, receipt: Receipt) -> Result<()> {
        let path = join(&self.folder, name);
        let stamp = Stamp::of(&fs::metadata(&path).doing("read", &path)?);
        self.rows.insert(row(name), (stamp, receipt));
        self.changed = true;
        Ok(())
    }

    pub fn forget(&mut self, name: &str) {
        if self.rows.remove(&row(name)).is_some() {
            self.changed = true;
        }
    }

    pub fn save(self, state: &LocalState) {
        if self.changed {
            state.put(&LEDGERS, &self.folder, &self.rows);
        }
    }
}

fn row(name: &str) -> u64 {
    Digest::of(name.as_bytes()).short()
}
