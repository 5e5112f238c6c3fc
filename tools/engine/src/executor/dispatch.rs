//! Queues a job that has to run, or holds it back.

use std::collections::HashSet;
use std::sync::Arc;

use hipkiln_jobs::Needs;

use super::task::{Milestone, Task};
use super::{Executor, Missed, lookup};
use crate::error::Result;
use crate::events::label::{Kind, Label};
use crate::graph::{Artifact, Content, Job, JobId, Role, State};
use crate::inputs::EVICTED;
use crate::inputs::text::words::word_hash;

/// A driver that only prints, or a preprocessor.
const PROBE_MEMORY: u64 = 100 << 20;

impl Executor<'_, '_, '_> {
    /// Whether a job has been given helpers.
    pub fn has_helpers(&self, id: JobId) -> bool {
        !self.shortcuts.helpers(id).is_empty()
    }

    /// Lets the postponed jobs have helpers, and queues those that get none.
    pub(super) fn add_helpers(&mut self) -> Result<()> {
        let mut jobs = std::mem::take(&mut self.postponed);
        jobs.retain(|&id| self.is_still_wanted(id));
        let without_helpers = self.shortcuts.add_helpers(
            self.context,
            &mut self.graph,
            &mut self.reporter,
            &jobs,
            self.options.dry_run,
        );
        for id in jobs {
            if self.is_held(id) {
                continue;
            }
            self.count(id);
            if self.options.dry_run {
                self.release_helpers(id);
            }
        }
        for id in without_helpers {
            self.dispatch(id)?;
        }
        Ok(())
    }

    /// Has a dry run run this job after all, with the helpers that it waits for.
    pub fn release(&mut self, id: JobId) {
        if matches!(self.graph.state(id), State::Done(_)) || !self.released.insert(id) {
            return;
        }
        self.release_helpers(id);
        if self.graph.state(id) == State::Active {
            self.graph.wait_for(id, &[]);
        }
    }

    fn release_helpers(&mut self, id: JobId) {
        for helper in self.shortcuts.helpers(id) {
            self.release(helper);
        }
    }

    fn is_held(&self, id: JobId) -> bool {
        self.options.dry_run && self.role(id) != Role::Question && !self.released.contains(&id)
    }

    fn role(&self, id: JobId) -> Role {
        self.graph.job(id).action.policy().role
    }

    /// Starts nothing more, except the same source for other targets.
    pub fn stop_after(&mut self, failed: &Label) {
        if self.failed.is_some() {
            return;
        }
        self.failed = Some(failed.clone());
        let mut unwanted: HashSet<JobId> = self.missed.keys().copied().collect();
        unwanted.retain(|&id| !self.is_still_wanted(id));
        self.queue.retain(|task| !unwanted.contains(&task.id));
    }

    fn is_still_wanted(&self, id: JobId) -> bool {
        let Some(failed) = &self.failed else {
            return true;
        };
        let is_sibling = |&other: &JobId| self.graph.job(other).label.is_sibling(failed);
        match self.role(id) {
            Role::Question => true,
            Role::Helper => self.graph.dependents(id).iter().any(is_sibling),
            Role::Work => is_sibling(&id),
        }
    }

    /// Adds a job to the progress display, once.
    fn count(&mut self, id: JobId) {
        let label = &self.graph.job(id).label;
        let missed = self.missed.entry(id).or_default();
        if !missed.counted {
            missed.counted = true;
            missed.expected_seconds = self.history.get(label).map(|last| last.wall_seconds.into());
            self.reporter.expect(label.kind, missed.expected_seconds);
        }
    }

    pub(super) fn dispatch(&mut self, id: JobId) -> Result<()> {
        if self.is_held(id) || !self.is_still_wanted(id) {
            return Ok(());
        }
        let Some(inputs) = self.fetch_inputs(id)? else {
            return Ok(());
        };
        self.count(id);
        if self.role(id) == Role::Question {
            self.questions.insert(id);
        }
        let job = self.graph.job(id).clone();
        let needs = self.needs(&job);
        let milestone = job.has_milestone.then(|| Milestone {
            news: self.milestones.0.clone(),
            _errand: self.queue.background_work(),
        });
        let task = Task {
            milestone: milestone.into(),
            id,
            inputs,
            shortcut: self.shortcuts.shortcut(self.context, &self.graph, id),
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
            let artifact = match self.graph.artifact(input) {
                Some(stored) if matches!(stored.content, Content::InStore) => {
                    lookup::fetch(self.context, label, stored)?
                }
                other => other.cloned(),
            };
            if let Some(artifact) = artifact {
                self.graph.set_artifact(input, artifact.clone());
                inputs.push(artifact);
            } else {
                self.context
                    .log
                    .write(label, format!("miss after all: {EVICTED}"));
                self.missed.insert(input, Missed::default());
                self.savings.remove(&input);
                self.graph.reopen(input);
            }
        }
        if inputs.len() < job.inputs.len() {
            self.graph.wait_for(id, &job.inputs);
            return Ok(None);
        }
        Ok(Some(inputs))
    }

    fn needs(&mut self, job: &Job) -> Needs {
        let mut needs = Needs::default();
        needs.memory = self.options.assumed_memory;
        if job.label.kind == Kind::Probe {
            needs.memory = Some(PROBE_MEMORY);
        } else if let Some(last) = self.history.get(&job.label) {
            needs.seconds = Some(last.wall_seconds.into());
            needs.memory = Some(last.peak_rss_bytes);
        }
        needs.groups = groups(&job.label);
        // One of each group of siblings goes first, to be measured, and the larger before the smaller.
        needs.rank = if self.begun.insert(needs.groups[0]) {
            job.action.size(self.context).map_or(0, u64::leading_zeros)
        } else {
            u32::MAX
        };
        needs.urgent = job.action.policy().is_urgent;
        needs.local = job.action.policy().is_local;
        needs
    }
}

/// The groups of jobs that are likely to cost as much as this one, from the closest on.
fn groups(label: &Label) -> [u32; 3] {
    let kind = word_hash(label.kind.name().bytes());
    let module = word_hash(label.module.bytes());
    let source = label
        .source
        .as_ref()
        .map(|source| word_hash(source.bytes()));
    [
        kind ^ module ^ source.unwrap_or(0).rotate_left(16),
        kind ^ source.unwrap_or(module),
        kind,
    ]
}
