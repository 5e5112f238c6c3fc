//! `hipkiln report`: a saved report as a table, a page or a trace.

mod charts;
mod dearest;
mod page;
mod saved;
mod split;
mod table;
mod targets;
mod trace;

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use hipkiln_build::Error;

pub use self::saved::{Finding, Outside, Program, Sample, Saved, assign_lanes};
pub use self::table::brief;
pub use self::targets::TargetCount;
use crate::destination::Destination;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A report that `build` or `run` saved with --report
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// Write a self-contained page, to OUT or to stdout
    #[arg(long, value_name = "OUT", num_args = 0..=1, default_missing_value = "-")]
    html: Option<PathBuf>,
    /// Write a trace for Perfetto, to OUT or to stdout
    #[arg(long, value_name = "OUT", num_args = 0..=1, default_missing_value = "-")]
    trace: Option<PathBuf>,
    /// Print every row of the tables as JSON
    #[arg(long, conflicts_with_all = ["html", "trace", "top"])]
    json: bool,
    /// The most rows in a table; the rest are summed
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let same = |a: &Path, b: &Path| {
        a == b || a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
    };
    let paths: Vec<&PathBuf> = args.html.iter().chain(&args.trace).chain([&args.file]).collect();
    if (0..paths.len()).any(|index| paths[..index].iter().any(|other| same(other, paths[index]))) {
        let cause = "the report, the page and the trace each need a file of their own";
        return Err(Error::Usage(cause.into()).into());
    }
    let saved = Saved::read(&args.file)?;
    if let Some(path) = &args.html {
        write(path, |out| page::write(&saved, args.top, out))?;
    }
    if let Some(path) = &args.trace {
        write(path, |out| trace::write(&saved, out))?;
    }
    if args.json {
        let splits = split::splits(&saved).into_iter().map(|split| (split.by, split.rows));
        output::print_json(&splits.collect::<BTreeMap<_, _>>())?;
    } else if paths.len() == 1 {
        output::print(table::full(&saved, args.top))?;
    }
    Ok(())
}

fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    if path != Path::new("-") {
        return Destination::check(path)?.write(fill);
    }
    let mut out = BufWriter::new(io::stdout().lock());
    Ok(fill(&mut out).and_then(|()| out.flush())?)
}
