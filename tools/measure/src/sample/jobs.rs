//! Joins the jobs in the journal, which are exact, with those that were only seen from outside.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use hipkiln_engine::{Counts, Job};

use super::savings::Dropping;
use crate::journal::{Kind, Line};
use crate::report;
use hipkiln_io::output::tell;

/// A compiler that the sampler saw.
pub struct Seen {
    pub job: Job,
    /// Its process and that one's ancestors.
    pub lineage: Vec<i32>,
}

pub struct Gathered {
    /// Every job, once.
    pub jobs: Vec<Job>,
    pub compiles: Counts,
    /// How many compiles for a GPU were seen that had not been offered to hipkiln.
    pub bypassed: usize,
    pub dropping: Dropping,
    /// What the builds have left for the run to say.
    pub notes: BTreeSet<String>,
}

/// `start` is when the run began, in seconds since 1970. `packages` are those of some processes.
pub fn gather(
    journal: Option<&Path>,
    start: f64,
    seen: Vec<Seen>,
    packages: &HashMap<i32, String>,
) -> Gathered {
    let (mut jobs, mut compiles) = (Vec::new(), Counts::default());
    let (mut dropping, mut notes) = (Dropping::default(), BTreeSet::new());
    let mut launchers = HashSet::new();
    let mut spans: HashMap<i32, Vec<(f64, f64)>> = HashMap::new();
    let each = |line: Line| {
        if !line.dropped.is_empty() {
            dropping.begin(line.pid, line.dropped);
        }
        notes.extend(line.summary.filter(|_| line.event == Kind::Note));
        if let (Kind::Counted, Some(counts)) = (line.event, line.compiles) {
            compiles.add(counts);
            launchers.insert(line.pid);
            dropping.end(line.pid);
        }
        if let (Kind::Finished, Some(mut job)) = (line.event, line.job) {
            let end = line.time - start;
            job.start_seconds = (end - job.wall_seconds).max(0.0);
            job.package = job.package.or_else(|| packages.get(&line.pid).cloned());
            job.folder = job.folder.or(line.folder);
            spans
                .entry(line.pid)
                .or_default()
                .push((job.start_seconds, end));
            dropping.add(line.pid, &job);
            jobs.push(job);
        }
    };
    if let Some(Err(error)) = journal.map(|journal| read(journal, each)) {
        tell(format_args!(
            "hipkiln: the split by target lacks some jobs: {error}"
        ));
    }
    // Ids are used again in a long build, so the times must agree as well.
    let journaled = |seen: &Seen| {
        let (from, to) = (
            seen.job.start_seconds,
            seen.job.start_seconds + seen.job.wall_seconds,
        );
        let mut above = seen
            .lineage
            .iter()
            .filter_map(|pid| spans.get(pid))
            .flatten();
        above.any(|&(start, end)| start <= to && from <= end)
    };
    let mut bypassed = 0;
    for Seen { job, lineage } in seen.into_iter().filter(|seen| !journaled(seen)) {
        // A run that only measures has no journal in which to hear of launchers.
        let was_offered = journal.is_none() || lineage.iter().any(|pid| launchers.contains(pid));
        bypassed += usize::from(is_gpu_compile(&job) && !was_offered);
        jobs.push(job);
    }
    for job in &mut jobs {
        let is_relative = job
            .source
            .as_ref()
            .is_some_and(|source| !source.starts_with('/'));
        if !is_relative && !report::is_probe(job) {
            job.folder = None;
        }
    }
    report::assign_lanes(&mut jobs);
    Gathered {
        jobs,
        compiles,
        bypassed,
        dropping,
        notes,
    }
}

/// Whether it compiles one of the project's own sources for an AMD GPU.
pub fn is_gpu_compile(job: &Job) -> bool {
    job.kind == "compile" && job.target.starts_with("gfx") && !report::is_probe(job)
}

/// Reads the journal, and copies it to an outer run's, which would otherwise miss these jobs.
fn read(journal: &Path, mut each: impl FnMut(Line)) -> io::Result<()> {
    let outer = hipkiln_io::environment::get("HIPKILN_JOURNAL");
    let mut outer = outer.map(|path| OpenOptions::new().append(true).create(true).open(path));
    let mut unreadable = 0;
    for text in BufReader::new(File::open(journal)?).split(b'\n') {
        let mut text = text?;
        Line::parse(&text).map_or_else(|| unreadable += 1, &mut each);
        text.push(b'\n');
        if let Some(Ok(file)) = &mut outer {
            outer = file.write_all(&text).err().map(Err).or(outer);
        }
    }
    if let Some(Err(error)) = outer {
        tell(format_args!(
            "hipkiln: cannot append to HIPKILN_JOURNAL: {error}"
        ));
    }
    match unreadable {
        0 => Ok(()),
        _ => Err(io::Error::other(format!(
            "{unreadable} lines of the journal are damaged, or from a newer hipkiln"
        ))),
    }
}
