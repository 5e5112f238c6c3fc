//! `hipkiln logic`: counts the kernels in a tree of Tensile's logic, and writes a pruned copy.
//!
//! It works on the files alone, so it serves every generator. Each part builds on those before it:
//! `yaml` reads and writes the text, `format` says what it means, `prune` decides what stays of one
//! file, `tree` does so for a folder, and `report` adds it all up. `built` makes the same choices
//! in a library that has been built.

mod built;
mod format;
mod prune;
mod report;
mod tree;
mod yaml;

use std::path::Path;

use anyhow::{Context, bail, ensure};
use hipkiln_engine::Error;
use hipkiln_io::output::printable;
use hipkiln_jobs::Pool;

pub use self::built::chosen_kernels;
pub use self::prune::choices::{Choices, Selection};
pub use self::report::summary::Summary;
pub(crate) use self::tree::record::record_path;
use self::tree::staging::Staging;

/// Counts the logic below `folder`, and with `out` writes the pruned tree and its record.
///
/// `selection` comes from [`Choices::select`].
pub fn prune_tree(
    folder: &Path,
    selection: &Selection,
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
    let staging = match out {
        Some(out) => Some(Staging::new(&input, out)?),
        None => None,
    };
    let copy = staging.as_ref().map(Staging::folder);
    let files = tree::read(folder, selection, copy.as_deref(), pool)?;
    let out = staging.as_ref().map(Staging::out);
    let summary = Summary::new(&input, out, selection, &files);
    check_has_logic(folder, &summary)?;
    if let Some(staging) = staging {
        pool.check().map_err(Error::from)?;
        staging.finish(&summary)?;
    }
    Ok(summary)
}

fn check_has_logic(folder: &Path, summary: &Summary) -> anyhow::Result<()> {
    let folder = folder.display();
    if summary.census.before.files == 0 {
        let hint = match summary.notes.first() {
            Some(note) => format!(" ({})", printable(note)),
            None => String::new(),
        };
        bail!(
            "{folder} has no logic files; name a folder such as hipBLASLt's \
             library/src/amd_detail/rocblaslt/src/Tensile/Logic/asm_full{hint}"
        );
    }
    ensure!(
        summary.census.after.files > 0,
        "the choices leave no logic; `hipkiln logic {folder}` shows what there is to choose from"
    );
    Ok(())
}
