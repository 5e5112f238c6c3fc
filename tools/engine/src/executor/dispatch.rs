//! What happens to a job between becoming ready and being queued.

use std::hash::BuildHasher;
use std::sync::Arc;

use hipkiln_jobs::Needs;

use super::headers::Verdict;
use super::lookup::{self, Found, Miss, Wanted};
use super::protocol::Task;
use super::remote::Question;
use super::{Executor, Finished, cut_off};
use crate::action::{Action, Precompiled};
use crate::artifact::{Artifact, Content};
use crate::base::digest::Digest;
use crate::error::Result;
use crate::events::label::{Kind, Label};
use crate::graph::{Job, JobId, Outcome, State};
use crate::inputs::EVICTED;
use crate::inputs::words::word_hash;

/// A driver that only prints, or a preprocessor.
const PROBE_MEMORY: u64 = 100 << 20;

/// A job that has to run.
#[derive(Default)]
pub(super) struct Missed {
    /// Whether the progress display counts it yet.
    counted: bool,
    /// The time that it was counted with.
    pub expected_seconds: Option<f64>,
}

/// What a hit has saved.
#[derive(Clone, Copy, Default)]
pub(super) struct Saving {
    pub cpu_seconds: f32,
    pub is_remote: bool,
}

impl Executor<'_, '_, '_> {
    /// Deals with a job that waits for nothing, and returns it if it is a hit.
    pub(super) fn examine(&mut self, id: JobId) -> Result<Option<Finished>> {
        if self.missed.contains_key(&id) {
            // It has been waiting for a header, or for an input that had to be made again.
            match self.headers.verdict(self.context, &self.graph, id) {
                Verdict::Use(header) => self.dispatch(id, Some(header))?,
                Verdict::ChooseAgain => self.headers.undecided.push(id),
                Verdict::Plain => self.dispatch(id, None)?,
            }
            return Ok(None);
        }
        let (key, wanted) = self.query(id)?;
        let job = self.graph.job(id).clone();
        match self.look_up(&job, key, wanted)? {
            Err(local_miss)
                if job.action.is_shared()
                    && self.context.store.has_remote()
                    && self.lookups.can_ask() =>
            {
                let question = Question {
                    id,
                    job,
                    key,
                    wanted,
                    local_miss,
                };
                self.lookups.ask(question, self.queue.errand());
                Ok(None)
            }
            found => self.settle(id, Ok(found), false),
        }
    }

    /// Goes on with a job that has been looked up, and returns it if it is a hit.
    pub(super) fn settle(
        &mut self,
        id: JobId,
        found: Found,
        is_remote: bool,
    ) -> Result<Option<Finished>> {
        let (job, log) = (self.graph.job(id).clone(), &self.context.log);
        let miss = match found? {
            Ok(artifact) if !self.is_to_be_verified(id) => {
                log.write(
                    &job.label,
                    if is_remote {
                        "hit in the remote cache"
                    } else {
                        "hit"
                    },
                );
                if artifact.saved_seconds > 0.0 || is_remote {
                    self.savings.insert(
                        id,
                        Saving {
                            cpu_seconds: artifact.saved_seconds,
                            is_remote,
                        },
                    );
                }
                return Ok(Some(self.finish(id, Outcome::Hit, Ok(artifact))));
            }
            Ok(_) => {
                log.write(&job.label, "hit, to be verified");
                self.missed.insert(id, Missed::default());
                return self.dispatch(id, None).map(|()| None);
            }
            Err(miss) => miss,
        };
        if log.is_on() {
            log.write(
                &job.label,
                format_args!("miss: {}", self.explain(&job, miss)),
            );
        }
        self.missed.insert(id, Missed::default());
        if let (Action::Compile(unit), Kind::Compile) = (&job.action, job.label.kind) {
            let switched_off = (!self.options.use_pch).then_some("they are switched off");
            match switched_off.or(unit.recipe.pipeline.no_pch.as_deref()) {
                Some(why) => log.write(&job.label, format_args!("no precompiled header: {why}")),
                None => {
                    self.headers.undecided.push(id);
                    return Ok(None);
                }
            }
        }
        self.dispatch(id, None).map(|()| None)
    }

    fn query(&self, id: JobId) -> Result<(Digest, Wanted)> {
        let job = self.graph.job(id);
        let inputs = job
            .inputs
            .iter()
            .filter_map(|&input| self.graph.artifact(input));
        let inputs: Vec<Digest> = inputs.map(|input| input.digest).collect();
        // A header is only looked up for compiles that are about to read it.
        let content = self.graph.dependents(id).is_empty() || job.label.kind == Kind::Precompile;
        let wanted = Wanted {
            shortened: self.options.use_pch,
            content,
        };
        Ok((job.action.key(self.context, &inputs)?, wanted))
    }

    /// Looks on this machine only.
    fn look_up(&self, job: &Job, key: Digest, wanted: Wanted) -> Found {
        if !self.accepts_cached(job) {
            return Ok(Err(Some("a verification asks the compiler afresh".into())));
        }
        match lookup::delivered(self.context, job, key, wanted.shortened) {
            Some(artifact) => Ok(Ok(artifact)),
            None => lookup::stored(self.context, &job.action, key, wanted),
        }
    }

    /// An outdated answer of the driver would go into both sides of a verification.
    fn accepts_cached(&self, job: &Job) -> bool {
        self.options.verify == 0.0 || !matches!(job.action, Action::Probe(_))
    }

    fn is_to_be_verified(&self, id: JobId) -> bool {
        let draw = self.random.hash_one(id) as f64 / u64::MAX as f64;
        self.options.verify > 0.0
            && draw <= self.options.verify
            && matches!(
                self.graph.job(id).action,
                Action::Compile(_) | Action::Link(_)
            )
    }

    /// Why a job has to run: the store's reason if it has one, and else what history suggests.
    fn explain(&self, job: &Job, miss: Miss) -> String {
        if let Some(why) = miss {
            return why;
        }
        let Some(last) = self.history.get(&job.label) else {
            return "it has not been built here".into();
        };
        let why = match &job.action {
            Action::Compile(unit) => {
                if self
                    .context
                    .inputs
                    .files
                    .digest(&unit.path())
                    .map(Digest::short)
                    != Some(last.source)
                {
                    return format!("{} has changed", unit.source);
                }
                let key = job.action.key(self.context, &[]).map(Digest::short);
                if unit.recipe.key.short() != last.recipe {
                    "the toolchain, flags or variables have changed"
                } else if last.key == 0 {
                    "its last result could not be cached"
                } else if !job.inputs.is_empty() {
                    "its macros, or the device code that it embeds, have changed"
                } else if key.is_ok_and(|key| key != last.key) {
                    "its macros have changed"
                } else {
                    EVICTED
                }
            }
            Action::Generate(_) => {
                "its command, inputs or variables have changed, or it was evicted"
            }
            Action::Link(_) => "its parts have changed",
            _ => "the toolchain or flags have changed, or it was evicted",
        };
        why.into()
    }

    /// Why a job that a dry run has left unfinished would run.
    pub fn reason(&self, id: JobId) -> Result<String> {
        let job = self.graph.job(id);
        Ok(if job.label.kind == Kind::Precompile {
            "several jobs share it".into()
        } else if self.missed.contains_key(&id) {
            let (key, wanted) = self.query(id)?;
            self.explain(job, self.look_up(job, key, wanted)?.err().flatten())
        } else {
            "its parts are to be made".into()
        })
    }

    pub fn would_use_header(&self, id: JobId) -> bool {
        !self.headers.jobs_of(id).is_empty()
    }

    pub(super) fn choose_headers(&mut self) -> Result<()> {
        let mut compiles = std::mem::take(&mut self.headers.undecided);
        compiles.retain(|&id| self.is_still_wanted(id));
        self.headers.undecided = compiles.clone();
        let dry_run = self.options.dry_run;
        let plain = self
            .headers
            .choose(self.context, &mut self.graph, &mut self.reporter, dry_run);
        for id in compiles {
            if self.is_held(id) {
                continue;
            }
            self.count(id);
            if self.options.dry_run {
                self.release_headers(id);
            }
        }
        plain.into_iter().try_for_each(|id| self.dispatch(id, None))
    }

    /// Has a dry run run this job after all, with the header that it waits for.
    pub fn release(&mut self, id: JobId) {
        if matches!(self.graph.state(id), State::Done(_)) || !self.released.insert(id) {
            return;
        }
        self.release_headers(id);
        if self.graph.state(id) == State::Active {
            self.graph.wait_for(id, &[]);
        }
    }

    fn release_headers(&mut self, id: JobId) {
        for header in self.headers.jobs_of(id) {
            self.release(header);
        }
    }

    fn is_held(&self, id: JobId) -> bool {
        self.options.dry_run
            && !matches!(self.graph.job(id).action, Action::Probe(_))
            && !self.released.contains(&id)
    }

    /// Starts nothing more, except the same source for other targets.
    pub fn stop_after(&mut self, failed: &Label) {
        if self.failed.is_none() {
            self.failed = Some(failed.clone());
            let unwanted = self
                .missed
                .keys()
                .copied()
                .filter(|&id| !self.is_still_wanted(id));
            let unwanted: std::collections::HashSet<JobId> = unwanted.collect();
            self.queue.retain(|task| !unwanted.contains(&task.id));
        }
    }

    fn is_still_wanted(&self, id: JobId) -> bool {
        let Some(failed) = &self.failed else {
            return true;
        };
        let is_sibling = |&other: &JobId| self.graph.job(other).label.is_sibling(failed);
        match self.graph.job(id).action {
            Action::Probe(_) => true,
            Action::Precompile(_) | Action::CheckMacros(_) => {
                self.graph.dependents(id).iter().any(is_sibling)
            }
            _ => is_sibling(&id),
        }
    }

    fn count(&mut self, id: JobId) {
        let (label, missed) = (
            &self.graph.job(id).label,
            self.missed.entry(id).or_default(),
        );
        if !missed.counted {
            missed.counted = true;
            missed.expected_seconds = self.history.get(label).map(|last| last.wall_seconds.into());
            self.reporter.expect(label.kind, missed.expected_seconds);
        }
    }

    fn dispatch(&mut self, id: JobId, header: Option<Precompiled>) -> Result<()> {
        if self.is_held(id) || !self.is_still_wanted(id) {
            return Ok(());
        }
        let Some(inputs) = self.fetch_inputs(id)? else {
            return Ok(());
        };
        self.count(id);
        let job = self.graph.job(id).clone();
        if matches!(job.action, Action::Probe(_)) {
            self.probes.insert(id);
        }
        let needs = self.needs(&job);
        let mut is_staged = false;
        if let (Action::Compile(unit), Kind::Compile) = (&job.action, job.label.kind) {
            let last = self.history.get(&job.label);
            match cut_off::choose(self.context, unit, header.is_some(), last) {
                Ok(()) => is_staged = true,
                Err(why) => self
                    .context
                    .log
                    .write(&job.label, format_args!("no stages: {why}")),
            }
        }
        let task = Task {
            id,
            inputs,
            is_staged,
            header,
            accepts_shortened: self.options.use_pch,
            accepts_cached: self.accepts_cached(&job),
            verify: self.is_to_be_verified(id),
            is_intermediate: !self.graph.dependents(id).is_empty(),
            job,
        };
        self.queue.push(Arc::new(task), needs);
        Ok(())
    }

    /// Puts the outputs of a job's inputs into files. An input that was a hit may have been evicted
    /// since. It is then made again, and the job waits for it once more.
    fn fetch_inputs(&mut self, id: JobId) -> Result<Option<Vec<Arc<Artifact>>>> {
        let job = self.graph.job(id).clone();
        let mut inputs = Vec::new();
        for &input in &job.inputs {
            let label = &self.graph.job(input).label;
            let mut artifact = self.graph.artifact(input).cloned();
            if let Some(stored) = artifact
                .as_ref()
                .filter(|it| matches!(it.content, Content::InStore))
            {
                artifact = lookup::fetch(self.context, label, stored)?;
            }
            match artifact {
                Some(artifact) => {
                    self.graph.set_artifact(input, artifact.clone());
                    inputs.push(artifact);
                }
                None => {
                    self.context
                        .log
                        .write(label, format_args!("miss after all: {EVICTED}"));
                    self.missed.insert(input, Missed::default());
                    self.savings.remove(&input);
                    self.graph.reopen(input);
                }
            }
        }
        if inputs.len() < job.inputs.len() {
            self.graph.wait_for(id, &job.inputs);
            return Ok(None);
        }
        Ok(Some(inputs))
    }

    fn needs(&mut self, job: &Job) -> Needs {
        let Job { label, action, .. } = job;
        let hash = |text: &str| word_hash(text.bytes());
        let (kind, module) = (hash(label.kind.name()), hash(&label.module));
        let source = label.source.as_deref().map(hash);
        let last = self.history.get(label);
        let mut needs = Needs::default();
        needs.seconds = last.map(|last| last.wall_seconds.into());
        needs.memory = match label.kind {
            Kind::Probe => Some(PROBE_MEMORY),
            _ => last
                .map(|last| last.peak_rss_bytes)
                .or(self.options.assumed_memory),
        };
        needs.groups = [
            kind ^ module ^ source.unwrap_or(0).rotate_left(16),
            kind ^ source.unwrap_or(module),
            kind,
        ];
        // One of each group of siblings goes first, to be measured. With nothing measured, a larger
        // source is likely to take longer.
        needs.rank = match action {
            _ if !self.begun.insert(needs.groups[0]) => u32::MAX,
            Action::Compile(unit) => self.context.inputs.files.size(&unit.path()).leading_zeros(),
            _ => 0,
        };
        needs.urgent = !matches!(action, Action::Compile(_));
        // A probe asks about this machine, and a generator may read files that nobody can compare.
        needs.local = matches!(label.kind, Kind::Probe | Kind::Generate);
        needs
    }
}
