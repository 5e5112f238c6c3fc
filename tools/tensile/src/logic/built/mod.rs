//! Says which kernels of a library that is already built a selection wants, by its own tables.

mod solution;
mod tables;
mod values;

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use self::tables::BuiltTable;
use crate::logic::format::file::{Kind, Size};
use crate::logic::prune::choices::Selection;
use crate::logic::prune::search::Table;

/// The names of the kernels, for the library whose tables are in `folder`.
///
/// With logs they are what the library's search would choose for each shape, and its next choices.
pub fn chosen_kernels(folder: &Path, selection: &Selection) -> anyhow::Result<HashSet<String>> {
    let mut tables = tables::read(folder, selection)?;
    if selection.logs.is_empty() {
        let solutions = tables.into_iter().flat_map(|table| table.names);
        return Ok(solutions.collect());
    }
    // The library passes these over unless it is told not to.
    tables.retain(|table| table.header.experiment.is_none());

    let mut names = HashSet::new();
    let mut served = Vec::new();
    for table in &tables {
        served.push(search(table, sizes(table, selection), &mut names));
    }
    // Where its search finds nothing, the library takes the first solution that fits, in the order
    // of their addresses. So that may be any.
    for table in &tables {
        let mut unserved: BTreeSet<&Size> = sizes(table, selection).collect();
        for (other, served) in tables.iter().zip(&served) {
            if other.serves_calls_of(table) {
                unserved.retain(|size| !served.contains(size));
            }
        }
        for (name, requirements) in table.names.iter().zip(&table.requirements) {
            if unserved.iter().any(|&&size| requirements.accepts(size)) {
                names.insert(name.clone());
            }
        }
    }
    Ok(names)
}

fn sizes<'a>(table: &BuiltTable, selection: &'a Selection) -> impl Iterator<Item = &'a Size> {
    let sizes = selection.shapes.get(&table.header.operation);
    sizes.into_iter().flatten()
}

/// Adds the table's choices to `names`, and gives the sizes for which it surely has one.
fn search<'a>(
    built: &BuiltTable,
    sizes: impl Iterator<Item = &'a Size>,
    names: &mut HashSet<String>,
) -> HashSet<&'a Size> {
    let mut served = HashSet::new();
    if let Kind::Other(_) = built.header.kind {
        names.extend(built.names.iter().cloned());
        return served;
    }
    let table = Table::new(&built.header.kind, built.rows.clone(), &built.requirements);
    for size in sizes {
        for solution in table.find(*size).chosen {
            names.insert(built.names[solution].clone());
            if built.requirements[solution].is_unconditional() {
                served.insert(size);
            }
        }
    }
    served
}
