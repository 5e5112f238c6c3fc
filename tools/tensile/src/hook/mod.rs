//! The Rust side of the Python hook in `python/`.
//!
//! `hipkiln run` puts the hook on its command's `PYTHONPATH`. The hook only patches joblib and
//! Tensile: for tokens, memory and cache entries it starts `hipkiln serve-hook`, and asks that.

mod generator;
mod helpers;
pub mod install;
mod package;
mod server;
mod summary;
mod tally;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;

pub use self::summary::Tensile;

/// Puts the hook first on the command's `PYTHONPATH`. `folder` is the run's own.
/// With `--tensile`, `tensile` has the options for `hipkiln logic`, if any logic is to be pruned.
pub fn offer(
    command: &mut Command,
    folder: &Path,
    tensile: Option<Vec<String>>,
) -> anyhow::Result<Option<Tensile>> {
    let hook = hipkiln_launcher::reach::unpack(package::FILES, &folder.join("python"))?;
    let mut path = std::env::join_paths([&hook]).with_context(|| {
        format!(
            "{} cannot go on PYTHONPATH; name a TMPDIR with no colon",
            hook.display()
        )
    })?;
    if let Some(inherited) = std::env::var_os("PYTHONPATH").filter(|path| !path.is_empty()) {
        path.push(":");
        path.push(inherited);
    }
    command.env("PYTHONPATH", path).env("HIPKILN_HOOK", hook);
    tensile
        .map(|choices| Tensile::enable(command, folder, &choices))
        .transpose()
}

#[derive(clap::Args)]
pub struct ServerArgs {
    #[command(subcommand)]
    service: Service,
}

#[derive(clap::Subcommand)]
enum Service {
    /// Grant tokens to tasks that run in threads
    Threads,
    /// Grant tokens and memory to tasks that run in worker processes
    Processes,
    /// Get and put the entries of this cache
    Cache { folder: PathBuf },
    /// Run a generator that the hook does not know, or replay an earlier run of it
    Generator(generator::Args),
    /// Compile a generator's helper kernels
    Helpers {
        #[arg(required = true, last = true)]
        command: Vec<OsString>,
    },
}

pub fn serve(args: ServerArgs) -> anyhow::Result<()> {
    match args.service {
        Service::Threads => {
            last_until_input_ends();
            // Threads reserve no memory. A compiler that one of them starts would otherwise wait
            // for ever for the part of the budget that its own caller holds.
            // SAFETY: the process has no other thread yet.
            unsafe { std::env::remove_var("HIPKILN_BUDGET") };
            server::slots::serve(server::slots::Workers::Threads)
        }
        Service::Processes => {
            last_until_input_ends();
            server::slots::serve(server::slots::Workers::Processes)
        }
        Service::Cache { folder } => {
            last_until_input_ends();
            server::cache::serve(&folder)
        }
        Service::Generator(args) => generator::run(args),
        Service::Helpers { command } => helpers::launch(command),
    }
}

/// Python may catch a signal and go on with its tasks, which then still need their tokens. If it
/// dies instead, the server's input ends. So the input alone decides when the server ends.
fn last_until_input_ends() {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT] {
        // SAFETY: ignoring a signal installs no handler and touches no memory.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
}
