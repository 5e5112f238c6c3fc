//! `hipkiln logic`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use hipkiln_build::Build;
use hipkiln_engine::{Error, Event};
use hipkiln_io::output::{print, print_json, printable, tell};
use hipkiln_jobs::{Options, Pool};
use hipkiln_object::Target;
use hipkiln_tensile::logic::{Choices, prune_tree};

#[derive(clap::Args)]
pub struct Args {
    /// The folder of logic files, such as library/src/…/Tensile/Logic/asm_full
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Keep the logic for these targets, such as 'gfx90a;gfx942' [default: every one]
    #[arg(short, long, value_name = "LIST")]
    targets: Vec<String>,
    #[command(flatten)]
    choices: Choices,
    /// Write the pruned tree to this folder, and the record of it to OUT.hipkiln.json
    #[arg(short, long, value_name = "OUT")]
    out: Option<PathBuf>,
    /// The most files to read at once [default: the jobserver's, or else this machine's limit]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let selection = args.choices.select(&read_targets(&args.targets)?)?;
    let mut options = Options::default();
    options.jobs = args.jobs.map(NonZeroUsize::get);
    let pool = Pool::new(options)?;
    if let Some(warning) = pool.warning() {
        tell(format_args!("hipkiln: warning: {warning}"));
    }
    let summary = prune_tree(&args.folder, &selection, args.out.as_deref(), &pool)?;
    for note in &summary.notes {
        tell(format_args!("hipkiln: note: {}", printable(note)));
    }
    if args.json {
        print_json(&summary)
    } else {
        Ok(print(summary)?)
    }
}

/// A plain id is taken as it is, since the compiler here need not know the logic's processors.
fn read_targets(lists: &[String]) -> Result<Vec<Target>, Error> {
    let mut targets = Vec::new();
    for list in lists {
        let words = list.split([';', ',', ' ']).filter(|word| !word.is_empty());
        match words.map(str::parse).collect::<Result<Vec<Target>, _>>() {
            Ok(ids) if ids.is_empty() => {
                let cause = "-t names no target; name one, as in -t gfx90a";
                return Err(Error::Usage(cause.into()));
            }
            Ok(ids) => targets.extend(ids),
            Err(_) => targets.extend(Build::new().targets(list).target_list(&mut tell_notes)?),
        }
    }
    Ok(targets)
}

fn tell_notes(event: Event) {
    if let Event::Note(note) = event {
        tell(format_args!("hipkiln: {note}"));
    }
}
