//! Plans the jobs of one command line from the passes that the driver would run.

use std::sync::Arc;

use hipkiln_object::Target;

use super::line::CommandLine;
use super::reason::Reason;
use crate::action::{Action, Link};
use crate::graph::{Graph, Job, JobId};
use crate::label::{Kind, Label};
use crate::module;
use crate::recipe::transcript::Pass;
use crate::recipe::{Pipeline, Recipe, Unit};

/// Adds a job for each pass, and returns the one that makes the output. `bind` makes recipes.
pub(super) fn jobs(
    graph: &mut Graph,
    line: &CommandLine,
    dir: &str,
    passes: Vec<Pass>,
    bind: impl Fn(Pipeline) -> Arc<Recipe>,
) -> Result<JobId, Reason> {
    let (dir, source) = (Arc::<str>::from(dir), Arc::<str>::from(&*line.source));
    let (defines, id) = (Arc::<[String]>::from(&*line.defines), line.unit_id(&dir));
    let mut planned = Vec::new();
    for pass in passes {
        let (compiles, target) = (pass.compiles(), pass.pipeline.target());
        let recipe = bind(pass.pipeline);
        if let Some(why) = &recipe.pipeline.uncacheable {
            return Err(Reason::Uncacheable(why.clone()));
        }
        let is_assembly = recipe.pipeline.steps.iter().any(|step| step.is_assembler());
        if target.is_none() && compiles && (is_assembly || recipe.pipeline.is_device()) {
            return Err(Reason::Steps("a pass is for no AMD GPU that hipkiln knows".into()));
        }
        let dir = dir.clone();
        let (kind, action) = if compiles {
            let unit = Unit {
                recipe,
                dir,
                source: source.clone(),
                defines: defines.clone(),
                id: id.clone(),
            };
            (if is_assembly { Kind::Assemble } else { Kind::Compile }, Action::Compile(unit))
        } else {
            (Kind::Link, Action::Link(Link { recipe, dir }))
        };
        let (module, target) = (module::stem(&source).into(), target.or(Some(Target::Host)));
        planned.push((
            Job::new(Label { kind, module, target, source: Some(source.clone()) }, action),
            pass.inputs,
        ));
    }
    // Nothing is added until every pass has been accepted.
    let mut ids: Vec<JobId> = Vec::new();
    for (owner, (job, inputs)) in planned.into_iter().enumerate() {
        let inputs = inputs.into_iter().map(|pass| ids[pass]).collect();
        ids.push(graph.add(Job { inputs, owner, ..job }));
    }
    ids.pop().ok_or(Reason::Steps("there are none".into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flags;
    use crate::recipe::transcript::tests::saved;

    /// Each job, and after `<` the numbers of its inputs.
    fn planned(transcript: &str) -> Vec<String> {
        let line = CommandLine::parse(&flags::split("-c k.hip"), false).unwrap();
        let bind = |pipeline| Arc::new(Recipe { pipeline, key: Default::default(), files: vec![] });
        let mut graph = Graph::default();
        jobs(&mut graph, &line, "/project", saved(transcript), bind).unwrap();
        let describe = |id| {
            let job = graph.job(id);
            let inputs: Vec<usize> =
                job.inputs.iter().map(|&input| graph.job(input).owner).collect();
            format!("{} {} < {inputs:?}", job.label.kind.name(), job.label.target.unwrap())
        };
        graph.ids().map(describe).collect()
    }

    #[test]
    fn the_host_pass_waits_for_the_bundle_and_that_for_each_device() {
        let jobs = [
            "compile gfx1100 < []",
            "compile gfx90a:xnack- < []",
            "link host < [0, 1]",
            "compile host < [2]",
        ];
        assert_eq!(planned("clang-19-two-targets"), jobs);
    }
}
