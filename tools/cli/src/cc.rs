//! `hipkiln cc`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, exit};

use hipkiln_build::{Event, Launched, Rewritten};

use crate::journal;
use crate::output::tell;

#[derive(clap::Args)]
pub struct Args {
    /// clang, amdclang++ or hipcc, and its arguments
    #[arg(
        required = true,
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "COMPILER"
    )]
    command: Vec<OsString>,
}

pub fn run(Args { command }: Args) -> anyhow::Result<()> {
    // Editors and build tools read the compiler's messages, so they get no heading.
    let mut show = |event: Event| match event {
        Event::Message(message) => tell(message.text.trim_end()),
        Event::Note(note) => tell(format_args!("hipkiln: {note}")),
        _ => {}
    };
    let Rewritten { command, dropped, .. } = hipkiln_build::rewrite(&command, &mut show)?;
    if let Err(error) = journal::record_dropped(&dropped) {
        tell(format_args!("hipkiln: cannot append to HIPKILN_JOURNAL: {error}"));
    }
    match hipkiln_build::launch(&command, &mut show)? {
        Launched::Compiled => Ok(()),
        Launched::Failed => exit(1),
        _ => {
            let error = Command::new(&command[0]).args(&command[1..]).exec();
            tell(format_args!(
                "hipkiln: error: cannot run {}: {error}",
                command[0].to_string_lossy()
            ));
            // As a shell reports it.
            exit(if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 })
        }
    }
}
