//! `hipkiln install-hook` and `hipkiln serve-hook`.

use std::ffi::OsString;
use std::path::PathBuf;

use hipkiln_tensile::hook::{self, GeneratorArgs, Installation};

#[derive(clap::Args)]
pub struct InstallArgs {
    /// The Python that the build runs, such as that of a virtual environment
    #[arg(default_value = "python3")]
    python: OsString,
    /// Use your own folder of packages, and not that Python's
    #[arg(long)]
    user: bool,
    /// Remove the file instead
    #[arg(long)]
    remove: bool,
}

pub fn install(args: InstallArgs) -> anyhow::Result<()> {
    let installation = Installation::of(args.python.as_ref(), args.user)?;
    if args.remove {
        installation.remove()
    } else {
        installation.install()
    }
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
    /// Hold one of the run's slots
    Slot,
    /// Get and put the entries of this cache
    Cache { folder: PathBuf },
    /// Run a generator that the hook does not know, or replay an earlier run of it
    Generator(GeneratorArgs),
    /// Compile a generator's helper kernels
    Helpers {
        /// Leave them to their first use
        #[arg(long)]
        defer: bool,
        #[arg(required = true, last = true)]
        command: Vec<OsString>,
    },
    /// Write the files of a generator's deferred kernels
    Defer { plan: PathBuf },
}

pub fn serve(args: ServerArgs) -> anyhow::Result<()> {
    match args.service {
        Service::Threads => hook::serve_threads(),
        Service::Processes => hook::serve_processes(),
        Service::Slot => hook::serve_slot(),
        Service::Cache { folder } => hook::serve_cache(&folder),
        Service::Generator(args) => hook::run_generator(args),
        Service::Helpers { defer, command } => hook::compile_helpers(command, defer),
        Service::Defer { plan } => hook::defer_kernels(&plan),
    }
}
