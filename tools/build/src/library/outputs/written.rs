//! The list of the files that builds have written into an output folder, by which a later build
//! tells them from the user's. It lies in that folder, as it must outlast any cache.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use hipkiln_engine::base::atomic;
use hipkiln_engine::base::digest::{Digest, encode};

const NAME: &str = ".hipkiln-outputs";

pub(super) struct WrittenFiles {
    path: PathBuf,
    /// A short hash of each file's content, by one of its name. It is read when first needed.
    files: Option<BTreeMap<u64, u64>>,
    changed: bool,
}

fn hash(bytes: &[u8]) -> u64 {
    Digest::of(bytes).short()
}

impl WrittenFiles {
    pub fn new(folder: &str) -> WrittenFiles {
        WrittenFiles {
            path: Path::new(folder).join(NAME),
            files: None,
            changed: false,
        }
    }

    fn files(&mut self) -> &mut BTreeMap<u64, u64> {
        self.files.get_or_insert_with(|| {
            let bytes = fs::read(&self.path).unwrap_or_default();
            rmp_serde::from_slice(&bytes).unwrap_or_default()
        })
    }

    pub fn add(&mut self, name: &str, content: &[u8]) {
        let content = hash(content);
        let earlier = self.files().insert(hash(name.as_bytes()), content);
        if earlier != Some(content) {
            self.changed = true;
        }
    }

    pub fn has(&mut self, name: &str, content: &[u8]) -> bool {
        self.files().get(&hash(name.as_bytes())) == Some(&hash(content))
    }

    /// A failure is ignored: a later build then only leaves a file that it could have removed.
    pub fn save(mut self) {
        if self.changed {
            let bytes = encode(self.files());
            let _ = atomic::replace(&self.path, &bytes);
        }
    }
}
