//! Runs steps that join the outputs of other jobs, or of a driver.

use std::any::Any;
use std::sync::Arc;

use hipkiln_jobs::trace::Scope;

use crate::base::digest::{Digest, Key};
use crate::clang::recipe::{Recipe, Substitutions};
use crate::context::Context;
use crate::error::Error;
use crate::events::history::LastRun;
use crate::graph::{Action, Failure, Policy, Produced, Run, Tools};
use crate::inputs::Roots;

/// Joins the job's inputs: objects into a code object, or code objects into a bundle.
pub struct Link {
    pub recipe: Arc<Recipe>,
    pub dir: Arc<str>,
    /// Further inputs, in the scratch folder. They count by their content alone.
    pub files: Vec<String>,
}

impl Action for Link {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn policy(&self) -> Policy {
        Policy {
            is_shared: true,
            is_verified: true,
            ..Policy::DEFAULT
        }
    }

    fn dir(&self) -> &str {
        &self.dir
    }

    fn tools(&self) -> Option<&dyn Tools> {
        Some(&*self.recipe)
    }

    fn explain_miss(&self, _: &Context, _: &LastRun, _: bool) -> String {
        "its parts have changed".into()
    }

    fn key(&self, context: &Context, inputs: &[Digest]) -> crate::Result<Digest> {
        let recipe = if context.origin.relocates() {
            self.recipe.key_without(Roots::NONE)
        } else {
            self.recipe.key
        };
        let mut key = Key::new("link").with(recipe).with_all(inputs);
        for path in &self.files {
            let content = context.inputs.files.digest(path);
            key = key.with(content.ok_or_else(|| Error::Io(format!("cannot read {path}")))?);
        }
        Ok(key.finish())
    }

    fn run(&self, run: &mut Run) -> Result<Produced, Failure> {
        let steps = &self.recipe.pipeline.steps;
        let outputs = run.files.numbered(steps.len(), "out");
        let inputs = [run.inputs, &self.files].concat();
        let with = Substitutions {
            dir: &self.dir,
            inputs: &inputs,
            outputs: &outputs,
            ..Default::default()
        };
        run.observe(Scope::AfterLoading);
        for step in steps {
            run.step(&step.program, step.arguments(&with))?;
        }
        let snapshot = run.dependencies(|path| self.recipe.has_file(path));
        Ok(Produced {
            snapshot,
            ..run.produced(&outputs[steps.len() - 1])?
        })
    }
}
