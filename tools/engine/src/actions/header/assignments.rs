//! Gives precompiled headers to the compiles that have missed, by adding jobs for them to wait for.

use std::collections::HashMap;
use std::sync::Arc;

use hipkiln_object::Target;

use super::precompile::{CheckMacros, Precompile};
use super::precompiled::{Precompiled, UNSUITED};
use crate::base::digest::Digest;
use crate::clang::pch::{self, Header, Known};
use crate::context::Context;
use crate::events::label::{Kind, Label};
use crate::executor::lookup::{self, Found, Want};
use crate::graph::{Action, Artifact, Content, Graph, Job, JobId, first_cause};
use crate::store::cache::Table;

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

/// For each header, how many compiles could have used it.
const DEMAND: Table<u32> = Table::new("wanted");

/// The header that each compile has been given.
#[derive(Default)]
pub struct Assignments {
    assignments: HashMap<JobId, Arc<Assignment>>,
    /// The job of each header, by its key and folder.
    jobs: HashMap<(Digest, Arc<str>), JobId>,
}

impl Assignments {
    /// Chooses among each compile's candidates, and returns the compiles that get no header. Unless
    /// this is a dry run, later builds learn which headers they could have used.
    pub fn choose(
        &mut self,
        context: &Context,
        graph: &mut Graph,
        compiles: &[JobId],
        candidates: Vec<Vec<Header>>,
        dry_run: bool,
    ) -> Vec<JobId> {
        // Launchers that start together would otherwise each take themselves for the first.
        let turn = context.state.brief_lock("demand");
        let choice = pch::choose(candidates, |header| self.known(context, graph, header));
        if !dry_run {
            for (key, times) in choice.wanted {
                context.state.put(&DEMAND, key, &times);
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
            let action = CheckMacros(header.clone());
            macro_check = Some(graph.add(Job::new(label(Kind::Probe, &header), action)));
        }
        let mut job_of = |header: Arc<Header>, inputs: Vec<JobId>| {
            *self
                .jobs
                .entry((header.key(), header.dir.clone()))
                .or_insert_with(|| {
                    let job = Job::new(label(Kind::Precompile, &header), Precompile(header));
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
        if context.state.get(&UNSUITED, header.key()).is_some() {
            return Known::Refused("it would change the bitcode of inline assembly".into());
        }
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
            None => Known::Wanted(context.state.get(&DEMAND, header.key()).unwrap_or(0)),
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
        let action = Precompile(Arc::new(header.clone()));
        let key = action.key(context, &inputs).ok()?;
        match lookup::stored(context, &action, key, Want::Hash).ok()? {
            Found::Hit(artifact) => Some(Arc::new(artifact)),
            Found::Miss(_) => None,
        }
    }

    /// The jobs that a compile waits for, if it has been given a header.
    pub fn jobs_of(&self, compile: JobId) -> Vec<JobId> {
        self.assignments
            .get(&compile)
            .map(|assignment| assignment.jobs())
            .unwrap_or_default()
    }

    /// Takes its header from a compile if the jobs for that have failed, and says whether a shorter
    /// header is worth trying.
    pub fn review(&mut self, context: &Context, graph: &Graph, compile: JobId) -> bool {
        let Some(assignment) = self.assignments.get(&compile).cloned() else {
            return false;
        };
        let label = &graph.job(compile).label;
        let name = assignment.header.name();
        for job in assignment.jobs() {
            let artifact = graph.artifact(job);
            let why = match artifact {
                Some(made) if matches!(made.content, Content::Refused) => first_cause(&made.text),
                Some(_) => continue,
                None => "it could not be made",
            };
            context.log.write(
                label,
                format_args!("not using the precompiled {name}: {why}"),
            );
            self.assignments.remove(&compile);
            return artifact.is_some() && Some(job) != assignment.macro_check;
        }
        context
            .log
            .write(label, format_args!("using the precompiled {name}"));
        false
    }

    /// The header of a compile whose [review](Assignments::review) has left it one.
    pub fn precompiled(&self, graph: &Graph, compile: JobId) -> Option<Precompiled> {
        let assignment = self.assignments.get(&compile)?;
        let macro_check = match assignment.macro_check {
            Some(job) => Some(graph.artifact(job)?.clone()),
            None => None,
        };
        Some(Precompiled {
            header: assignment.header.clone(),
            file: graph.artifact(assignment.precompile)?.clone(),
            base: graph.artifact(assignment.base)?.clone(),
            macro_check,
        })
    }
}
