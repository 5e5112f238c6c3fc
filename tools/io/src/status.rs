//! Passes a child's exit status on as this process's own.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// Exits with the same code, or dies of the same signal, so that the calling shell or make sees what
/// it would have seen of the child.
pub fn exit_like(status: ExitStatus) -> ! {
    match status.signal() {
        Some(signal) => hipkiln_jobs::die_of(signal),
        None => std::process::exit(status.code().unwrap_or(1)),
    }
}
