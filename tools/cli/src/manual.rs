//! `hipkiln completions` and `hipkiln man`, both made from the definition of the arguments.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Command;
use clap_mangen::Man;
use hipkiln_io::destination::Destination;

#[derive(clap::Args)]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self, mut command: Command) -> anyhow::Result<()> {
        // The generator panics if a write fails, which one to memory cannot.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "hipkiln", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}

#[derive(clap::Args)]
pub struct Pages {
    /// Write a page for every command into this folder, such as PREFIX/share/man/man1
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Pages {
    pub fn run(self, command: Command) -> anyhow::Result<()> {
        let mut command = command.disable_help_subcommand(true);
        command.build();
        match self.out {
            Some(folder) => write_all(&command, &folder),
            None => Ok(page(&command).render(&mut io::stdout())?),
        }
    }
}

fn page(command: &Command) -> Man {
    Man::new(command.clone()).source(concat!("hipkiln ", env!("CARGO_PKG_VERSION")))
}

fn write_all(command: &Command, folder: &Path) -> anyhow::Result<()> {
    let page = page(command);
    Destination::check(&folder.join(page.get_filename()))?.write(|out| page.render(out))?;
    for subcommand in command.get_subcommands() {
        if !subcommand.is_hide_set() {
            write_all(subcommand, folder)?;
        }
    }
    Ok(())
}
