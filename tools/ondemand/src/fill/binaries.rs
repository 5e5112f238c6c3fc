//! The jobs for the missing kernels of programs and libraries.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use hipkiln_engine::graph::Job;

use super::request::{Request, Seen};
use crate::binary::Binary;
use crate::container::Container;
use crate::generate::Generate;
use crate::ir::Kernel;

/// The kernels of one pass that are wanted and missing.
pub(super) struct Gap<'a> {
    folder: PathBuf,
    container: &'a Arc<Container>,
    pass: usize,
    kernels: Vec<&'a Kernel>,
}

pub(super) fn find_gaps<'a>(
    binaries: &'a [Binary],
    request: &Request,
    seen: &mut Seen,
) -> anyhow::Result<Vec<Gap<'a>>> {
    let mut gaps = Vec::new();
    for binary in binaries {
        for container in &binary.containers {
            for (number, pass) in container.passes.iter().enumerate() {
                if !request.is_for(&pass.target) {
                    continue;
                }
                seen.has_target = true;
                let mut kernels: Vec<&Kernel> = pass.kernels.iter().collect();
                if let Some(list) = &request.list {
                    kernels.retain(|kernel| list.names(&kernel.symbol));
                    if kernels.is_empty() {
                        continue;
                    }
                }
                seen.has_wanted = true;
                let generated = binary.generated(container, pass)?;
                generated.remove_damaged()?;
                kernels.retain(|kernel| !generated.holds(&kernel.symbol));
                if !kernels.is_empty() || container.is_whole() && !generated.is_whole() {
                    gaps.push(Gap {
                        folder: binary.folder.clone(),
                        container,
                        pass: number,
                        kernels,
                    });
                }
            }
        }
    }
    Ok(gaps)
}

/// Each part repeats some work, so a pass is split only if it is more than a token's share of all.
pub(super) fn share_out(gaps: &[Gap], tokens: usize) -> Vec<(PathBuf, Job)> {
    let weight = |gap: &Gap| gap.kernels.iter().map(|it| it.weight).sum::<u64>();
    let share = gaps.iter().map(weight).sum::<u64>().div_ceil(tokens as u64);
    let mut jobs = Vec::new();
    for gap in gaps {
        let count = weight(gap).div_ceil(share.max(1)) as usize;
        for symbols in balance(&gap.kernels, count.min(gap.kernels.len()).max(1)) {
            let generate = Generate::new(gap.container, gap.pass, symbols);
            jobs.push((gap.folder.clone(), generate.job()));
        }
    }
    jobs
}

/// Each kernel, from the heaviest down, goes to the part that is lightest so far.
fn balance<'a>(kernels: &[&'a Kernel], count: usize) -> Vec<BTreeSet<&'a str>> {
    let mut kernels = kernels.to_vec();
    kernels.sort_by_key(|kernel| Reverse(kernel.weight));
    let mut parts = vec![(0, BTreeSet::new()); count];
    for kernel in kernels {
        let lightest = parts.iter_mut().min_by_key(|(weight, _)| *weight);
        let (weight, symbols) = lightest.expect("there is a part");
        *weight += kernel.weight.max(1);
        symbols.insert(&*kernel.symbol);
    }
    parts.into_iter().map(|(_, symbols)| symbols).collect()
}
