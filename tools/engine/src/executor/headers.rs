//! Gives precompiled headers to the compiles that have missed, by adding jobs for them to wait for.

use std::collections::HashMap;
use std::sync::Arc;

use hipkiln_object::Target;

use super::lookup::{self, Wanted};
use crate::action::{Action, Precompiled};
use crate::artifact::{Artifact, Content};
use crate::base::digest::{Digest, Key};
use crate::clang::pch::{self, Header, Known};
use crate::context::Context;
use crate::events::label::{Kind, Label};
use crate::events::reporter::Reporter;
use crate::graph::{Graph, Job, JobId};

/// The jobs that a header's users wait for.
struct Assignment {
    header: Arc<Header>,
    /// That of the wrapper. It is `precompile` too, if the header has no includes.
    base: JobId,
    precompile: JobId,
    macro_check: Option<JobId>,
}

impl Assignment {
    fn jobs(&self) -> Vec<JobId> {
        let mut jobs = vec![self.base, self.precompile];
        jobs.dedup();
        jobs.extend(self.macro_check);
        jobs
    }
}

#[derive(Default)]
pub(super) struct Headers {
    /// The compiles for which no choice has been made yet.
    pub undecided: Vec<JobId>,
    assignments: HashMap<JobId, Arc<Assignment>>,
    /// The job of each header, by its key and folder.
    jobs: HashMap<(Digest, Arc<str>), JobId>,
}

/// What has come of the header that a compile waited for.
pub(super) enum Verdict {
    Use(Precompiled),
    /// It failed a guard, but a shorter one may pass.
    ChooseAgain,
    Plain,
}

/// The key under which it is counted how many compiles could have used a header.
fn demand_key(header: Digest) -> Digest {
    Key::new("wanted").with(header).finish()
}

impl Headers {
    /// Chooses for all undecided compiles at once, and returns those that get no header. Unless
    /// this is a dry run, later builds learn which headers they could have used.
    pub fn choose(
        &mut self,
        context: &Context,
        graph: &mut Graph,
        reporter: &mut Reporter,
        dry_run: bool,
    ) -> Vec<JobId> {
        let compiles = std::mem::take(&mut self.undecided);
        let mut candidates = Vec::new();
        for &id in &compiles {
            let Action::Compile(unit) = &graph.job(id).action else {
                unreachable!()
            };
            let found = context.preambles.candidates(&context.inputs, unit);
            if let Some(why) = &found.passed_over {
                reporter.note(why);
            }
            candidates.push(found.headers);
        }
        // Launchers that start together would otherwise each take themselves for the first.
        let turn = context.state.brief_lock("demand");
        let choice = pch::choose(candidates, |header| self.known(context, graph, header));
        if !dry_run {
            for (key, times) in choice.wanted {
                context.state.put(demand_key(key), &times);
            }
        }
        drop(turn);

        for (header, users) in choice.headers {
            let target = graph.job(compiles[users[0]]).label.target;
            let assignment = Arc::new(self.add_jobs(graph, Arc::new(header), target));
            for id in users.into_iter().map(|number| compiles[number]) {
                graph.wait_for(id, &assignment.jobs());
                self.assignments.insert(id, assignment.clone());
            }
        }
        let mut plain = Vec::new();
        for (number, why) in choice.plain {
            let label = &graph.job(compiles[number]).label;
            context.log.write(
                label,
                format_args!("no precompiled header: {}", first_cause(&why)),
            );
            plain.push(compiles[number]);
        }
        plain
    }

