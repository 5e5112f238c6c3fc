//! `hipkiln watch`: follows the kernels of a running cargo build.

use std::path::PathBuf;

use hipkiln_io::output::tell;
use hipkiln_measure::watch::{Watcher, cargo_folder};

#[derive(clap::Args)]
pub struct Args {
    /// A cargo target folder, or a file named by HIPKILN_JOURNAL [default: this package's target folder]
    #[arg(value_name = "PATH")]
    path: Option<PathBuf>,
    /// End once a build has been shown and none is running
    #[arg(long)]
    once: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let root = match args.path {
        Some(path) => path,
        None => cargo_folder()?,
    };
    let mut watcher = Watcher::start(&root)?;
    let mut message = format!("hipkiln: watching {}", root.display());
    if !root.exists() {
        message += ", which does not exist yet";
    }
    tell(message);
    loop {
        if args.once && watcher.has_shown_a_build() && watcher.is_idle() {
            return Ok(());
        }
        watcher.show_next()?;
    }
}
