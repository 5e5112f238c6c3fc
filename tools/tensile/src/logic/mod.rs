//! `hipkiln logic`: counts the kernels in a tree of Tensile's logic files, and writes a pruned copy.
//!
//! It works on the files alone, so it serves every generator.

mod format;
mod prune;
mod report;
mod tree;
mod yaml;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use hipkiln_build::Build;
use hipkiln_engine::Error;
use hipkiln_jobs::{Options, Pool};
use hipkiln_object::Target;

pub use prune::choices::Choices;
pub use report::summary::Summary;
use tree::staging::Staging;
pub use tree::staging::record_path;

use hipkiln_io::output::{print, print_json, printable, tell};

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

/// Counts the logic below `folder`, and with `out` writes the pruned tree and its record.
///
/// `selection` comes from [`Choices::select`]. Nothing is printed.
pub fn prune_tree(
    folder: &Path,
    selection: &prune::choices::Selection,
    out: Option<&Path>,
    pool: &Pool,
) -> anyhow::Result<Summary> {
    let shown = folder.display();
    let input = folder
        .canonicalize()
        .with_context(|| format!("cannot read {shown}"))?;
    ensure!(
        input.is_dir(),
        "{shown} is not a folder; name the folder that holds the logic files"
    );
    let staging = out.map(|out| Staging::new(&input, out)).transpose()?;
    let files = tree::read(
        folder,
        selection,
        staging.as_ref().map(Staging::folder).as_deref(),
        pool,
    )?;
    let summary = Summary::new(
        &input,
        staging.as_ref().map(Staging::out),
        selection,
        &files,
    );
    ensure!(
        summary.census.before.files > 0,
        "{shown} has no logic files; name a folder such as hipBLASLt's \
         library/src/amd_detail/rocblaslt/src/Tensile/Logic/asm_full{}",
        summary
            .notes
            .first()
            .map_or(String::new(), |note| format!(" ({})", printable(note)))
    );
    ensure!(
        summary.census.after.files > 0,
        "the choices leave no logic; `hipkiln logic {shown}` shows what there is to choose from"
    );
    if let Some(staging) = staging {
        pool.check().map_err(Error::from)?;
        staging.finish(&summary)?;
    }
    Ok(summary)
}

/// A plain id is taken as it is, since the compiler here need not know the logic's processors.
fn read_targets(lists: &[String]) -> Result<Vec<Target>, Error> {
    let mut targets = Vec::new();
    for list in lists {
        let words = list.split([';', ',', ' ']).filter(|word| !word.is_empty());
        match words.map(str::parse).collect::<Result<Vec<Target>, _>>() {
            Ok(ids) if ids.is_empty() => {
                return Err(Error::Usage(
                    "-t names no target; name one, as in -t gfx90a".into(),
                ));
            }
            Ok(ids) => targets.extend(ids),
            Err(_) => targets.extend(Build::new().targets(list).target_list(
                &mut |event: hipkiln_engine::Event| {
                    if let hipkiln_engine::Event::Note(note) = event {
                        tell(format_args!("hipkiln: {note}"))
                    }
                },
            )?),
        }
    }
    Ok(targets)
}
