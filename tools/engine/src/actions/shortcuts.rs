//! The two shortcuts of a compile, as the executor sees them: a precompiled header, and stages.

use std::collections::HashMap;

use super::compile::{Compilation, Compile, compiler_of, cut_off};
use super::header::{Assignments, Precompile, Precompiled};
use crate::clang::recipe::{Product, Unit};
use crate::context::Context;
use crate::events::label::Kind;
use crate::events::reporter::Reporter;
use crate::executor::{Shortcut, Shortcuts};
use crate::graph::{Cause, Failure, Graph, Job, JobId, Produced, Run, first_cause};

const UNOBSERVED: &str = "compiles cannot be observed here";

/// Chooses the shortcuts of a build's compiles.
#[derive(Default)]
pub struct CompileShortcuts {
    headers: Assignments,
    /// The project's header that each compile starts with.
    first_headers: HashMap<JobId, String>,
}

/// The unit of a job that compiles, and does not only assemble.
fn unit_of(job: &Job) -> Option<&Unit> {
    if job.label.kind != Kind::Compile {
        return None;
    }
    Some(&job.action_as::<Compile>()?.unit)
}

impl Shortcuts for CompileShortcuts {
    fn may_use_helpers(&self, context: &Context, job: &Job) -> bool {
        let Some(unit) = unit_of(job) else {
            return false;
        };
        let why_not = match &unit.recipe.pipeline.no_pch {
            _ if !context.uses_pch => "they are switched off",
            _ if unit.product == Product::Source => "it is only preprocessed",
            Some(why) => why,
            None if context.obstacle_to_observing().is_some() => UNOBSERVED,
            None => return true,
        };
        context
            .log
            .write(&job.label, format_args!("no precompiled header: {why_not}"));
        false
    }

    fn add_helpers(
        &mut self,
        context: &Context,
        graph: &mut Graph,
        reporter: &mut Reporter,
        jobs: &[JobId],
        dry_run: bool,
    ) -> Vec<JobId> {
        let mut candidates = Vec::new();
        for &id in jobs {
            let unit = unit_of(graph.job(id)).expect("only compiles wait for helpers");
            let found = context.preambles.candidates(&context.inputs, unit);
            if let Some(why) = &found.passed_over {
                reporter.note(why);
            }
            self.first_headers
                .extend(found.nameable.map(|path| (id, path)));
            candidates.push(found.headers);
        }
        self.headers
            .choose(context, graph, jobs, candidates, dry_run)
    }

    fn helpers(&self, job: JobId) -> Vec<JobId> {
        self.headers.jobs_of(job)
    }

    fn wants_other_helpers(&mut self, context: &Context, graph: &Graph, job: JobId) -> bool {
        self.headers.review(context, graph, job)
    }

    fn describe_loss(&self, helper: &Job, text: &str) -> Option<String> {
        let name = helper.action_as::<Precompile>()?.0.name();
        Some(format!(
            "compiling without a precompiled {name}: {}",
            first_cause(text)
        ))
    }

    fn shortcut(&self, context: &Context, graph: &Graph, id: JobId) -> Option<Box<dyn Shortcut>> {
        let job = graph.job(id);
        let unit = unit_of(job)?;
        let header = self.headers.precompiled(graph, id);
        let mut obstacle = cut_off::obstacle(context, unit);
        if context.obstacle_to_observing().is_some() {
            obstacle = Some(UNOBSERVED);
        }
        if let Some(why) = obstacle {
            context
                .log
                .write(&job.label, format_args!("no stages: {why}"));
        }
        let first_header = self.first_headers.get(&id).cloned();
        QuickCompile {
            unit: unit.clone(),
            header,
            is_staged: obstacle.is_none(),
            first_header,
        }
        .boxed()
    }
}

struct QuickCompile {
    unit: Unit,
    header: Option<Precompiled>,
    is_staged: bool,
    first_header: Option<String>,
}

impl QuickCompile {
    fn boxed(self) -> Option<Box<dyn Shortcut>> {
        if self.header.is_none() && !self.is_staged {
            return None;
        }
        Some(Box::new(self))
    }
}

impl Shortcut for QuickCompile {
    fn describe(&self) -> &'static str {
        match self.header {
            Some(_) => "result with a precompiled header",
            None => "result in two stages",
        }
    }

    fn run(&self, run: &mut Run) -> Result<Produced, Failure> {
        let compiler = if self.is_staged {
            cut_off::run
        } else {
            compiler_of(self.unit.product)
        };
        let mut produced = Compilation::run(&self.unit, self.header.as_ref(), compiler, run)?;
        produced.breakdown.first_header = self.first_header.clone();
        Ok(produced)
    }

    fn objection(&self, context: &Context, result: Result<&Produced, &Failure>) -> Option<String> {
        let header = self.header.as_ref()?;
        let why = match result {
            Ok(produced) => header.mismatch(&self.unit, produced, context)?,
            Err(Failure::Exit { cause, .. }) if *cause != Cause::OutOfMemory => {
                "it has failed, and only a plain compile may say why".into()
            }
            Err(_) => return None,
        };
        Some(format!("compiling again without the header: {why}"))
    }

    fn fallback(&self) -> Option<Box<dyn Shortcut>> {
        self.header.as_ref()?;
        QuickCompile {
            unit: self.unit.clone(),
            header: None,
            is_staged: self.is_staged,
            first_header: None,
        }
        .boxed()
    }
}
