//! `hipkiln report`: saved reports as a table, a page or a trace.

pub(crate) mod combine;
pub(crate) mod comparison;
pub(crate) mod files;
pub(crate) mod names;
pub(crate) mod packages;
pub(crate) mod saved;
pub(crate) mod split;
pub(crate) mod targets;

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use hipkiln_engine::Error;
use serde::Serialize;

pub use self::names::is_probe;
pub use self::packages::Package;
pub use self::saved::{
    Finding, Outside, Passed, Program, Sample, Saved, assign_lanes, recorded_command,
};
pub use self::targets::TargetCount;
pub use crate::show::text::brief;
use hipkiln_io::destination::Destination;
use hipkiln_io::output;

use crate::show::{page, text, trace};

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
    let same = |a: &Path, b: &Path| {
        a == b
            || a.canonicalize()
                .is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
    };
    let outputs: Vec<&PathBuf> = args.html.iter().chain(&args.trace).collect();
    for (index, output) in outputs.iter().enumerate() {
        let mut others = args
            .files
            .iter()
            .chain(&args.against)
            .chain(outputs[..index].iter().copied());
        if others.any(|other| same(other, output)) {
            let cause = "the report, the page and the trace each need a file of their own";
            return Err(Error::Usage(cause.into()).into());
        }
    }
    let saved = read(&args.files)?;
    let baseline = if args.against.is_empty() {
        None
    } else {
        Some(read(&args.against)?)
    };
    if let Some(path) = &args.html {
        write(path, |out| {
            page::write(&saved, baseline.as_ref(), args.top, out)
        })?;
    }
    if let Some(path) = &args.trace {
        write(path, |out| trace::write(&saved, out))?;
    }
    match (baseline, args.json) {
        _ if !outputs.is_empty() => {}
        (Some(baseline), true) => {
            output::print_json(&BTreeMap::from_iter(comparison::compare(&saved, &baseline)))?
        }
        (Some(baseline), false) => output::print(text::compared(&saved, &baseline, args.top))?,
        (None, true) => output::print_json(&Tables::of(&saved))?,
        (None, false) => output::print(text::full(&saved, args.top))?,
    }
    Ok(())
}

/// What `--json` prints.
#[derive(Serialize)]
struct Tables {
    #[serde(flatten)]
    splits: BTreeMap<&'static str, Vec<split::Row>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    package_by_target: Vec<packages::ByTarget>,
}

impl Tables {
    fn of(saved: &Saved) -> Tables {
        let splits = split::splits(saved)
            .into_iter()
            .map(|split| (split.by, split.rows));
        Tables {
            splits: splits.collect(),
            package_by_target: packages::by_target(saved),
        }
    }
}

fn read(paths: &[PathBuf]) -> anyhow::Result<Saved> {
    Ok(combine::sum(
        paths
            .iter()
            .map(|path| Saved::read(path))
            .collect::<Result<_, _>>()?,
    ))
}

fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    if path != Path::new("-") {
        return Destination::check(path)?.write(fill);
    }
    let mut out = BufWriter::new(io::stdout().lock());
    Ok(fill(&mut out).and_then(|()| out.flush())?)
}
