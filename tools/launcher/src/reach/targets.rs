//! The list of `run -t`: names it to the build, and has every launcher hold its line to it.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Command, Stdio};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Context;
use hipkiln_engine::Error;
use hipkiln_io::environment;
use hipkiln_object::Target;

use crate::rewrite::{MARKER_DESCRIPTOR, ONLY_TARGETS, amd_ids, marker_name, review_cut_outputs};

/// The variables from which builds read AMDGPU targets, each with its separator.
const BUILDS_VARIABLES: [(&str, &str); 5] = [
    ("GPU_TARGETS", ";"),
    ("AMDGPU_TARGETS", ";"),
    ("GPU_ARCHS", ";"),
    ("PYTORCH_ROCM_ARCH", ";"),
    ("HCC_AMDGPU_TARGET", ","),
];

/// Sets every variable from which builds read their targets, unless there is no target.
pub fn name_targets(command: &mut Command, targets: &[Target]) {
    if targets.is_empty() {
        return;
    }
    let all: Vec<String> = targets.iter().map(ToString::to_string).collect();
    command.env("HIPKILN_TARGETS", all.join(";"));
    let ids = amd_ids(targets);
    for (variable, separator) in BUILDS_VARIABLES {
        if ids.is_empty() {
            command.env_remove(variable);
        } else {
            command.env(variable, ids.join(separator));
        }
    }
}

/// The list that a run enforces. By default it has none.
#[derive(Default)]
pub struct OnlyTargets {
    ids: Vec<String>,
    /// A shell removes the marker when this closes, as it also does if the run is killed.
    _marker_lasts: Option<ChildStdin>,
}

impl OnlyTargets {
    /// Has every launcher below the command hold its line to these targets.
    pub fn enforce(command: &mut Command, targets: &[Target]) -> Result<OnlyTargets, Error> {
        let ids = amd_ids(targets);
        if ids.is_empty() {
            let cause = "--only-targets needs an AMD GPU in the list; add one, as in -t gfx90a";
            return Err(Error::Usage(cause.into()));
        }
        command.env(ONLY_TARGETS, ids.join(";"));
        Ok(OnlyTargets {
            ids,
            _marker_lasts: None,
        })
    }

    /// From now on, and while this lives, the outputs that were held to the list are up to date for
    /// the run's processes. `temporary` is the run's own folder.
    pub fn place_marker(&mut self, temporary: &Path) -> anyhow::Result<()> {
        if self.ids.is_empty() {
            return Ok(());
        }
        let folder = marker_folder(temporary);
        self._marker_lasts = create_marker(&folder, &self.ids)
            .with_context(|| format!("cannot write in {}", folder.display()))?;
        Ok(())
    }

    /// Ends the run. Returns a warning if outputs are left that an earlier run here has cut down to
    /// another list.
    pub fn review_outputs(&self, temporary: &Path) -> Option<String> {
        // Below another run, or a variable of the user's, this run does not know what is enforced.
        if self.ids.is_empty() && environment::get(ONLY_TARGETS).is_some() {
            return None;
        }
        review_cut_outputs(&marker_folder(temporary), &self.ids)
    }
}

fn marker_folder(temporary: &Path) -> PathBuf {
    temporary.join("only-targets")
}

/// Returns the pipe whose closing removes the marker.
fn create_marker(folder: &Path, ids: &[String]) -> io::Result<Option<ChildStdin>> {
    fs::create_dir(folder)?;
    let path = folder.join(marker_name(ids));
    // It is older than any output. Ninja takes the time 0 for a missing file.
    File::create(&path)?.set_modified(UNIX_EPOCH + Duration::from_secs(1))?;
    let remover = Command::new("/bin/sh")
        .args(["-c", "read -r _; rm -f \"$0\""])
        .arg(&path)
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;

    let open = File::open(folder)?;
    // SAFETY: nothing in this process owns so high a descriptor.
    if unsafe { libc::dup2(open.as_raw_fd(), MARKER_DESCRIPTOR) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(remover.stdin)
}
