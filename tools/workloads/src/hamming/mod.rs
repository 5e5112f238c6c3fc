//! `hipkiln hamming`.

mod matrix;
mod read;

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hipkiln::kernels::hamming::{Cutoff, Hamming, Sequences};
use indicatif::{ProgressBar, ProgressStyle};

use self::read::table::{Filter, ShortRows, Wanted};
use super::files::{self, Outputs};
use super::{Placement, usage};
use hipkiln_io::output::{print, tell};

#[derive(clap::Args)]
pub struct Args {
    /// The rows' sequences: an AIRR or 10x table, FASTA, or one a line
    a: PathBuf,
    /// The columns' sequences [default: A again]
    b: Option<PathBuf>,
    /// The matrix: NAME.npz for SciPy, or NAME.mtx. Its labels go to NAME.rows.txt and
    /// NAME.columns.txt
    #[arg(short, long, value_name = "OUT.npz", value_parser = matrix_path)]
    output: PathBuf,
    /// The greatest distance that has an entry
    #[arg(long, value_name = "N", default_value_t = 2)]
    cutoff: u32,
    /// Give distances and the cutoff in percent of the length
    #[arg(long)]
    normalize: bool,
    /// Which rows and columns the matrix has
    #[arg(long, value_enum, default_value_t = Order::Unique)]
    order: Order,
    /// The table's column [default: junction_aa, else cdr3]
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    /// B's column [default: as for A]
    #[arg(long, value_name = "NAME", requires = "b")]
    column_b: Option<String>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    placement: Placement,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Order {
    /// The distinct sequences in upper case, sorted, as in scirpy's pp.ir_dist
    Unique,
    /// Every sequence in upper case, as in scirpy's sequence_dist
    Input,
    /// Every sequence in its own case, as in scirpy's calc_dist_mat
    Verbatim,
}

fn matrix_path(text: &str) -> Result<PathBuf, &'static str> {
    let known = ["npz", "mtx"]
        .iter()
        .any(|kind| ends_in(text.as_ref(), kind));
    known
        .then(|| text.into())
        .ok_or("the name must end in .npz or .mtx")
}

fn ends_in(path: &Path, kind: &str) -> bool {
    path.extension()
        .is_some_and(|end| end.eq_ignore_ascii_case(kind))
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let labels = ["rows.txt", "columns.txt"].map(|end| args.output.with_extension(end));
    for path in labels.iter().chain([&args.output]) {
        files::check_is_no_input(path, &[Some(&args.a), args.b.as_ref()])?;
    }
    let list = |path: &Path, named: &Option<String>| -> anyhow::Result<Sequences> {
        let column = named.as_deref().or(args.column.as_deref());
        let wanted = Wanted {
            column,
            must_be_table: named.is_some(),
            filter: &args.filter,
        };
        let (mut sequences, short_rows) = files::read(path, |path| read::sequences(path, &wanted))?;
        if let Some(ShortRows { count, first_line }) = short_rows {
            tell(format_args!(
                "hipkiln: {}: {count} of the rows, first at line {first_line}, had fewer fields \
                 than the header; their last fields were taken as empty",
                path.display()
            ));
        }
        if sequences.is_empty() {
            tell(format_args!(
                "hipkiln: {} gives no sequence",
                path.display()
            ));
        }
        if args.order != Order::Verbatim {
            sequences.make_uppercase();
        }
        Ok(if args.order == Order::Unique {
            sequences.unique()
        } else {
            sequences
        })
    };
    let rows = list(&args.a, &args.column)?;
    let columns = args
        .b
        .as_ref()
        .map(|path| list(path, &args.column_b))
        .transpose()?;
    let lists = [&rows, columns.as_ref().unwrap_or(&rows)];
    for (path, list) in labels.iter().zip(lists) {
        check_replaceable(path, list, &args.output)?;
    }
    let cutoff = if args.normalize {
        Cutoff::Percent
    } else {
        Cutoff::Mismatches
    }(args.cutoff);
    let hamming = Hamming::new(&args.placement.open()?, cutoff)?;

    // Dropped at once: this only shows, before the long part, that the folder takes files.
    Outputs::default().add(&args.output, |_| Ok(()))?;
    let matrix = hamming.run_with_progress(&rows, columns.as_ref(), progress())?;

    let mut outputs = Outputs::default();
    for (path, list) in labels.iter().zip(lists) {
        outputs.add(path, |out| {
            list.iter()
                .try_for_each(|label| out.write_all(label).and(out.write_all(b"\n")))
        })?;
    }
    outputs.add(&args.output, |out| match ends_in(&args.output, "npz") {
        true => matrix::write_npz(out, &matrix),
        false => matrix::write_market(out, &matrix),
    })?;
    outputs.publish()?;
    let ([rows, columns], entries) = (matrix.shape, matrix.data.len());
    Ok(print(format_args!(
        "{rows} by {columns}, {entries} entries: {}",
        args.output.display()
    ))?)
}

/// The user has named only the matrix. So a file of labels is replaced only if it has these very
/// labels, or is a list that belongs to the matrix that is replaced with it, and to no other.
fn check_replaceable(path: &Path, labels: &Sequences, matrix: &Path) -> anyhow::Result<()> {
    if !path.is_file() {
        return Ok(());
    }
    let old = files::read(path, |path| Ok(std::fs::read(path)?))?;
    if old
        .iter()
        .eq(labels.iter().flat_map(|label| label.iter().chain(b"\n")))
    {
        return Ok(());
    }
    let other = matrix.with_extension(if ends_in(matrix, "npz") { "mtx" } else { "npz" });
    let is_list = old
        .iter()
        .all(|&byte| byte == b'\n' || byte.is_ascii_graphic());
    if is_list && matrix.exists() && !other.exists() {
        return Ok(());
    }
    Err(usage(format!(
        "{} would be replaced, and may not belong to {}: remove it, or name another output",
        path.display(),
        matrix.display()
    )))
}

/// A bar on a terminal. Elsewhere a line after a second, and then ever more seldom.
fn progress() -> impl FnMut(f64) {
    let bar = std::io::stderr().is_terminal().then(|| {
        let style = ProgressStyle::with_template("[{bar:24}] {percent}% ETA {eta}");
        let style = style.expect("the template is sound").progress_chars("=> ");
        ProgressBar::new(1000).with_style(style)
    });
    let (start, mut next) = (Instant::now(), Duration::from_secs(1));
    move |share| match &bar {
        Some(bar) => bar.set_position((share * 1000.0) as u64),
        None if start.elapsed() >= next => {
            tell(format_args!(
                "hipkiln: {:.0}% compared",
                (share * 100.0).floor()
            ));
            next = start.elapsed() + start.elapsed().min(Duration::from_secs(60));
        }
        None => {}
    }
}
