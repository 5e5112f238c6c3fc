//! Collects a child that has ended, with what it cost.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::process::Pid;

pub(crate) fn reap(pid: Pid) -> io::Result<(ExitStatus, libc::rusage)> {
    let mut status = 0;
    // SAFETY: all zeroes is a valid rusage, and wait4 writes only into it and `status`.
    let (result, usage) = unsafe {
        let mut usage = std::mem::zeroed();
        (
            libc::wait4(pid.as_raw_nonzero().get(), &mut status, 0, &mut usage),
            usage,
        )
    };
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok((ExitStatus::from_raw(status), usage))
}
