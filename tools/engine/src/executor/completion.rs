//! What happens when the queue has news of a job: it is counted, remembered and finished.

use std::sync::Arc;

use hipkiln_jobs::{Cost, Event, format_size};

use super::protocol::{Completed, TaskResult};
use super::task::Task;
use super::{Executor, Finished, Saving};
use crate::error::Result;
use crate::events::label::Kind;
use crate::events::report;
use crate::graph::{Cause, Content, Failure, Outcome, Role, first_cause};

impl Executor<'_, '_, '_> {
    /// Returns the job that has ended, if one has.
    pub(super) fn handle(
        &mut self,
        event: Event<Arc<Task>, TaskResult>,
    ) -> Result<Option<Finished>> {
        match event {
            Event::Started(task) => self.reporter.started(&task.job.label),
            Event::Retrying(task, cost) => self.reporter.note(&format!(
                "{} ran out of memory at {}; it will run again alone",
                task.job.label,
                format_size(cost.peak_rss_bytes)
            )),
            Event::Joined(lanes) => self.reporter.lanes = lanes,
            Event::Left(text) | Event::Waiting(text) => self.reporter.note(&text),
            Event::Finished {
                task,
                result,
                cost,
                started,
                lane,
                node,
                ..
            } => {
                // A terminal's Ctrl-C reaches the job's commands too, and that is not their fault.
                self.pool.check()?;
                if task.job.label.kind == Kind::Probe {
                    self.reporter.overhead.add(cost);
                } else {
                    let mut whole = self.reporter.measured(&task.job.label, cost, started);
                    whole.lane = lane;
                    whole.node = node.as_deref().map(Into::into);
                    self.report(&task, &result, whole);
                }
                return Ok(Some(match result {
                    Ok(completed) => self.complete(&task, completed, cost),
                    Err(Failure::Exit { text, cause }) => self.fail(&task, text, cause, cost),
                    Err(Failure::Fatal(error)) => return Err(error),
                }));
            }
            _ => {}
        }
        Ok(None)
    }

    fn report(&mut self, task: &Task, result: &TaskResult, mut whole: report::Job) {
        let missed = self.missed.get(&task.id);
        whole.reason = missed.and_then(|missed| missed.reason.clone());
        let expected = missed.and_then(|missed| missed.expected_seconds);
        let entries = match result {
            Ok(completed) => entries(whole, completed),
            Err(_) => {
                whole.failed = task.job.action.policy().role != Role::Helper;
                vec![whole]
            }
        };
        self.reporter
            .finished(task.job.label.kind, expected, entries);
    }

    fn fail(&mut self, task: &Task, mut text: String, cause: Cause, cost: Cost) -> Finished {
        let label = &task.job.label;
        self.context
            .log
            .write(label, format_args!("failed: {}", first_cause(&text)));
        if cause == Cause::OutOfMemory {
            text += &format!(
                "{label} ran out of memory even when run alone, with a peak of {}; give the build \
                 more memory, or split the source\n",
                format_size(cost.peak_rss_bytes)
            );
        }
        self.note_loss(task, &text);
        self.finish(task.id, Outcome::Failed, Err(text))
    }

    fn complete(&mut self, task: &Task, completed: Completed, cost: Cost) -> Finished {
        let label = &task.job.label;
        let log = &self.context.log;
        let artifact = completed.artifact;
        if completed.cached {
            if !task.verify {
                log.write(label, "hit after all, as another build has stored it");
            }
            let saving = Saving {
                cpu_seconds: artifact.saved_seconds,
                is_remote: false,
            };
            self.savings.insert(task.id, saving);
            return self.finish(task.id, Outcome::Hit, Ok(artifact));
        }
        if let Some(why) = &artifact.uncacheable {
            log.write(label, format_args!("not cached: {why}"));
            if task.job.action.policy().is_shared {
                self.any_uncacheable = true;
                self.reporter.note(&format!("not cached, because {why}"));
            }
        }
        match &completed.note {
            Some(note) if self.context.is_below_run() => self.reporter.note_for_run(note),
            Some(note) => self.reporter.note(note),
            None => {}
        }
        if matches!(artifact.content, Content::Refused) {
            self.note_loss(task, &artifact.text);
        }
        if label.kind != Kind::Probe {
            let mut fingerprint = task.job.action.fingerprint(self.context);
            fingerprint.key = artifact.receipt.map(|receipt| receipt.key.short());
            let cost = completed.before_verifying.unwrap_or(cost);
            self.history
                .record(label, cost, &completed.breakdown, fingerprint);
        }
        self.finish(task.id, Outcome::Ran, Ok(artifact))
    }

    /// A helper's users run without it, and show for themselves whatever is wrong.
    fn note_loss(&mut self, task: &Task, text: &str) {
        if let Some(note) = self.shortcuts.describe_loss(&task.job, text) {
            self.reporter.note(&note);
        }
    }
}

/// The report's entries for a task whose whole cost is in `whole`. A verification is an entry of
/// its own, so that it does not look like the cost of the job.
fn entries(whole: report::Job, completed: &Completed) -> Vec<report::Job> {
    let mut entries = Vec::new();
    if !completed.cached {
        let mut own = whole.clone();
        completed.breakdown.add_to(&mut own);
        own.uncacheable = completed.artifact.uncacheable.clone();
        if let Some(before) = completed.before_verifying {
            own.cpu_seconds = before.cpu_seconds;
            own.wall_seconds = before.wall_seconds;
            own.peak_rss_bytes = before.peak_rss_bytes;
            own.major_faults = before.major_faults;
        }
        entries.push(own);
    }
    if let Some(before) = completed.before_verifying {
        let mut verification = whole;
        verification.reason = None;
        verification.kind = Kind::Verify.name().into();
        verification.cpu_seconds -= before.cpu_seconds;
        verification.start_seconds += before.wall_seconds;
        verification.wall_seconds -= before.wall_seconds;
        verification.major_faults -= before.major_faults;
        entries.push(verification);
    }
    entries
}
