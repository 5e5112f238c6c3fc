//! `hipkiln fill`: generates deferred kernels ahead of time, and keeps them beside their files.

mod binaries;
mod modules;
mod request;
mod search;

use std::fs;
use std::path::PathBuf;

use anyhow::ensure;
use hipkiln_engine::base::atomic;
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::error::Doing;
use hipkiln_engine::events::journal::Journal;
use hipkiln_engine::graph::Job;
use hipkiln_engine::{Error, Event, Progress, Report};
use hipkiln_jobs::Pool;

use self::request::Seen;
pub use self::request::{Chooser, Request};
use self::search::Found;
use crate::generate::Generate;
use crate::module::PARTS_FOLDER;
use crate::part::Part;
use crate::session::{Session, users_cache};

/// The report has the jobs that failed. Every part that was made has been kept.
pub fn run(request: Request, progress: &mut dyn Progress) -> anyhow::Result<Report> {
    let found = Found::below(request.paths)?;
    let variables = Variables::of_process();
    let pool = Pool::new(variables.limits(request.limits)?)?;
    let tokens = match request.slurm {
        Some(_) => slurm_cpus(&variables),
        None => pool.jobs(),
    };
    let (folders, jobs): (Vec<PathBuf>, Vec<Job>) = plan(&found, &request, tokens, progress)?
        .into_iter()
        .unzip();
    // A folder that cannot be written should show before the hours of work.
    for folder in &folders {
        fs::create_dir_all(folder).doing("make", folder)?;
    }

    let mut scratch_parent = std::env::temp_dir();
    if let (Some(_), Some(folder)) = (&request.slurm, folders.first()) {
        // The nodes must see it.
        scratch_parent = folder.clone();
    }
    let mut session = Session::new(&variables, users_cache(), scratch_parent, pool)?;
    session.options.slurm = request.slurm;

    // A compile's part is one of several in its pass's folder.
    let mut names = Vec::new();
    for job in &jobs {
        let key = format!("{:.32}", session.key(job)?);
        names.push(job.action_as::<Generate>().map(|_| key));
    }
    let progress = &mut Journal::named(progress);
    let report = session.run(jobs, progress, |number, parts| {
        for part in Part::all_in(parts) {
            let mut path = folders[number].join(part.pass);
            path.extend(&names[number]);
            atomic::replace(&path, &part.to_bytes())?;
        }
        Ok(())
    })?;
    progress.event(Event::Done(&report));
    Ok(report)
}

/// Each job, with the folder for its parts.
fn plan(
    found: &Found,
    request: &Request,
    tokens: usize,
    progress: &mut dyn Progress,
) -> anyhow::Result<Vec<(PathBuf, Job)>> {
    let cause = "those choices are among Tensile's kernels, and these paths have none that are \
                 deferred; name the prefix of a library that was built with --tensile --on-demand";
    let can_choose = request.chooser.is_none() || !found.libraries.is_empty();
    ensure!(can_choose, Error::Usage(cause.into()));

    let mut seen = Seen::default();
    let gaps = binaries::find_gaps(&found.binaries, request, &mut seen)?;
    let mut jobs = binaries::share_out(&gaps, tokens);
    for library in &found.libraries {
        for job in modules::jobs(library, request, tokens, &mut seen)? {
            jobs.push((library.folder.join(PARTS_FOLDER), job));
        }
    }
    let cause = "nothing was deferred for these targets; `hipkiln inspect` shows for which it was";
    ensure!(seen.has_target, Error::Usage(cause.into()));
    if !seen.has_wanted {
        progress.event(Event::Note(match request.chooser {
            Some(_) => "the choices leave none of the deferred kernels",
            None => "the list names none of the deferred kernels",
        }));
    }
    Ok(jobs)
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
