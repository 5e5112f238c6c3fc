//! Runs commands within the token and memory limits of the calling build, and counts their cost.
//!
//! A [`Pool`] holds what was granted: a GNU make jobserver, inherited or its own, and a memory
//! budget. [`Pool::run`] gives a [`Queue`] of tasks, each of which starts its commands through a
//! [`Runner`]. A task that depends on another is pushed when that one finishes.
//! With [`Pool::run_on`], the commands run on the nodes of a Slurm [`Allocation`] instead.

mod budget;
mod capacity;
mod cost;
mod exhaustion;
mod jobserver;
mod limits;
mod local;
mod lock;
mod makeflags;
mod open_files;
mod peak;
mod pool;
mod process;
mod queue;
mod ready;
mod reap;
mod runner;
mod signals;
mod size;
mod slots;
mod slurm;
mod temporary;
pub mod trace;
mod wakeup;
mod watchdog;

pub use cost::Cost;
pub use jobserver::Form;
pub use limits::MemoryGrant;
pub use lock::Lock;
pub use makeflags::merge::keep_outer_makeflags;
pub use pool::{Grant, Options, Pool};
pub use process::Output;
pub use queue::{BackgroundWork, Event, Queue};
pub use ready::Needs;
pub use runner::Runner;
pub use signals::die_of;
pub use size::{format_size, parse_size};
pub use slots::{Slot, Slots};
pub use slurm::{Allocation, serve};
pub use temporary::TemporaryFolder;

/// Why work could not go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A signal with this number arrived. The children have ended and the tokens are back.
    #[error("interrupted by signal {0}")]
    Interrupted(i32),
    /// The system refused a pipe, a thread or a wait.
    #[error("cannot schedule jobs: {0}")]
    Io(#[from] std::io::Error),
    /// The allocation has no node that can be used.
    #[error("{0}")]
    Slurm(String),
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Error {
        Error::Io(errno.into())
    }
}

/// Whether the calling make only wants to know what would be done, as with `make -n`.
pub fn dry_run() -> bool {
    std::env::var_os("MAKEFLAGS").is_some_and(|flags| makeflags::parse(&flags).dry_run)
}

/// The paths through which this process can open the jobservers that its variables name.
pub fn jobserver_paths() -> Vec<std::path::PathBuf> {
    let mut paths = Vec::from_iter(std::env::var_os(jobserver::FIFO_VARIABLE).map(Into::into));
    for flags in ["MAKEFLAGS", "CARGO_MAKEFLAGS"]
        .into_iter()
        .filter_map(std::env::var_os)
    {
        match makeflags::parse(&flags).auth {
            Some(makeflags::Auth::Pipe(end, _)) => {
                paths.push(format!("/proc/self/fd/{end}").into())
            }
            Some(makeflags::Auth::Fifo(path)) => paths.push(path),
            _ => {}
        }
    }
    paths
}
