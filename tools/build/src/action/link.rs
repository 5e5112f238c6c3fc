//! Runs steps that read nothing but the outputs of other jobs.

use std::sync::Arc;

use super::run::{Failure, Produced, Run};
use crate::recipe::{Recipe, Substitutions};

pub(crate) struct Link {
    pub recipe: Arc<Recipe>,
    pub dir: Arc<str>,
}

impl Link {
    pub(super) fn run(&self, run: &mut Run) -> Result<Produced, Failure> {
        let steps = &self.recipe.pipeline.steps;
        let outputs: Vec<String> =
            (0..steps.len()).map(|n| run.files.path(&format!("{n}.out"))).collect();
        let with = Substitutions {
            dir: &self.dir,
            inputs: run.inputs,
            outputs: &outputs,
            ..Default::default()
        };
        for step in steps {
            run.step(&step.program, step.arguments(&with))?;
        }
        Ok(run.produced(&outputs[steps.len() - 1], Arc::default())?)
    }
}
