//! Passes a child's exit status on as this process's own.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::process::{Resource, Rlimit, setrlimit};

/// Exits with the same code, or dies of the same signal, so that the calling shell or make sees
/// what it would have seen of the child.
pub fn exit_like(status: ExitStatus) -> ! {
    let Some(signal) = status.signal() else {
        std::process::exit(status.code().unwrap_or(1));
    };
    // A core of ours would overwrite the child's.
    let none = Rlimit {
        current: Some(0),
        maximum: Some(0),
    };
    let _ = setrlimit(Resource::Core, none);
    hipkiln_jobs::die_of(signal)
}

/// The exit code that a shell gives for a program that it cannot start.
pub fn code_of_failed_start(error: &io::Error) -> i32 {
    match error.kind() {
        io::ErrorKind::NotFound => 127,
        _ => 126,
    }
}
