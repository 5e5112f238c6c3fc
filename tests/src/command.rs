//! Starting processes, and waiting for what they do.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::tools::{CLANG, binaries, rocm};

const INHERITED: [&str; 6] = [
    "PATH",
    "HOME",
    "TMPDIR",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
];

/// A command that sees the test toolchain and none of the caller's settings, jobserver or ignored
/// signals. Its cache is shared with other tests and runs, unless a project gives it its own.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear();
    for name in INHERITED {
        if let Some(value) = std::env::var_os(name) {
            command.env(name, value);
        }
    }
    command.env("ROCM_PATH", rocm());
    // Unless it is named, the compiler of a ROCm in /opt would win.
    command.env("HIPKILN_CLANG", CLANG);
    command.env("XDG_CACHE_HOME", binaries().join("test-cache"));

    // A shell ignores INT and QUIT for what it starts in the background, and `nohup` ignores HUP.
    let reset_signals = || {
        for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP, libc::SIGTERM] {
            // SAFETY: restoring a default action touches no memory.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        Ok(())
    };
    // SAFETY: the closure only calls `signal`, which is safe between fork and exec.
    unsafe { command.pre_exec(reset_signals) };
    command
}

/// Waits for something that another process is about to do.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "it never happened"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}
