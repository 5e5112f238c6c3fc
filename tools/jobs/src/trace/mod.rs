//! Observes which files a command and its descendants use.
//!
//! A seccomp filter stops them at each call that names a file, and a thread of ours hears of it by
//! ptrace. Seccomp's own notifications would need no ptrace, but a signal makes the waiting call
//! fail with `EINTR`, which programs do not expect of `stat`.
//!
//! It calls libc itself. The crate `nix` cannot pass on a real-time signal or leave a process
//! stopped, and a filter of `seccompiler` kills a 32-bit program where ours only reports it.

#[cfg(target_arch = "x86_64")]
mod calls;
#[cfg(target_arch = "x86_64")]
mod filter;
mod observation;
#[cfg(target_arch = "x86_64")]
mod spawn;
#[cfg(target_arch = "x86_64")]
mod tracer;

use std::io;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use serde::{Deserialize, Serialize};

pub(crate) use self::observation::Recorder;
pub use self::observation::{Found, Observation, Scope, Sighting};

/// What a call does with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Use {
    /// It asks what is there.
    Look,
    /// It opens what is there, to read or to run it.
    Read,
    /// It reads the names in a folder.
    List,
    /// It writes, and what was there matters.
    Change,
    /// As `Change`, but it also matters whether a folder is empty.
    Remove,
    /// It writes, whatever was there.
    Replace,
}

impl Use {
    /// Whether it may change what is there.
    pub fn writes(self) -> bool {
        !matches!(self, Use::Look | Use::Read | Use::List)
    }
}

/// A path as a program has spelled it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// The real path of the folder that `name` starts from. It is empty for an absolute name.
    pub folder: PathBuf,
    /// What the program passed.
    pub name: PathBuf,
}

impl Location {
    /// The absolute path.
    pub fn path(&self) -> PathBuf {
        self.folder.join(&self.name)
    }
}

/// What a stopped thread is about to do.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// It uses one path.
    Path {
        /// The path.
        location: Location,
        /// What it does there.
        how: Use,
        /// Whether a link at the end of the path is followed.
        follows: bool,
    },
    /// It renames a file or a folder.
    Rename {
        /// The old name.
        from: Location,
        /// The new name.
        to: Location,
        /// Whether that may be in use.
        replaces: bool,
    },
    /// It moves data through a watched descriptor, or copies one.
    Descriptor(i32),
}

/// Hears of a command's accesses, on a thread of the tracer's.
pub trait Observer: Send {
    /// The thread stays stopped until this returns. After an error, nothing more is reported.
    fn note(&mut self, thread: i32, access: Access) -> io::Result<()>;

    /// Which calls it wants to hear of.
    fn scope(&self) -> Scope {
        Scope::Everything
    }

    /// The descriptors whose use is to be reported too.
    fn watched_descriptors(&self) -> Vec<RangeInclusive<u32>> {
        Vec::new()
    }
}

/// How a traced command ended.
pub struct Traced {
    /// Its exit status.
    pub status: ExitStatus,
    /// Why the observer has not heard of all that it did. The command has run all the same.
    pub gap: Option<io::Error>,
    pub(crate) usage: libc::rusage,
}

/// Why commands cannot be traced here, if they cannot.
pub fn obstacle() -> Option<String> {
    let trial = || {
        let mut recorder = Recorder::new(Scope::AfterLoading, Some("/".as_ref()))?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", ":"]).env_clear();
        run(&mut command, &mut recorder, |_| {}, || {})?
            .gap
            .map_or(Ok(()), Err)
    };
    trial().err().map(|error: io::Error| error.to_string())
}

/// Runs a command to its end, even if it cannot be traced. A process that it leaves behind is killed
/// after five seconds, as it could not go on without its tracer.
///
/// `started` is given the command's process id, which stays the command's until `ended` has returned.
pub fn run(
    command: &mut Command,
    observer: &mut dyn Observer,
    started: impl FnOnce(i32),
    ended: impl FnOnce() + Send,
) -> io::Result<Traced> {
    run_with(command, None, observer, started, ended)
}

#[cfg(target_arch = "x86_64")]
pub(crate) use self::tracer::run as run_with;

/// Runs a command to its end, and says that it cannot be traced.
#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn run_with(
    command: &mut Command,
    _: Option<[std::os::fd::BorrowedFd; 3]>,
    _: &mut dyn Observer,
    started: impl FnOnce(i32),
    ended: impl FnOnce() + Send,
) -> io::Result<Traced> {
    use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

    let pid = Pid::from_child(&command.spawn()?);
    started(pid.as_raw_nonzero().get());
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), options))?;
    ended();
    let (status, usage) = crate::reap::reap(pid)?;
    let gap = Some(io::Error::other("only x86-64 programs are traced"));
    Ok(Traced { status, gap, usage })
}
