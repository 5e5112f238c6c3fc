//! Gives precompiled headers to the compiles that have missed, by adding jobs for them to wait for.

use std::collections::HashMap;
use std::sync::Arc;

use super::Options;
use super::lookup::{self, Wanted};
use crate::action::{Action, Precompiled};
use crate::artifact::{Artifact, Content};
use crate::context::Context;
use crate::digest::{Digest, Key};
use crate::graph::{Graph, Job, JobId};
use crate::label::{Kind, Label};
use crate::pch::{Forest, Header, Known, likely_users};

/// The jobs that a header's users wait for.
struct Assignment {
    header: Arc<Header>,
    precompile: JobId,
    macro_check: Option<JobId>,
}

impl Assignment {
    fn jobs(&self) -> Vec<JobId> {
        [self.precompile].into_iter().chain(self.macro_check).collect()
    }
}

#[derive(Default)]
pub(super) struct Headers {
    /// The compiles for which no choice has been made yet.
    pub undecided: Vec<JobId>,
    /// For some of those, the number of includes that their header has to have.
    pub lengths: HashMap<JobId, usize>,
    assignments: HashMap<JobId, Arc<Assignment>>,
    /// The job of each header, by its key and folder.
    jobs: HashMap<(Digest, Arc<str>), JobId>,
}

/// What has come of the header that a compile waited for.
pub(super) enum Verdict {
    Use(Precompiled),
    /// It failed its tests, but a shorter one may pass.
    ChooseAgain,
    Plain,
}

fn wish(header: Digest) -> Digest {
    Key::new("wanted").with(header).finish()
}

impl Headers {
    /// Chooses for all undecided compiles at once, and returns those that get no header. Unless
    /// this is a dry run, the next build learns which headers a lone compile could have used.
    pub fn choose(
        &mut self,
        context: &Context,
        graph: &mut Graph,
        options: &Options,
    ) -> Vec<JobId> {
        let compiles = std::mem::take(&mut self.undecided);
        let (mut forest, mut guessed) = (Forest::default(), HashMap::new());
        let mut fixed = Vec::new();
        for (number, &id) in compiles.iter().enumerate() {
            let Action::Compile(unit) = &graph.job(id).action else { continue };
            let possible = context.preambles.headers(&context.inputs, unit);
            if let Some(header) = self.lengths.remove(&id).and_then(|length| possible.get(length)) {
                fixed.push((header.clone(), vec![number]));
                continue;
            }
            let (mut has_own, mut is_served) = (false, false);
            forest.add(number, possible, |header| {
                let known = self.known(context, graph, header);
                has_own |= header.ends_in_project();
                is_served |= header.ends_in_project() && known == Known::Stored;
                known
            });
            if has_own && !is_served && options.sees_one_source {
                guessed.extend(likely_users(&context.preambles, &context.inputs, unit));
            }
        }
        // Launchers that start together would otherwise each take themselves for the first.
        let turn = context.state.brief_lock("wishes");
        // A header that cannot be stored would be made again for every single compile.
        if context.state.0.as_ref().is_some_and(|cache| cache.is_writable()) {
            forest.recall_wishes(|header| {
                let key = header.key();
                context.state.get(wish(key)).max(guessed.get(&key).copied()).unwrap_or(0)
            });
        }
        let mut choice = forest.choose();
        // After an edit, a project's header must still look as popular as it is. Otherwise each
        // group of its users would make a longer one of its own.
        for (header, _) in choice.headers.iter().filter(|(header, _)| header.ends_in_project()) {
            let key = header.key();
            if options.sees_one_source && choice.wanted.iter().all(|(other, _)| *other != key) {
                let times: u32 = context.state.get(wish(key)).unwrap_or(0);
                choice.wanted.push((key, times.saturating_add(1)));
            }
        }
        for (key, times) in choice.wanted.into_iter().filter(|_| !options.dry_run) {
            context.state.put(wish(key), &times);
        }
        drop(turn);
        for (header, users) in choice.headers.into_iter().chain(fixed) {
            let target = graph.job(compiles[users[0]]).label.target;
            let label = Label {
                kind: Kind::Precompile,
                module: header.name().into(),
                target,
                source: None,
            };
            let assignment = Arc::new(self.add_jobs(graph, Arc::new(header), label));
            for id in users.into_iter().map(|number| compiles[number]) {
                graph.wait_for(id, &assignment.jobs());
                self.assignments.insert(id, assignment.clone());
            }
        }
        let mut plain = Vec::new();
        for (users, why) in choice.plain {
            for id in users.into_iter().map(|number| compiles[number]) {
                context.log.write(
                    &graph.job(id).label,
                    format_args!("no precompiled header: {}", first_cause(&why)),
                );
                plain.push(id);
            }
        }
        plain.sort();
        plain
    }

