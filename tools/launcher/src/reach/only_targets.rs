//! `--only-targets`: has every launcher below the command hold its line to the list.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ChildStdin, Command, Stdio};
use std::time::{Duration, UNIX_EPOCH};

use crate::rewrite::{MARKER_DESCRIPTOR, marker_name};
use hipkiln_engine::Error;

pub const VARIABLE: &str = "HIPKILN_ONLY_TARGETS";

/// The marker's folder in the run's temporary folder.
pub const FOLDER: &str = "only-targets";

pub fn enforce(command: &mut Command, ids: &[String]) -> Result<(), Error> {
    if ids.is_empty() {
        let cause = "--only-targets needs an AMD GPU in the list; add one, as in -t gfx90a";
        return Err(Error::Usage(cause.into()));
    }
    command.env(VARIABLE, ids.join(";"));
    Ok(())
}

/// While this lives, the outputs that were held to its list are up to date for the run's processes.
pub struct Marker {
    /// A shell removes the marker when this closes, as it also does if the run is killed.
    _alive: Option<ChildStdin>,
}

impl Marker {
    pub fn create(folder: &Path, ids: &[String]) -> io::Result<Marker> {
        fs::create_dir(folder)?;
        let path = folder.join(marker_name(ids));
        // It is older than any output. Ninja takes the time 0 for a missing file.
        File::create(&path)?.set_modified(UNIX_EPOCH + Duration::from_secs(1))?;
        let mut remover = Command::new("/bin/sh");
        remover
            .args(["-c", "read -r _; rm -f \"$0\""])
            .arg(&path)
            .process_group(0);
        remover
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let alive = remover.spawn()?.stdin;

        let open = File::open(folder)?;
        // SAFETY: nothing in this process owns so high a descriptor.
        if unsafe { libc::dup2(open.as_raw_fd(), MARKER_DESCRIPTOR) } < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(Marker { _alive: alive })
    }
}
