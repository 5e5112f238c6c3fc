//! `hipkiln fill`: generates deferred kernels ahead of time, and keeps them beside their files.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::base::{atomic, paths};
use hipkiln_engine::error::Doing;
use hipkiln_engine::events::journal::Journal;
use hipkiln_engine::{Cache, Error, Event, Progress, Report};
use hipkiln_io::input;
use hipkiln_object::{AmdTarget, Target};
use object::{Object, ObjectKind};

use crate::binary::Binary;
use crate::container::Container;
use crate::generate::Generate;
use crate::ir::Kernel;
use crate::list::KernelList;
use crate::pass::Pass;
use crate::session::Session;

const ELF: &[u8] = &object::elf::ELFMAG;

/// What the user has asked for.
pub struct Request<'a> {
    /// Programs, libraries, and folders to search for them.
    pub paths: &'a [PathBuf],
    /// Without one, every kernel is wanted.
    pub list: Option<KernelList>,
    /// With none, every target is wanted.
    pub targets: Vec<Target>,
    pub limits: hipkiln_jobs::Options,
    /// The hipkiln command, if the jobs are to run on Slurm's nodes.
    pub slurm: Option<PathBuf>,
}

/// The kernels of one pass that are wanted and missing.
struct Gap<'a> {
    folder: PathBuf,
    container: &'a Arc<Container>,
    pass: usize,
    kernels: Vec<&'a Kernel>,
}

/// The report has the jobs that failed. Every part that was made has been kept.
pub fn run(request: Request, progress: &mut dyn Progress) -> anyhow::Result<Report> {
    let binaries = find_binaries(request.paths)?;
    let gaps = find_gaps(&binaries, &request, progress)?;
    // A folder that cannot be written should show before the hours of work.
    for gap in &gaps {
        fs::create_dir_all(&gap.folder).doing("make", &gap.folder)?;
    }

    let variables = Variables::of_process();
    let cache = Cache::locate(None)?;
    cache.create()?;
    let mut scratch_parent = std::env::temp_dir();
    if let (Some(_), Some(gap)) = (&request.slurm, gaps.first()) {
        // The nodes must see it.
        scratch_parent = gap.folder.with_file_name("");
    }
    let mut session = Session::new(
        &variables,
        Some(Arc::new(cache)),
        scratch_parent,
        request.limits,
    )?;
    let tokens = match request.slurm {
        Some(_) => slurm_cpus(&variables),
        None => session.pool.jobs(),
    };
    session.options.slurm = request.slurm;

    let (paths, jobs): (Vec<PathBuf>, Vec<Generate>) = share_out(&gaps, tokens).into_iter().unzip();
    let progress = &mut Journal::named(progress);
    let report = session.run(jobs, progress, |number, part| {
        atomic::replace(&paths[number], part)
    })?;
    progress.event(Event::Done(&report));
    Ok(report)
}

fn find_binaries(paths: &[PathBuf]) -> anyhow::Result<Vec<Binary>> {
    let mut binaries = Vec::new();
    let mut seen = HashSet::new();
    for path in paths {
        let mut has_any = false;
        for entry in walkdir::WalkDir::new(path).sort_by_file_name() {
            let entry =
                entry.map_err(|error| Error::usage_at("cannot search for programs", error))?;
            if !entry.path().is_file() {
                continue;
            }
            let cannot_read = || format!("cannot read {}", entry.path().display());
            let Some(binary) = read_binary(entry.path()).with_context(cannot_read)? else {
                continue;
            };
            has_any = true;
            if seen.insert(binary.folder.clone()) {
                binaries.push(binary);
            }
        }
        let cause = format!(
            "{} has no program or shared library with deferred kernels; name one that was built \
             with --on-demand, and not its objects or archives",
            path.display()
        );
        ensure!(has_any, Error::Usage(cause));
    }
    Ok(binaries)
}

