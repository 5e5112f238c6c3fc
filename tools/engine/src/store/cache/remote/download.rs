//! Takes in a file from the remote, which may send anything, and need never end.
//!
//! So a file has a limit, and goes to the disk until it has been checked.

use std::io::{self, Read, Seek};
use std::path::PathBuf;

use hipkiln_jobs::format_size;
use tempfile::SpooledTempFile;

use crate::store::cache::Area;
use crate::store::cache::encoding::LARGEST_VALUE;

/// The most bytes of a key's entries, packed or not. Many are looked up at once.
pub(super) const LARGEST_RECORD: u64 = 4 << 20;
const MOST_IN_MEMORY: usize = 1 << 20;

/// Room for one file.
pub(super) struct Download {
    pub area: Area,
    /// Where a large file lies, with no name, while it arrives.
    pub folder: PathBuf,
}

/// The most bytes that a file of the remote may have.
pub(super) fn largest(area: Area) -> u64 {
    if area == Area::Records {
        LARGEST_RECORD
    } else {
        LARGEST_VALUE
    }
}

impl Download {
    pub fn is_small(&self) -> bool {
        self.area == Area::Records
    }

    /// Reads `from` to its end. The result is ready to be read from its start.
    pub fn receive(&self, from: impl Read) -> io::Result<SpooledTempFile> {
        let most = largest(self.area);
        let mut file = tempfile::spooled_tempfile_in(MOST_IN_MEMORY, &self.folder);
        if io::copy(&mut from.take(most + 1), &mut file)? > most {
            let cause = format!("it gives over {} for one file", format_size(most));
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
        }
        file.rewind()?;
        Ok(file)
    }
}
