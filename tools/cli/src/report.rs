//! `hipkiln report`: saved reports as a table, a page or a trace.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hipkiln_engine::store::cache::LocalState;
use hipkiln_engine::{Cache, Error};
use hipkiln_io::destination::Destination;
use hipkiln_io::output::{print, print_json};
use hipkiln_measure::report;
use hipkiln_measure::show::{json, page, text, trace};

#[derive(clap::Args)]
pub struct Args {
    /// Reports that `build` or `run` saved with --report. Several are added up
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Compare with this report, such as one of `run --measure-only`. Several are added up
    #[arg(long, value_name = "BASELINE", num_args = 1.., conflicts_with = "trace")]
    against: Vec<PathBuf>,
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
    check_outputs(&args)?;
    let mut saved = report::read(&args.files)?;
    let mut baseline = None;
    if !args.against.is_empty() {
        let state = LocalState(Cache::locate(None).ok().map(Arc::new));
        saved = report::with_later_costs(saved, &state);
        baseline = Some(report::with_later_costs(
            report::read(&args.against)?,
            &state,
        ));
    }
    let baseline = baseline.as_ref();

    if let Some(path) = &args.html {
        write(path, |out| page::write(&saved, baseline, args.top, out))?;
    }
    if let Some(path) = &args.trace {
        write(path, |out| trace::write(&saved, out))?;
    }
    if args.html.is_some() || args.trace.is_some() {
        return Ok(());
    }
    match baseline {
        Some(baseline) if args.json => print_json(&json::compared(&saved, baseline))?,
        Some(baseline) => print(text::compared(&saved, baseline, args.top))?,
        None if args.json => print_json(&json::full(&saved))?,
        None => print(text::full(&saved, args.top))?,
    }
    Ok(())
}

/// Refuses to write over an input, or to write the page and the trace to one place.
fn check_outputs(args: &Args) -> Result<(), Error> {
    let mut taken: Vec<&PathBuf> = args.files.iter().chain(&args.against).collect();
    for output in args.html.iter().chain(&args.trace) {
        if taken.iter().any(|other| is_same_file(other, output)) {
            let cause = "the report, the page and the trace each need a file of their own";
            return Err(Error::Usage(cause.into()));
        }
        taken.push(output);
    }
    Ok(())
}

fn is_same_file(first: &Path, second: &Path) -> bool {
    match (first.canonicalize(), second.canonicalize()) {
        (Ok(first), Ok(second)) => first == second,
        _ => first == second,
    }
}

fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    if path != Path::new("-") {
        return Destination::check(path)?.write(fill);
    }
    let mut out = BufWriter::new(io::stdout().lock());
    fill(&mut out)?;
    Ok(out.flush()?)
}
