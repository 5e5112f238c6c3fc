//! Joins the jobs in the journal, which are exact, with those that were only seen from outside.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use hipkiln_engine::events::journal::{self, Line, LineKind, Writer};
use hipkiln_engine::{Counts, Job};
use hipkiln_io::output::tell;

use super::accounts::SampledJob;
use super::savings::DroppedTargets;
use crate::report::{is_probe, timeline};

/// What the journal and the sampler together know of a run's jobs.
#[derive(Default)]
pub struct Gathered {
    /// Every job, once.
    pub jobs: Vec<Job>,
    pub compiles: Counts,
    /// How many compiles for a GPU were seen that had not been offered to hipkiln.
    pub bypassed: usize,
    pub dropped: DroppedTargets,
    /// What the builds and launchers have spent outside their jobs.
    pub overhead_seconds: f64,
    /// What the builds have left for the run to say.
    pub notes: BTreeSet<String>,
    /// The processes that were launchers.
    launchers: HashSet<i32>,
    /// For each process that has jobs in the journal, when they began and ended.
    spans: HashMap<i32, Vec<(f64, f64)>>,
}

/// `start` is when the run began, in seconds since 1970. `packages` are those of some processes.
pub fn gather(
    journal: Option<&Path>,
    start: f64,
    sampled_jobs: Vec<SampledJob>,
    packages: &HashMap<i32, String>,
) -> Gathered {
    let mut gathered = Gathered::default();
    if let Some(journal) = journal {
        if let Err(error) = read(journal, |line| gathered.add_line(line, start, packages)) {
            tell(format_args!(
                "hipkiln: the split by target lacks some jobs: {error}"
            ));
        }
    }
    for sampled in sampled_jobs {
        if gathered.is_in_journal(&sampled) {
            continue;
        }
        // A run that only measures has no journal in which to hear of launchers.
        if journal.is_some() && gathered.has_bypassed_the_launcher(&sampled) {
            gathered.bypassed += 1;
        }
        gathered.jobs.push(sampled.job);
    }
    for job in &mut gathered.jobs {
        if !needs_folder(job) {
            job.folder = None;
        }
    }
    timeline::assign_lanes(&mut gathered.jobs);
    gathered
}

impl Gathered {
    fn add_line(&mut self, line: Line, start: f64, packages: &HashMap<i32, String>) {
        let pid = line.pid;
        if !line.dropped.is_empty() {
            self.dropped.begin_launch(pid, line.dropped);
        }
        match line.event {
            LineKind::Note => self.notes.extend(line.summary),
            LineKind::Done => self.overhead_seconds += line.overhead_seconds.unwrap_or_default(),
            LineKind::Counted => {
                let Some(counts) = line.compiles else { return };
                self.compiles.add(counts);
                self.launchers.insert(pid);
                self.dropped.end_launch(pid);
            }
            LineKind::Finished => {
                let Some(mut job) = line.job else { return };
                let end = line.time - start;
                job.start_seconds = (end - job.wall_seconds).max(0.0);
                job.package = job.package.or_else(|| packages.get(&pid).cloned());
                job.folder = job.folder.or(line.folder);
                let spans = self.spans.entry(pid).or_default();
                spans.push((job.start_seconds, end));
                self.dropped.add_job(pid, &job);
                self.jobs.push(job);
            }
            _ => {}
        }
    }

    /// Whether it ran as part of a job that one of its ancestors has put in the journal.
    fn is_in_journal(&self, sampled: &SampledJob) -> bool {
        for pid in &sampled.lineage {
            // Ids are used again in a long build, so the times must agree as well.
            for &(start, end) in self.spans.get(pid).into_iter().flatten() {
                if start <= sampled.job.end_seconds() && sampled.job.start_seconds <= end {
                    return true;
                }
            }
        }
        false
    }

    fn has_bypassed_the_launcher(&self, sampled: &SampledJob) -> bool {
        let mut lineage = sampled.lineage.iter();
        is_gpu_compile(&sampled.job) && !lineage.any(|pid| self.launchers.contains(pid))
    }
}

/// A folder completes a relative path, and may be all that shows a job to be a probe.
fn needs_folder(job: &Job) -> bool {
    let is_relative = job.source.as_ref().is_some_and(|it| !it.starts_with('/'));
    is_relative || is_probe(job)
}

/// Whether it compiles one of the project's own sources for an AMD GPU.
pub fn is_gpu_compile(job: &Job) -> bool {
    job.kind == "compile" && job.target.starts_with("gfx") && !is_probe(job)
}

/// Reads the journal, and copies it to an outer run's, which would otherwise miss these jobs.
fn read(path: &Path, mut each: impl FnMut(Line)) -> io::Result<()> {
    let mut outer = journal::named_path().map(|path| Writer::open(&path));
    let mut unreadable = 0;
    for text in BufReader::new(File::open(path)?).split(b'\n') {
        let mut text = text?;
        match Line::parse(&text) {
            Some(line) => each(line),
            None => unreadable += 1,
        }
        // The text is copied as it is, since the outer run may understand more of it.
        if let Some(Ok(writer)) = &mut outer {
            text.push(b'\n');
            if let Err(error) = writer.append(&text) {
                outer = Some(Err(error));
            }
        }
    }
    if let Some(Err(error)) = outer {
        tell(format_args!(
            "hipkiln: cannot append to HIPKILN_JOURNAL: {error}"
        ));
    }
    if unreadable > 0 {
        return Err(io::Error::other(format!(
            "{unreadable} lines of the journal are damaged, or from a newer hipkiln"
        )));
    }
    Ok(())
}
