//! The scans of files, by their content. Each is made once, and may be kept for the next process.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::scan::{self, Scan};
use crate::base::digest::Digest;
use crate::lock;
use crate::store::cache::{LocalState, Table};

/// Less new text than this is scanned again sooner than the record is written.
const WORTH_SAVING: usize = 256 << 10;
/// The record is read whole, so it must stay small.
const MOST_SAVED: usize = 4000;

type ByContent = HashMap<Digest, Arc<Scan>>;

/// By the compiler that has read the files.
const SCANS: Table<ByContent> = Table::new("scans");

#[derive(Default)]
pub struct Scans {
    used: Mutex<ByContent>,
    /// Where they are kept between processes, if they are.
    record: Option<(LocalState, String)>,
    /// What the record held. A hit needs no scan, and so never reads it.
    saved: OnceLock<ByContent>,
    bytes_scanned: AtomicUsize,
}

impl Scans {
    pub fn kept_in(state: LocalState, compiler: &str) -> Scans {
        Scans {
            record: Some((state, compiler.into())),
            ..Scans::default()
        }
    }

    fn saved(&self) -> &ByContent {
        let load = || {
            self.record
                .as_ref()
                .and_then(|(state, key)| state.get(&SCANS, key))
        };
        self.saved.get_or_init(|| load().unwrap_or_default())
    }

    /// The scan of the file at `path`, which was seen to have this digest.
    pub(crate) fn get(&self, path: &str, mut digest: Digest) -> Option<Arc<Scan>> {
        if let Some(scan) = lock(&self.used).get(&digest) {
            return Some(scan.clone());
        }
        let scan = match self.saved().get(&digest) {
            Some(scan) => scan.clone(),
            None => {
                // The file may have changed since, so the scan goes by the text that was read.
                let text = std::fs::read(path).ok()?;
                digest = Digest::of(&text);
                self.bytes_scanned.fetch_add(text.len(), Ordering::Relaxed);
                Arc::new(scan::scan(&text))
            }
        };
        lock(&self.used).insert(digest, scan.clone());
        Some(scan)
    }

    pub fn save(&self) {
        let Some((state, key)) = &self.record else {
            return;
        };
        if self.bytes_scanned.load(Ordering::Relaxed) >= WORTH_SAVING {
            let used = lock(&self.used);
            let older = self
                .saved()
                .iter()
                .filter(|(digest, _)| !used.contains_key(digest));
            let storable = used
                .iter()
                .chain(older)
                .filter(|(_, scan)| scan.can_be_stored());
            let kept = storable
                .take(MOST_SAVED)
                .map(|(digest, scan)| (*digest, scan.clone()));
            state.put(&SCANS, key, &kept.collect());
        }
    }
}
