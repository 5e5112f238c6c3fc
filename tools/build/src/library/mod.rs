//! Builds modules for targets. The planner adds each code object's jobs to the graph as soon as its
//! generator and its probes have finished, and their results go to the output folder.

mod compile_commands;
mod compilers;
mod cures;
mod goals;
mod outputs;
mod planner;
mod results;

use std::path::Path;
use std::sync::Arc;

use hipkiln_engine::actions::{Answer, Compile, Probe};
use hipkiln_engine::clang::recipe::Recipe;
use hipkiln_engine::clang::toolchain::Toolchain;
use hipkiln_engine::context::Context;
use hipkiln_engine::error::{Error, Result};
use hipkiln_engine::executor::{Executor, Finished};
use hipkiln_engine::graph::{Artifact, Job, first_cause};
use hipkiln_engine::inputs::Snapshot;
use hipkiln_object::{CodeObject, Target};

pub(crate) use self::goals::Targets;
pub(crate) use self::outputs::{FolderLock, Outputs, code_name, remembered_inputs};
use self::planner::Planner;
use self::results::Results;
use crate::generator::Generate;
use crate::request::module::{Module, Role};

pub(crate) struct Library<'a> {
    pub targets: &'a Targets,
    pub toolchain: &'a Toolchain,
    /// If it is present, it gets each job that has worked, with what that has depended on.
    pub finished: Option<Vec<(Arc<Job>, Arc<Snapshot>)>>,
    modules: &'a [Module],
    keep_going: bool,
    planner: Planner<'a>,
    results: Results<'a>,
}

impl<'a> Library<'a> {
    /// Adds the jobs that can be planned at once.
    pub fn start(
        executor: &mut Executor,
        modules: &'a [Module],
        targets: &'a Targets,
        toolchain: &'a Toolchain,
        outputs: Outputs<'a>,
        keep_going: bool,
    ) -> Result<Library<'a>> {
        let goals = targets.goals(modules, &mut executor.reporter)?;
        let mut planner = Planner::new(modules, goals, toolchain, targets.implied_host);
        for number in 0..planner.goals.len() {
            planner.plan(executor, &outputs, number)?;
        }
        Ok(Library {
            targets,
            toolchain,
            finished: None,
            modules,
            keep_going,
            results: Results::new(modules, &planner.goals, outputs),
            planner,
        })
    }

    /// Takes the executor's results until it has no more, and fails if any module has.
    pub fn work(&mut self, executor: &mut Executor) -> Result<()> {
        self.take_results(executor)
            .map_err(|error| cures::add_to_refusal(error, self.toolchain))?;
        self.results.conclude(&mut executor.reporter)
    }

    /// Remembers for the next build what this one has read and written.
    pub fn save(self, context: &Context) {
        self.results.outputs.save(context);
    }

    /// The module and target of every code object that was made.
    pub fn built(&self) -> Vec<(&str, Target)> {
        self.results.built()
    }

    /// Every recipe that was found, and the folder in which it was asked for.
    pub fn recipes(&self) -> Vec<(&str, &Recipe)> {
        self.planner.recipes.known()
    }

    /// Writes to `path` a plain compile for each HIP source, variant and target.
    ///
    /// `modules` are the user's, without the files and probes that the build adds to them.
    pub fn write_compile_commands(
        &self,
        context: &Context,
        modules: &[Module],
        path: &Path,
    ) -> Result<()> {
        let goals = &self.planner.goals;
        let out = self.results.outputs.folder();
        compile_commands::write(context, self.toolchain, modules, goals, out, path)
    }

    fn take_results(&mut self, executor: &mut Executor) -> Result<()> {
        while let Some(Finished { job, result }) = executor.next_finished()? {
            let is_probe = job.action_as::<Probe>().is_some();
            match result {
                Ok(artifact) if is_probe => self.take_answer(executor, &job, &artifact)?,
                Err(text) if is_probe => return Err(Error::Toolchain(text)),
                Ok(artifact) => self.take_result(executor, &job, &artifact)?,
                Err(text) => self.take_failure(executor, &job, &text)?,
            }
        }
        Ok(())
    }

    fn take_answer(
        &mut self,
        executor: &mut Executor,
        job: &Job,
        artifact: &Artifact,
    ) -> Result<()> {
        let answer = Answer::of(artifact)?;
        for number in self.planner.recipes.learn(executor, job.owner, answer) {
            self.planner.plan(executor, &self.results.outputs, number)?;
        }
        Ok(())
    }

    fn take_result(
        &mut self,
        executor: &mut Executor,
        job: &Arc<Job>,
        artifact: &Artifact,
    ) -> Result<()> {
        if let Some(finished) = &mut self.finished {
            finished.push((job.clone(), artifact.snapshot.clone()));
        }
        let goal = self.planner.goals[job.owner];
        if let Some(generate) = job.action_as::<Generate>() {
            return self.take_generated(executor, job.owner, generate, artifact);
        }
        if job.action_as::<Compile>().is_some() && self.planner.is_linked(goal) {
            self.results.add_messages(goal, &artifact.text);
            return Ok(());
        }
        if let Some(code) = artifact.bytes() {
            if let Err(cause) = CodeObject::check_target(code, goal.target) {
                let text = format!(
                    "{}error: the compiler's output is not a code object for {}: {cause}; drop the \
                     flag that changes the target or the kind of output\n",
                    artifact.text, goal.target
                );
                return self.take_failure(executor, job, &text);
            }
        }
        self.results.deliver(&mut executor.reporter, goal, artifact)
    }

    fn take_generated(
        &mut self,
        executor: &mut Executor,
        number: usize,
        generate: &Generate,
        artifact: &Artifact,
    ) -> Result<()> {
        let goal = self.planner.goals[number];
        self.results.add_messages(goal, &artifact.text);
        let names = Generate::names(artifact.bytes().unwrap_or_default());
        if self.planner.add_generated(number, generate.out(), &names)? {
            return self.planner.plan(executor, &self.results.outputs, number);
        }
        executor.reporter.note(&format!(
            "the generator of {} wrote nothing to build for {}",
            self.modules[goal.module].name, goal.target
        ));
        self.results.finish(&mut executor.reporter, goal, None)
    }

    fn take_failure(&mut self, executor: &mut Executor, job: &Job, text: &str) -> Result<()> {
        let goal = self.planner.goals[job.owner];
        let module = &self.modules[goal.module];
        if module.settings.role == Role::StandIn {
            // A source that refuses a target has no kernels for it.
            if !text.contains("#error") {
                executor.reporter.note(&format!(
                    "the bindings may lack kernels of a target that is not named, as {} cannot be \
                     compiled without it: {}",
                    module.name,
                    first_cause(text)
                ));
            }
            return self.results.finish(&mut executor.reporter, goal, None);
        }
        if !self.keep_going {
            executor.stop_after(&job.label);
        }
        if self.results.cure.is_none() {
            let settings = &module.settings;
            self.results.cure = cures::for_job(
                executor.context,
                self.toolchain,
                settings,
                goal.target,
                text,
            );
        }
        self.results.fail(&mut executor.reporter, goal, text)
    }
}
