//! Helpers for the end-to-end tests, which drive the real binary, compilers and build tools.

pub mod project;
pub mod servers;

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

/// The root of the repository.
pub fn repo() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The folder that `tools/setup` fills.
pub fn deps() -> PathBuf {
    let deps = std::env::var_os("HIPKILN_DEPS").map_or(repo().join(".deps"), PathBuf::from);
    assert!(
        deps.join("python/.installed").exists(),
        "tools are missing: run `tools/setup test`"
    );
    deps.canonicalize().unwrap()
}

/// The clang 23 that `tools/setup` unpacks.
pub fn newest_clang() -> PathBuf {
    deps().join("newest/llvm/bin/clang++")
}

/// The folder in which cargo puts the binaries of this profile.
pub fn binaries() -> PathBuf {
    std::env::current_exe()
        .unwrap()
        .ancestors()
        .nth(2)
        .unwrap()
        .to_owned()
}

/// The `hipkiln` binary, brought up to date, as cargo only does that for its own crate's tests.
pub fn binary() -> &'static Path {
    static BINARY: OnceLock<PathBuf> = OnceLock::new();
    BINARY.get_or_init(|| {
        if let Some(built) = std::env::var_os("HIPKILN_TEST_BINARY") {
            return built.into();
        }
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .current_dir(repo())
            .args(["build", "--quiet", "--workspace"]);
        if !cfg!(debug_assertions) {
            cargo.arg("--release");
        }
        assert!(cargo.status().unwrap().success(), "cannot build hipkiln");
        binaries().join("hipkiln")
    })
}

/// A command that sees the test toolchain and none of the caller's settings, jobserver or ignored
/// signals.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("ROCM_PATH", deps().join("rocm"));
    command.env("XDG_CACHE_HOME", binaries().join("test-cache"));
    for (name, value) in std::env::vars_os() {
        let kept = [
            "PATH",
            "HOME",
            "TMPDIR",
            "CARGO_HOME",
            "RUSTUP_HOME",
            "RUSTUP_TOOLCHAIN",
        ];
        if kept.iter().any(|kept| name == *kept) {
            command.env(name, value);
        }
    }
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

/// The `hipkiln` binary as a [`command`].
pub fn hipkiln() -> Command {
    command(binary())
}
