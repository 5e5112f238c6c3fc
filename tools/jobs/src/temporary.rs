//! Temporary folders that do not pile up, however their process ends.
//!
//! Each holds a mark, on which its process keeps a lock. So a later process can tell both that the
//! folder is hipkiln's and that nobody uses it, which a name alone would not show.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{FlockOperation, flock};

use crate::watchdog::Remover;

const MARK: &str = ".hipkiln-temporary";
/// Another machine's lock may not show here, so its folder is left alone for this long.
const LONGEST_BUILD: Duration = Duration::from_secs(7 * 24 * 3600);

/// A folder that is removed when this is dropped.
pub struct TemporaryFolder {
    path: PathBuf,
    mark: Option<File>,
    remover: Option<Remover>,
}

impl TemporaryFolder {
    /// How many random letters follow the prefix in a folder's name.
    pub const RANDOM_LETTERS: usize = 5;

    /// A folder in `TMPDIR`, which also goes if this process is killed.
    ///
    /// That takes a child process. If the child is killed too, the next call removes the folder.
    pub fn new(prefix: &str) -> io::Result<TemporaryFolder> {
        let parent = std::env::temp_dir();
        TemporaryFolder::remove_abandoned(&parent, prefix);
        let mut folder = TemporaryFolder::new_in(&parent, prefix)?;
        folder.remover = Some(Remover::start(&folder.path)?);
        Ok(folder)
    }

    /// A folder in `parent`. If this process is killed, it stays until
    /// [`TemporaryFolder::remove_abandoned`] finds it.
    pub fn new_in(parent: &Path, prefix: &str) -> io::Result<TemporaryFolder> {
        let mut builder = tempfile::Builder::new();
        builder
            .prefix(prefix)
            .rand_bytes(TemporaryFolder::RANDOM_LETTERS);
        TemporaryFolder::adopt(builder.tempdir_in(parent)?.keep())
    }

    /// A folder with just this path, where there may be nothing yet but an abandoned one.
    pub fn at(path: &Path) -> io::Result<TemporaryFolder> {
        remove_if_abandoned(path);
        fs::create_dir(path)?;
        TemporaryFolder::adopt(path.into())
    }

    fn adopt(path: PathBuf) -> io::Result<TemporaryFolder> {
        let mut folder = TemporaryFolder {
            path,
            mark: None,
            remover: None,
        };
        let mut mark = File::create_new(folder.path.join(MARK))?;
        // The mark counts only once it has its text, so it is never seen before it is locked. On a
        // file system without locks it gets none.
        if flock(&mark, FlockOperation::LockExclusive).is_ok() {
            mark.write_all(boot_id().as_bytes())?;
        }
        folder.mark = Some(mark);
        Ok(folder)
    }

    /// Where it is. The path is absolute, unless one that is not was given to
    /// [`TemporaryFolder::at`].
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Removes the folders of this prefix that killed processes of this user have left in `parent`.
    pub fn remove_abandoned(parent: &Path, prefix: &str) {
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            if entry
                .file_name()
                .as_encoded_bytes()
                .starts_with(prefix.as_bytes())
            {
                remove_if_abandoned(&entry.path());
            }
        }
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        // NFS keeps a file that is still open under another name, and its folder with it.
        self.mark = None;
        let _ = fs::remove_dir_all(&self.path);
    }
}

fn remove_if_abandoned(folder: &Path) {
    if is_abandoned(folder).unwrap_or(false) {
        let _ = fs::remove_dir_all(folder);
    }
}

fn is_abandoned(folder: &Path) -> io::Result<bool> {
    let found = fs::symlink_metadata(folder)?;
    if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() {
        return Ok(false);
    }
    let mut mark = File::open(folder.join(MARK))?;
    flock(&mark, FlockOperation::NonBlockingLockShared)?;
    let mut machine = String::new();
    if mark.read_to_string(&mut machine)? == 0 {
        return Ok(false);
    }
    let age = mark.metadata()?.modified()?.elapsed().unwrap_or_default();
    Ok(machine == boot_id() || age > LONGEST_BUILD)
}

/// Names the running kernel, all of whose processes see each other's locks.
fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A folder as a killed process leaves it.
    fn abandoned(parent: &Path) -> PathBuf {
        let mut folder = TemporaryFolder::new_in(parent, "ours-").unwrap();
        flock(folder.mark.take().unwrap(), FlockOperation::Unlock).unwrap();
        std::mem::take(&mut folder.path)
    }

    #[test]
    fn only_an_abandoned_folder_is_removed() {
        let parent = tempfile::tempdir().unwrap();
        let in_use = TemporaryFolder::new_in(parent.path(), "ours-").unwrap();
        let left = abandoned(parent.path());
        let of_another_machine = abandoned(parent.path());
        fs::write(of_another_machine.join(MARK), "another").unwrap();
        let foreign = parent.path().join("ours-12345");
        fs::create_dir(&foreign).unwrap();

        TemporaryFolder::remove_abandoned(parent.path(), "ours-");
        assert!(!left.exists());
        assert!(in_use.path().exists() && of_another_machine.exists() && foreign.exists());
        assert!(TemporaryFolder::at(&foreign).is_err() && foreign.exists());
    }
}
