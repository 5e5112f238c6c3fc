//! Keeps the running tasks within the limit on open files.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// A command's log and three copies of it, its input, two sockets and a file for its tracer, a lock
/// on memory, and two to spare.
const PER_TASK: u64 = 11;

/// What the process is assumed to have open besides its tasks' files.
const RESERVED: u64 = 64;

/// Raises the soft limit if this many tasks need more. It fails with the limit that cannot be
/// passed.
///
/// Children inherit the limit, and some are slow or wrong under a huge one, so it is raised no
/// further than is needed.
pub(crate) fn allow(tasks: usize) -> Result<(), u64> {
    let needed = RESERVED + PER_TASK * tasks as u64;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    match current {
        Some(current) if current < needed => setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(needed),
                maximum,
            },
        )
        .map_err(|_| maximum.unwrap_or(current)),
        _ => Ok(()),
    }
}