fn read_binary(path: &Path) -> anyhow::Result<Option<Binary>> {
    if !paths::starts_with(&path.to_string_lossy(), ELF) {
        return Ok(None);
    }
    let file = input::read(path, |_| Ok(()))?;
    if !object::File::parse(&*file).is_ok_and(|elf| elf.kind() != ObjectKind::Relocatable) {
        return Ok(None);
    }
    let binary = Binary::new(path, &file)?;
    Ok((!binary.containers.is_empty()).then_some(binary))
}

fn find_gaps<'a>(
    binaries: &'a [Binary],
    request: &Request,
    progress: &mut dyn Progress,
) -> anyhow::Result<Vec<Gap<'a>>> {
    let mut gaps = Vec::new();
    let mut has_target = false;
    let mut has_listed = false;
    for binary in binaries {
        for container in &binary.containers {
            for (number, pass) in container.passes.iter().enumerate() {
                if !is_for(pass, &request.targets) {
                    continue;
                }
                has_target = true;
                let mut kernels: Vec<&Kernel> = pass.kernels.iter().collect();
                if let Some(list) = &request.list {
                    kernels.retain(|kernel| list.names(&kernel.symbol));
                    if kernels.is_empty() {
                        continue;
                    }
                }
                has_listed = true;
                let generated = binary.generated(container, pass)?;
                for path in &generated.damaged {
                    fs::remove_file(path).doing("remove the damaged", path)?;
                }
                kernels.retain(|kernel| !generated.holds(&kernel.symbol));
                if !kernels.is_empty() || container.is_whole() && !generated.is_whole() {
                    gaps.push(Gap {
                        folder: binary.folder.join(&pass.id),
                        container,
                        pass: number,
                        kernels,
                    });
                }
            }
        }
    }
    let cause = "nothing was deferred for these targets; `hipkiln inspect` shows for which it was";
    ensure!(has_target, Error::Usage(cause.into()));
    if !has_listed {
        progress.event(Event::Note("the list names none of the deferred kernels"));
    }
    Ok(gaps)
}

/// The CPUs of the allocation, which Slurm lists as in `72(x2),36`.
fn slurm_cpus(variables: &Variables) -> usize {
    let list = variables.get("SLURM_JOB_CPUS_PER_NODE").unwrap_or_default();
    let product = |group: &str| {
        let numbers = group.split(['(', 'x', ')']);
        numbers
            .filter_map(|it| it.parse::<u16>().ok())
            .map(usize::from)
            .take(2)
            .product::<usize>()
    };
    list.split(',').map(product).sum::<usize>().max(1)
}

/// Whether a GPU that one of these targets describes could run the pass's code.
fn is_for(pass: &Pass, targets: &[Target]) -> bool {
    let Ok(own) = pass.target.parse::<AmdTarget>() else {
        return false;
    };
    let may_run = |mut device: AmdTarget| {
        device.xnack = device.xnack.or(own.xnack);
        device.sramecc = device.sramecc.or(own.sramecc);
        own.fit(device).is_some()
    };
    targets.is_empty() || targets.iter().filter_map(|it| it.amd()).any(may_run)
}

/// Each part repeats some work, so a pass is split only if it is more than a token's share of all.
fn share_out(gaps: &[Gap], tokens: usize) -> Vec<(PathBuf, Generate)> {
    let weight = |gap: &Gap| gap.kernels.iter().map(|it| it.weight).sum::<u64>();
    let share = gaps.iter().map(weight).sum::<u64>().div_ceil(tokens as u64);
    let mut jobs = Vec::new();
    for gap in gaps {
        let count = weight(gap).div_ceil(share.max(1)) as usize;
        for symbols in balance(&gap.kernels, count.min(gap.kernels.len()).max(1)) {
            let generate = Generate::new(gap.container, gap.pass, symbols);
            let name = format!("{:.32}", generate.digest());
            jobs.push((gap.folder.join(name), generate));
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
