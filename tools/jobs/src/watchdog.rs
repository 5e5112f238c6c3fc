//! Kills a queue's children, and removes a temporary folder, if this process dies without doing so,
//! as it does of KILL.
//!
//! The kernel's own way, a parent-death signal, needs a `fork` for each command and does not reach
//! the command's children. So one shell is started with the first command. It sleeps on a pipe that
//! only this process can write to, and the kernel closes that pipe however this process ends. The
//! shell then reads the ids of the running commands from a file that both have open, and kills
//! them. Keeping that file up to date costs two writes for each command, and wakes nobody.
//!
//! It is a shell because this crate also runs in build scripts, which have no program of ours.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::fs::{MemfdFlags, memfd_create};

const SHELL: &str = "/bin/sh";

/// The file of ids is passed as standard output, as `Command` can pass no other descriptor.
const SCRIPT: &str = "read -r ids <&1; kill -s KILL -- $ids";

/// A command that has not been killed yet may add a file during the first try.
const REMOVAL: &str = r#"[ ! -e "$1" ] || rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;

/// Any `i32` and a blank fit in a slot of the file.
const SLOT_WIDTH: usize = 12;

pub(crate) struct Watchdog {
    shell: Child,
    ids: File,
}

impl Watchdog {
    pub fn start() -> io::Result<Watchdog> {
        let ids = File::from(memfd_create("children", MemfdFlags::CLOEXEC)?);
        let shell = start(shell(SCRIPT).stdout(ids.try_clone()?))?;
        Ok(Watchdog { shell, ids })
    }

    /// Fills a slot with an id as `kill` takes it, or empties it. Slots must be first used in
    /// order.
    pub fn set(&self, slot: usize, id: Option<i32>) {
        let id = id.map_or_else(String::new, |id| id.to_string());
        let text = format!("{id:SLOT_WIDTH$}");
        // A positioned write leaves the shared offset at 0, where the shell will start to read. It
        // can only fail for a new slot when memory has run out, and the command is good all the
        // same.
        let _ = self
            .ids
            .write_all_at(text.as_bytes(), (slot * SLOT_WIDTH) as u64);
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // Every command has been reaped by now, so the shell has nothing left to do.
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}

/// Removes a folder once this value or this process has gone.
pub(crate) struct Remover(Child);

impl Remover {
    /// The folder's path must be absolute.
    pub fn start(folder: &Path) -> io::Result<Remover> {
        let mut shell = shell(REMOVAL);
        shell.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        start(shell.arg(folder).stdout(Stdio::null())).map(Remover)
    }
}

impl Drop for Remover {
    fn drop(&mut self) {
        // This closes the shell's input first.
        let _ = self.0.wait();
    }
}

/// A shell that runs `script` when its input ends.
fn shell(script: &str) -> Command {
    let mut shell = Command::new(SHELL);
    let script = format!("trap '' HUP INT QUIT TERM; read -r _; {script}");
    shell
        .args(["-c", &script, "hipkiln-watchdog"])
        .env_clear()
        .current_dir("/");
    // In a process group of its own, it survives a KILL that is sent to the whole of ours.
    shell
        .stdin(Stdio::piped())
        .stderr(Stdio::null())
        .process_group(0);
    shell
}

fn start(shell: &mut Command) -> io::Result<Child> {
    shell.spawn().map_err(|error| {
        io::Error::other(format!(
            "cannot start {SHELL}, which cleans up if the build is killed: {error}; check that it \
             exists and that `ulimit -u` allows more processes"
        ))
    })
}
