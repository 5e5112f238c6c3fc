//! A remote cache in a folder, which is most likely on a network file system.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use tempfile::{NamedTempFile, SpooledTempFile};

use super::{Answer, Download, Put, Transport, too_slow};
use crate::store::cache::{OURS, touch};

pub(super) struct Folder(pub PathBuf);

impl Transport for Folder {
    fn get(&self, name: &str, into: Download, limit: Duration) -> Answer<Option<SpooledTempFile>> {
        let top = self.0.clone();
        let path = top.join(name);
        within(limit, move || {
            let file = match File::open(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound && top.is_dir() => {
                    return Ok(None);
                }
                file => file?,
            };
            let received = into.receive(file)?;
            touch(&path);
            Ok(Some(received))
        })
    }

    /// Whatever the umask is, all that is made here has the top folder's permissions. So those who
    /// may write there may also replace and evict each other's files.
    fn put(&self, name: &str, bytes: Vec<u8>, limit: Duration) -> Answer<Put> {
        let top = self.0.clone();
        let path = top.join(name);
        within(limit, move || {
            let mode = top.metadata()?.permissions().mode();
            let folder = path.with_file_name("");
            make_folder(&folder, mode)?;
            let mut file = NamedTempFile::with_suffix_in(OURS, &folder)?;
            file.write_all(&bytes)?;
            file.as_file()
                .set_permissions(Permissions::from_mode(mode & 0o666))?;
            file.persist(&path)?;
            Ok(Put::Stored)
        })
    }
}

fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    if let Some(parent) = path.parent() {
        make_folder(parent, mode)?;
    }
    match fs::create_dir(path) {
        Ok(()) => fs::set_permissions(path, Permissions::from_mode(mode & 0o2777)),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    }
}

/// A call to a file server that has gone may never return, so it gets a thread that can be left
/// behind.
fn within<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Answer<T> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new()
        .spawn(move || sender.send(work()))
        .map_err(|error| error.to_string())?;
    match receiver.recv_timeout(limit) {
        Ok(result) => result.map_err(|error| format!("{error}; check the folder and its rights")),
        Err(_) => Err(too_slow(limit)),
    }
}
