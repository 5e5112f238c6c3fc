//! `hipkiln hamming`.

mod labels;
mod matrix;
mod progress;
mod read;

use std::path::{Path, PathBuf};

use hipkiln::kernels::hamming::{Cutoff, Hamming, Sequences};
use hipkiln_io::output::{print, tell};

use self::matrix::Format;
use self::progress::Progress;
use self::read::{Filter, Selection, ShortRows};
use crate::files::{self, Outputs};
use crate::options::Placement;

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
    match Format::of(text.as_ref()) {
        Some(_) => Ok(text.into()),
        None => Err("the name must end in .npz or .mtx"),
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let output = &args.output;
    let row_labels = output.with_extension("rows.txt");
    let column_labels = output.with_extension("columns.txt");
    for path in [&row_labels, &column_labels, output] {
        files::check_is_no_input(path, &[Some(&args.a), args.b.as_ref()])?;
    }
    let rows = read_list(&args, &args.a, args.column.as_deref())?;
    let columns = match &args.b {
        Some(path) => Some(read_list(&args, path, args.column_b.as_deref())?),
        None => None,
    };
    let labelled = [
        (&row_labels, &rows),
        (&column_labels, columns.as_ref().unwrap_or(&rows)),
    ];
    for (path, list) in labelled {
        labels::check_replaceable(path, list, output)?;
    }
    let cutoff = if args.normalize {
        Cutoff::Percent(args.cutoff)
    } else {
        Cutoff::Mismatches(args.cutoff)
    };
    let hamming = Hamming::new(&args.placement.open()?, cutoff)?;

    // Dropped at once: this only shows, before the long part, that the folder takes files.
    Outputs::default().add(output, |_| Ok(()))?;
    let mut progress = Progress::start();
    let matrix = hamming.run_with_progress(&rows, columns.as_ref(), move |it| progress.show(it))?;

    let mut outputs = Outputs::default();
    for (path, list) in labelled {
        outputs.add(path, |out| labels::write(out, list))?;
    }
    let format = Format::of(output).expect("the name was checked with the arguments");
    outputs.add(output, |out| format.write(out, &matrix))?;
    outputs.publish()?;
    let [rows, columns] = matrix.shape;
    print(format_args!(
        "{rows} by {columns}, {} entries: {}",
        matrix.data.len(),
        output.display()
    ))?;
    Ok(())
}

/// A file's sequences as the matrix has them. `column` is the one named for this very file.
fn read_list(args: &Args, path: &Path, column: Option<&str>) -> anyhow::Result<Sequences> {
    let selection = Selection {
        column: column.or(args.column.as_deref()),
        must_be_table: column.is_some(),
        filter: &args.filter,
    };
    let (mut sequences, short_rows) = files::read(path, |path| read::sequences(path, &selection))?;
    let name = path.display();
    if let Some(ShortRows { count, first_line }) = short_rows {
        tell(format_args!(
            "hipkiln: {name}: {count} of the rows, first at line {first_line}, had fewer fields \
             than the header; their last fields were taken as empty"
        ));
    }
    if sequences.is_empty() {
        tell(format_args!("hipkiln: {name} gives no sequence"));
    }
    if args.order != Order::Verbatim {
        sequences.make_uppercase();
    }
    if args.order == Order::Unique {
        sequences = sequences.unique();
    }
    Ok(sequences)
}
