//! Makes an output folder one build's alone.

use std::cell::RefCell;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use hipkiln_engine::base::scratch;
use hipkiln_engine::error::{Doing, Error, Result};
use hipkiln_jobs::TemporaryFolder;
use rustix::fs::{FlockOperation, flock};
use rustix::io::{Errno, retry_on_intr};

use crate::generator::UNFINISHED;

thread_local! {
    /// The device and inode of each folder that this thread is building into.
    static LOCKED: RefCell<Vec<(u64, u64)>> = const { RefCell::new(Vec::new()) };
}

/// The folder is this build's while this lives.
pub(crate) struct FolderLock {
    _folder: File,
}

impl FolderLock {
    /// Waits for any other build into the same folder, after calling `on_wait`.
    pub fn acquire(path: &str, on_wait: impl FnOnce()) -> Result<FolderLock> {
        fs::create_dir_all(path).doing("create the output folder", path)?;
        let folder = File::open(path).doing("open", path)?;
        let metadata = folder.metadata().doing("open", path)?;
        let id = (metadata.dev(), metadata.ino());
        if LOCKED.with_borrow(|locked| locked.contains(&id)) {
            return Err(Error::Usage(format!(
                "a build into {path} was started from the progress callback of another, for which \
                 it would wait for ever; give it another folder"
            )));
        }
        // Some network file systems have no locks. Each file still arrives whole there.
        if flock(&folder, FlockOperation::NonBlockingLockExclusive) == Err(Errno::WOULDBLOCK) {
            on_wait();
            let _ = retry_on_intr(|| flock(&folder, FlockOperation::LockExclusive));
        }
        // A killed build leaves these behind. No later build uses the same names.
        for prefix in [scratch::PREFIX, UNFINISHED] {
            TemporaryFolder::remove_abandoned(path.as_ref(), prefix);
        }
        LOCKED.with_borrow_mut(|locked| locked.push(id));
        Ok(FolderLock { _folder: folder })
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        LOCKED.with_borrow_mut(Vec::pop);
    }
}
