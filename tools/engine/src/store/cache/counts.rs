//! Keeps the launcher's counts in the cache, as one line of JSON for each addition.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::PathBuf;

use super::Cache;
use crate::store::counts::Counts;

/// A file of this size is added up into one line.
const MOST_BYTES: u64 = 256 << 10;

impl Cache {
    pub(super) fn counts_file(&self) -> PathBuf {
        self.own_file("counts")
    }

    /// Adds to the counts that `hipkiln cache` shows.
    ///
    /// It takes no lock, for which a compile could be left waiting. So a line that is appended
    /// while the file is being added up can be lost.
    pub fn add_counts(&self, counts: &Counts) -> io::Result<()> {
        let mut file = OpenOptions::new()
            .append(true)
            .create(true)
            .open(self.counts_file())?;
        file.write_all(&line(counts))?;
        if file.metadata()?.len() > MOST_BYTES {
            self.write(&self.counts_file(), &line(&self.counts()))
                .map_err(io::Error::other)?;
        }
        Ok(())
    }

    pub(super) fn counts(&self) -> Counts {
        let mut total = Counts::default();
        let lines = fs::read(self.counts_file()).unwrap_or_default();
        for line in lines.split(|&byte| byte == b'\n') {
            total.add(serde_json::from_slice(line).unwrap_or_default());
        }
        total
    }
}

fn line(counts: &Counts) -> Vec<u8> {
    let mut line = serde_json::to_vec(counts).expect("counts hold only text and numbers");
    line.push(b'\n');
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adding_the_file_up_keeps_its_sum() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::locate(Some(folder.path())).unwrap();
        cache.create().unwrap();
        for _ in 0..10_000 {
            cache
                .add_counts(&Counts {
                    hits: 1,
                    ..Counts::default()
                })
                .unwrap();
        }
        assert!(cache.counts_file().metadata().unwrap().len() <= MOST_BYTES);
        assert_eq!(cache.stats().compiles.hits, 10_000);
        cache.clear().unwrap();
        assert_eq!(cache.stats().compiles.total(), 0);
    }
}
