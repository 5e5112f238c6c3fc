//! The jobs for the missing kernels of a folder of modules.

use std::collections::HashSet;

use hipkiln_engine::graph::Job;

use super::request::{Request, Seen};
use crate::module::{Kernel, Library, Origin};

pub(super) fn jobs(
    library: &Library,
    request: &Request,
    tokens: usize,
    seen: &mut Seen,
) -> anyhow::Result<Vec<Job>> {
    let mut modules = library.modules.clone();
    modules.retain(|module| request.is_for(&module.target));
    seen.has_target |= !modules.is_empty();
    let chosen = chosen(library, request)?;
    let is_wanted = |kernel: &&Kernel| match (&chosen, &request.list) {
        (None, None) => true,
        (Some(chosen), _) if chosen.contains(&kernel.name) => true,
        (_, list) => list.as_ref().is_some_and(|list| list.names(&kernel.name)),
    };
    let kernels = modules.iter().flat_map(|module| &module.kernels);
    let generated = library.generated(kernels.filter(is_wanted))?;
    seen.has_wanted |= !generated.is_empty();
    generated.values().try_for_each(|it| it.remove_damaged())?;

    let mut taken = HashSet::new();
    let mut gaps = Vec::new();
    for module in &modules {
        let mut missing = Vec::new();
        for (number, kernel) in module.kernels.iter().enumerate() {
            let is_missing = is_wanted(&kernel) && !generated[&*kernel.pass].holds(&kernel.name);
            if is_missing && taken.insert((&kernel.pass, &kernel.name)) {
                missing.push(number);
            }
        }
        gaps.push((module, missing));
    }
    let mut jobs = Vec::new();
    for (module, missing) in gaps {
        jobs.extend(library.jobs(module, &missing, taken.len().div_ceil(tokens))?);
    }
    Ok(jobs)
}

/// What the chooser names, with all that a call of those may launch besides.
fn chosen(library: &Library, request: &Request) -> anyhow::Result<Option<HashSet<String>>> {
    let Some(chooser) = request.chooser else {
        return Ok(None);
    };
    let mut chosen = chooser(&library.folder)?;
    let mut unplaced = chosen.clone();
    let mut companions = HashSet::new();
    let mut helpers = Vec::new();
    for module in &library.modules {
        let names = module.kernels.iter().map(|kernel| &kernel.name);
        if let Origin::Source = module.origin {
            helpers.extend(names);
            continue;
        }
        for name in names
            .chain(&module.others)
            .filter(|it| chosen.contains(*it))
        {
            unplaced.remove(name);
            companions.extend(&module.companions);
        }
    }
    // Only the generator's modules say what their kernels need.
    if !unplaced.is_empty() {
        companions.extend(helpers);
    }
    chosen.extend(companions.into_iter().cloned());
    Ok(Some(chosen))
}
