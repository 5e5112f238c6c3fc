//! Makes an output folder one build's alone.

use std::cell::RefCell;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use hipkiln_jobs::TemporaryFolder;
use rustix::fs::{FlockOperation, flock};

use crate::generator::UNFINISHED;
use hipkiln_engine::base::scratch;
use hipkiln_engine::error::{Doing, Error, Result};

thread_local! {
    /// The device and inode of each folder that this thread is building into.
    static CLAIMED: RefCell<Vec<(u64, u64)>> = const { RefCell::new(Vec::new()) };
}

/// The folder is this build's while this lives.
pub(crate) struct Claim {
    _lock: File,
}

impl Claim {
    /// Waits for any other build into the same folder, after calling `waiting`.
    pub fn new(path: &str, waiting: impl FnOnce()) -> Result<Claim> {
        fs::create_dir_all(path).doing("create the output folder", path)?;
        let lock = File::open(path).doing("open", path)?;
        let id = lock
            .metadata()
            .map(|folder| (folder.dev(), folder.ino()))
            .doing("open", path)?;
        if CLAIMED.with_borrow(|claimed| claimed.contains(&id)) {
            return Err(Error::Usage(format!(
                "a build into {path} was started from the progress callback of another, for which \
                 it would wait for ever; give it another folder"
            )));
        }
        // Some network file systems have no locks. Each file still arrives whole there.
        if flock(&lock, FlockOperation::NonBlockingLockExclusive)
            == Err(rustix::io::Errno::WOULDBLOCK)
        {
            waiting();
            let _ = rustix::io::retry_on_intr(|| flock(&lock, FlockOperation::LockExclusive));
        }
        // A killed build leaves these behind. No later build uses the same names.
        for prefix in [scratch::PREFIX, UNFINISHED] {
            TemporaryFolder::remove_abandoned(path.as_ref(), prefix);
        }
        CLAIMED.with_borrow_mut(|claimed| claimed.push(id));
        Ok(Claim { _lock: lock })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        CLAIMED.with_borrow_mut(Vec::pop);
    }
}
