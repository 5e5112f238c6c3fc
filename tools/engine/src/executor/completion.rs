//! What happens when the queue has news of a job: it is counted, remembered and finished.

use std::sync::Arc;

use hipkiln_jobs::{Cost, Event, format_size};

use super::dispatch::Saving;
use super::headers::first_cause;
use super::history::LastRun;
use super::protocol::{Completed, Task, TaskResult};
use super::{Executor, Finished};
use crate::action::{Action, Cause, Failure};
use crate::artifact::Content;
use crate::error::Result;
use crate::events::label::Kind;
use crate::events::report;
use crate::graph::{Job, Outcome};

impl Executor<'_, '_, '_> {
    /// Returns the job that has ended, if one has.
    pub(super) fn handle(
        &mut self,
        event: Event<Arc<Task>, TaskResult>,
    ) -> Result<Option<Finished>> {
        match event {
            Event::Started(task) => self.reporter.started(&task.job.label),
            Event::Retrying(task, cost) => {
                let (job, peak) = (&task.job.label, format_size(cost.peak_rss_bytes));
                self.reporter.note(&format!(
                    "{job} ran out of memory at {peak}; it will run again alone"
                ));
            }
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
                // A terminal's Ctrl-C reaches the compiler too, and that is no compile error.
                self.pool.check()?;
                let label = &task.job.label;
                if label.kind == Kind::Probe {
                    self.reporter.overhead.add(cost);
                } else {
                    let node = node.as_deref().map(Into::into);
                    let entry = report::Job {
                        lane,
                        node,
                        ..self.reporter.measured(label, cost, started)
                    };
                    let expected = self
                        .missed
                        .get(&task.id)
                        .and_then(|missed| missed.expected_seconds);
                    self.reporter
                        .finished(label.kind, expected, entries(entry, &task, &result));
                }
                return self.complete(&task, result, cost).map(Some);
            }
            _ => {}
        }
        Ok(None)
    }

    fn complete(&mut self, task: &Task, result: TaskResult, cost: Cost) -> Result<Finished> {
        let (label, log) = (&task.job.label, &self.context.log);
        let completed = match result {
            Ok(completed) => completed,
            Err(Failure::Fatal(error)) => return Err(error),
            Err(Failure::Exit { mut text, cause }) => {
                log.write(label, format_args!("failed: {}", first_cause(&text)));
                if cause == Cause::OutOfMemory {
                    text += &format!(
                        "{label} ran out of memory even when run alone, with a peak of {}; give \
                         the build more memory, or split the source\n",
                        format_size(cost.peak_rss_bytes)
                    );
                }
                self.note_lost_header(&task.job, &text);
                return Ok(self.finish(task.id, Outcome::Failed, Err(text)));
            }
        };
        if completed.cached {
            if !task.verify {
                log.write(label, "hit after all, as another build has stored it");
            }
            let cpu_seconds = completed.artifact.saved_seconds;
            self.savings.insert(
                task.id,
                Saving {
                    cpu_seconds,
                    is_remote: false,
                },
            );
            return Ok(self.finish(task.id, Outcome::Hit, Ok(completed.artifact)));
        }
        if let Some(why) = &completed.uncacheable {
            log.write(label, format_args!("not cached: {why}"));
            if task.job.action.is_shared() {
                self.any_uncacheable = true;
                self.reporter.note(&format!("not cached, because {why}"));
            }
        }
        if matches!(completed.artifact.content, Content::Refused) {
            self.note_lost_header(&task.job, &completed.artifact.text);
        }
        if label.kind != Kind::Probe {
            let run = self.last_run(
                &task.job,
                &completed,
                completed.before_verifying.unwrap_or(cost),
            );
            self.history.record(label, run);
        }
        Ok(self.finish(task.id, Outcome::Ran, Ok(completed.artifact)))
    }

    /// A header's users compile without it, and show for themselves whatever is wrong.
    fn note_lost_header(&mut self, job: &Job, text: &str) {
        if job.label.kind == Kind::Precompile {
            let (name, cause) = (&job.label.module, first_cause(text));
            self.reporter
                .note(&format!("compiling without a precompiled {name}: {cause}"));
        }
    }

    fn last_run(&self, job: &Job, completed: &Completed, cost: Cost) -> LastRun {
        let mut run = LastRun {
            wall_seconds: cost.wall_seconds as f32,
            cpu_seconds: cost.cpu_seconds as f32,
            peak_rss_bytes: cost.peak_rss_bytes,
            precompiled: completed.precompiled,
            key: completed
                .artifact
                .receipt
                .map_or(0, |receipt| receipt.key.short()),
            ..LastRun::default()
        };
        if let Action::Compile(unit) = &job.action {
            run.source = self
                .context
                .inputs
                .files
                .digest(&unit.path())
                .unwrap_or_default()
                .short();
            run.recipe = unit.recipe.key.short();
        }
        let earlier = self
            .history
            .get(&job.label)
            .and_then(|last| last.back_end_seconds);
        run.back_end_seconds = earlier;
        if let Some(stages) = &completed.stages {
            if let Some(seconds) = stages.back_end_seconds {
                run.back_end_seconds = Some(seconds as f32);
            } else if let Some(last) = self.history.get(&job.label) {
                // The next run may need its back end, and with it the time and the memory.
                run.cpu_seconds = run.cpu_seconds.max(last.cpu_seconds);
                run.wall_seconds = run.wall_seconds.max(last.wall_seconds);
                run.peak_rss_bytes = run.peak_rss_bytes.max(last.peak_rss_bytes);
            }
        }
        run
    }
}

/// The report's entries for a task whose whole cost is in `whole`. A verification is an entry of
/// its own, so that it does not look like the cost of compiling.
fn entries(mut whole: report::Job, task: &Task, result: &TaskResult) -> Vec<report::Job> {
    let Ok(completed) = result else {
        return vec![report::Job {
            failed: task.job.label.kind != Kind::Precompile,
            ..whole
        }];
    };
    let mut entries = Vec::new();
    let mut own = report::Job {
        precompiled: completed.precompiled,
        ..whole.clone()
    };
    own.header = task
        .header
        .as_ref()
        .filter(|_| own.precompiled)
        .map(|used| used.header.name());
    if let Some(stages) = &completed.stages {
        own.front_end_seconds = Some(stages.front_end_seconds);
        own.cut_off = stages.back_end_seconds.is_none();
        (own.cached, own.saved_cpu_seconds) = (own.cut_off, stages.saved_seconds);
    }
    if let Some(before) = completed.before_verifying {
        own.cpu_seconds = before.cpu_seconds;
        own.wall_seconds = before.wall_seconds;
        own.peak_rss_bytes = before.peak_rss_bytes;
        own.major_faults = before.major_faults;
        whole.kind = Kind::Verify.name().into();
        whole.cpu_seconds -= before.cpu_seconds;
        whole.start_seconds += before.wall_seconds;
        whole.wall_seconds -= before.wall_seconds;
        whole.major_faults -= before.major_faults;
        entries.push(whole);
    }
    if !completed.cached {
        entries.insert(0, own);
    }
    entries
}