    fn add_jobs(&mut self, graph: &mut Graph, header: Arc<Header>, label: Label) -> Assignment {
        let mut macro_check = None;
        if !header.unseen.is_empty() {
            let label = Label { kind: Kind::Probe, ..label.clone() };
            macro_check = Some(graph.add(Job::new(label, Action::CheckMacros(header.clone()))));
        }
        let job = self.jobs.entry((header.key(), header.dir.clone()));
        let precompile =
            *job.or_insert_with(|| graph.add(Job::new(label, Action::Precompile(header.clone()))));
        Assignment { header, precompile, macro_check }
    }

    fn known(&self, context: &Context, graph: &Graph, header: &Header) -> Known {
        let key = header.key();
        let judge = |artifact: &Artifact| match artifact.content {
            Content::Refused => Known::Refused(artifact.text.clone()),
            _ => Known::Stored,
        };
        if let Some(&job) = self.jobs.get(&(key, header.dir.clone())) {
            return graph.artifact(job).map_or(Known::Stored, |artifact| judge(artifact));
        }
        let action = Action::Precompile(Arc::new(header.clone()));
        if let Ok(Ok(artifact)) =
            lookup::stored(context, &action, key, Wanted { shortened: true, content: false })
        {
            return judge(&artifact);
        }
        Known::Wanted(0)
    }

    /// The jobs that a compile waits for, if it has been given a header.
    pub fn jobs_of(&self, compile: JobId) -> Vec<JobId> {
        self.assignments.get(&compile).map(|assignment| assignment.jobs()).unwrap_or_default()
    }

    /// To be called when a compile is ready to run.
    pub fn verdict(&mut self, context: &Context, graph: &Graph, compile: JobId) -> Verdict {
        let Some(assignment) = self.assignments.get(&compile).cloned() else {
            return Verdict::Plain;
        };
        let (label, name) = (&graph.job(compile).label, assignment.header.name());
        let mut results = Vec::new();
        for job in assignment.jobs() {
            let (why, verdict) = match graph.artifact(job) {
                Some(artifact) if !matches!(artifact.content, Content::Refused) => {
                    results.push(artifact.clone());
                    continue;
                }
                Some(refused) if job == assignment.precompile => {
                    (first_cause(&refused.text), Verdict::ChooseAgain)
                }
                Some(refused) => (first_cause(&refused.text), Verdict::Plain),
                None => ("it could not be made", Verdict::Plain),
            };
            context.log.write(label, format_args!("not using the precompiled {name}: {why}"));
            self.assignments.remove(&compile);
            return verdict;
        }
        context.log.write(label, format_args!("using the precompiled {name}"));
        let (header, macro_check) = (assignment.header.clone(), results.get(1).cloned());
        Verdict::Use(Precompiled { header, file: results.swap_remove(0), macro_check })
    }
}

/// The line of a tool's messages that says most.
pub(super) fn first_cause(text: &str) -> &str {
    let line = text.lines().find(|line| line.contains("error: ") || line.contains("warning: "));
    line.or(text.lines().next()).unwrap_or_default()
}
