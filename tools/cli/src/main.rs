//! The `hipkiln` command.

mod build;
mod cache;
mod cc;
mod devices;
mod doctor;
mod fill;
mod hook;
mod inspect;
mod logic;
mod manual;
mod plan;
mod progress;
mod record;
mod report;
mod run;
mod targets;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use hipkiln_io::output;

/// Compile HIP kernels for just the AMDGPU targets that you name, and say what it cost.
#[derive(Parser)]
#[command(name = "hipkiln", version)]
enum Command {
    /// Compile sources or a manifest into code objects and bundles
    Build(build::Command),
    /// Show what a build would run, why, and what it would cost
    Plan(plan::Args),
    /// Run any build under one jobserver, and report its cost
    Run(run::Args),
    /// Run a compiler through the cache: a launcher for CMake, Make and Ninja
    Cc(cc::Args),
    /// Run a HIP program, and add the kernels that it uses to a list
    Record(record::Args),
    /// Generate the kernels that `run --on-demand` has deferred, and keep them beside their files
    Fill(fill::Args),
    /// Show, add up or compare saved reports, as a table, a page or a trace
    Report(report::Args),
    /// Count the kernels in hipBLASLt's or rocBLAS's logic files, and write a pruned copy
    Logic(logic::Args),
    /// Follow the kernels of a running cargo build
    Watch(watch::Args),
    /// Print the canonical list of targets, one a line
    Targets(targets::Args),
    /// Measure, shrink, empty or check the cache
    Cache(cache::Args),
    /// List the targets, kernels, arguments, registers and sizes in a code object or bundle
    Inspect(inspect::Args),
    /// List the devices, and whether this binary has code for each
    Devices(devices::Args),
    /// Check the toolchain, limits, cache and GPUs, and try a compile
    Doctor(doctor::Args),
    /// Let `run` reach a Python even where the build replaces PYTHONPATH
    InstallHook(hook::InstallArgs),
    /// Print a script that completes these commands in a shell
    Completions(manual::Completions),
    /// Print the man page, or write one for every command
    Man(manual::Pages),
    /// What `build --slurm` starts on each node
    #[command(hide = true)]
    ServeNode,
    /// What the Python hook of `run` asks for tokens, memory and cache entries
    #[command(hide = true)]
    ServeHook(hook::ServerArgs),
    /// What a program with deferred kernels asks for one's code
    #[command(hide = true)]
    ServeKernel {
        pass: String,
        symbol: String,
        holder: std::path::PathBuf,
    },
    #[cfg(feature = "kernels")]
    #[command(flatten)]
    Workload(hipkiln_workloads::Command),
}

fn main() -> ExitCode {
    hipkiln_launcher::other_cache::answer_sccache();
    let result = match Command::parse() {
        Command::Build(args) => build::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Run(args) => run::run(args),
        Command::Cc(args) => hipkiln_launcher::cc::run(&args.command),
        Command::Record(args) => record::run(args),
        Command::Fill(args) => fill::run(args),
        Command::Report(args) => report::run(args),
        Command::Logic(args) => logic::run(args),
        Command::Watch(args) => watch::run(args),
        Command::Targets(args) => targets::run(args),
        Command::Cache(args) => cache::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Devices(args) => devices::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::InstallHook(args) => hook::install(args),
        Command::Completions(args) => args.run(Command::command()),
        Command::Man(args) => args.run(Command::command()),
        Command::ServeNode => hipkiln_engine::serve_node().map_err(Into::into),
        Command::ServeHook(args) => hook::serve(args),
        Command::ServeKernel {
            pass,
            symbol,
            holder,
        } => hipkiln_ondemand::serve::run(&pass, &symbol, &holder),
        #[cfg(feature = "kernels")]
        Command::Workload(command) => command.run(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => fail(&error),
    }
}

fn fail(error: &anyhow::Error) -> ExitCode {
    if let Some(error) = error.downcast_ref::<std::io::Error>() {
        // As with `| head`: the reader has all that it wants.
        if error.kind() == std::io::ErrorKind::BrokenPipe {
            return ExitCode::SUCCESS;
        }
    }
    output::tell(format_args!("hipkiln: error: {}", output::describe(error)));
    #[cfg(feature = "kernels")]
    if error.is::<hipkiln_workloads::UsageError>() {
        return ExitCode::from(2);
    }
    match error.downcast_ref() {
        Some(hipkiln_engine::Error::Interrupted(signal)) => hipkiln_jobs::die_of(*signal),
        Some(error) if error.is_usage() => ExitCode::from(2),
        _ => ExitCode::FAILURE,
    }
}
