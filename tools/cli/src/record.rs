//! `hipkiln record`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use hipkiln_io::output::tell;
use hipkiln_io::status::exit_like;
use hipkiln_measure::sample::{Child, Meter};
use hipkiln_ondemand::record::{Recorded, Recording};

use crate::run::not_started;

#[derive(clap::Args)]
pub struct Args {
    /// The list to which the kernels are added
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,
    /// The program to run
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    exit_like(record(&args)?)
}

fn record(args: &Args) -> anyhow::Result<ExitStatus> {
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    let recording = Recording::start(&args.out, &mut command)?;
    // A signal goes on to the program, so that a run which is cut short is listed too.
    let status = match Child::start(command) {
        Ok(mut child) => Meter::start().follow(&mut child, 1),
        Err(error) => return Ok(not_started(&args.command[0], &error)),
    };
    let Recorded { used, new } = recording.finish()?;
    tell(format_args!(
        "hipkiln: kernels and variables used: {used}; new in {}: {new}",
        args.out.display()
    ));
    Ok(status)
}