    fn add_jobs(
        &mut self,
        graph: &mut Graph,
        header: Arc<Header>,
        target: Option<Target>,
    ) -> Assignment {
        let label = |kind, header: &Header| Label {
            kind,
            module: header.name().into(),
            target,
            source: None,
        };
        let mut macro_check = None;
        if !header.unseen.is_empty() {
            let action = Action::CheckMacros(header.clone());
            macro_check = Some(graph.add(Job::new(label(Kind::Probe, &header), action)));
        }
        let mut job_of = |header: Arc<Header>, inputs: Vec<JobId>| {
            *self
                .jobs
                .entry((header.key(), header.dir.clone()))
                .or_insert_with(|| {
                    let job =
                        Job::new(label(Kind::Precompile, &header), Action::Precompile(header));
                    graph.add(Job { inputs, ..job })
                })
        };
        let base = header.base().map(|base| job_of(Arc::new(base), Vec::new()));
        let precompile = job_of(header.clone(), base.into_iter().collect());
        Assignment {
            header,
            base: base.unwrap_or(precompile),
            precompile,
            macro_check,
        }
    }

    fn known(&self, context: &Context, graph: &Graph, header: &Header) -> Known {
        let is_planned = self.jobs.contains_key(&(header.key(), header.dir.clone()));
        match self.result(context, graph, header) {
            Some(made) if matches!(made.content, Content::Refused) => {
                Known::Refused(made.text.clone())
            }
            Some(_) => Known::Stored,
            None if is_planned => Known::Stored,
            // A header that cannot be stored would be made again for every single compile.
            None if !context
                .state
                .0
                .as_ref()
                .is_some_and(|cache| cache.is_writable()) =>
            {
                Known::Wanted(0)
            }
            None => Known::Wanted(context.state.get(demand_key(header.key())).unwrap_or(0)),
        }
    }

    /// What this build or an earlier one has made of a header.
    fn result(&self, context: &Context, graph: &Graph, header: &Header) -> Option<Arc<Artifact>> {
        if let Some(&job) = self.jobs.get(&(header.key(), header.dir.clone())) {
            return graph.artifact(job).cloned();
        }
        let mut inputs = Vec::new();
        if let Some(base) = header.base() {
            inputs.push(self.result(context, graph, &base)?.digest);
        }
        let action = Action::Precompile(Arc::new(header.clone()));
        let key = action.key(context, &inputs).ok()?;
        let wanted = Wanted {
            shortened: true,
            content: false,
        };
        lookup::stored(context, &action, key, wanted)
            .ok()?
            .ok()
            .map(Arc::new)
    }

    /// The jobs that a compile waits for, if it has been given a header.
    pub fn jobs_of(&self, compile: JobId) -> Vec<JobId> {
        self.assignments
            .get(&compile)
            .map(|assignment| assignment.jobs())
            .unwrap_or_default()
    }

    /// To be called when a compile is ready to run.
    pub fn verdict(&mut self, context: &Context, graph: &Graph, compile: JobId) -> Verdict {
        let Some(assignment) = self.assignments.get(&compile).cloned() else {
            return Verdict::Plain;
        };
        let label = &graph.job(compile).label;
        let name = assignment.header.name();
        for job in assignment.jobs() {
            let (why, verdict) = match graph.artifact(job) {
                Some(artifact) if !matches!(artifact.content, Content::Refused) => continue,
                Some(refused) if Some(job) != assignment.macro_check => {
                    (first_cause(&refused.text), Verdict::ChooseAgain)
                }
                Some(refused) => (first_cause(&refused.text), Verdict::Plain),
                None => ("it could not be made", Verdict::Plain),
            };
            context.log.write(
                label,
                format_args!("not using the precompiled {name}: {why}"),
            );
            self.assignments.remove(&compile);
            return verdict;
        }
        context
            .log
            .write(label, format_args!("using the precompiled {name}"));
        let made = |job| {
            graph
                .artifact(job)
                .expect("each was looked at above")
                .clone()
        };
        Verdict::Use(Precompiled {
            header: assignment.header.clone(),
            file: made(assignment.precompile),
            base: made(assignment.base),
            macro_check: assignment.macro_check.map(made),
        })
    }
}

/// The line of a tool's messages that says most.
pub(super) fn first_cause(text: &str) -> &str {
    let line = text
        .lines()
        .find(|line| line.contains("error: ") || line.contains("warning: "));
    line.or(text.lines().next()).unwrap_or_default()
}
