//! Plans the jobs of one command line from the passes that the driver would run.

use std::collections::BTreeSet;
use std::sync::Arc;

use hipkiln_object::Target;

use super::compilation::{CommandLine, UnitId};
use super::reason::Reason;
use hipkiln_engine::actions::{Compile, Link, Remainder};
use hipkiln_engine::base::paths;
use hipkiln_engine::clang::recipe::transcript::{OUTPUT, Pass, Plan};
use hipkiln_engine::clang::recipe::{Pipeline, Recipe, Unit};
use hipkiln_engine::events::label::{Kind, Label};
use hipkiln_engine::graph::{Graph, Job, JobId};

/// Where a line runs.
pub(super) struct Folder {
    /// As `PWD` spells it, which is how the driver writes it into debug sections.
    pub logical: Arc<str>,
    pub real: String,
}

/// Adds a job for each pass, whose owner is the number of the pass, and one for the remainder.
/// Returns the user's file for each pass that makes one. `bind` makes recipes, and `unit_id` gives
/// the id of a source.
pub(super) fn jobs(
    graph: &mut Graph,
    line: &CommandLine,
    folder: &Folder,
    plan: Plan,
    bind: impl Fn(Pipeline) -> Arc<Recipe>,
    unit_id: impl Fn(&str) -> Option<Box<str>>,
) -> Result<Vec<Option<String>>, Reason> {
    check(line, &plan)?;
    let (dir, defines) = (&folder.logical, Arc::<[String]>::from(&*line.defines));
    let (mut planned, mut outputs): (Vec<(Job, Vec<usize>)>, _) = (Vec::new(), Vec::new());
    for pass in plan.passes {
        let source: Arc<str> = match (&pass.source, pass.inputs.first()) {
            (Some(source), _) => source.as_str().into(),
            (None, Some(&input)) => planned[input].0.label.source.clone().unwrap_or_default(),
            (None, None) => line.source.as_str().into(),
        };
        let (compiles, target) = (pass.compiles(), pass.pipeline.target());
        let (recipe, dir) = (bind(pass.pipeline), dir.clone());
        if let Some(why) = &recipe.pipeline.uncacheable {
            return Err(Reason::Uncacheable(why.clone()));
        }
        let mut label = Label {
            kind: Kind::Link,
            module: paths::stem(&source).into(),
            target: target.or(Some(Target::Host)),
            source: Some(source.clone()),
        };
        let job = if compiles {
            let is_assembly = recipe.pipeline.steps.iter().any(|step| step.is_assembler());
            label.kind = if is_assembly {
                Kind::Assemble
            } else {
                Kind::Compile
            };
            let id = unit_id(&source).filter(|_| pass.takes_id);
            let defines = defines.clone();
            Job::new(
                label,
                Compile::new(Unit {
                    recipe,
                    dir,
                    source,
                    defines,
                    id,
                }),
            )
        } else {
            Job::new(
                label,
                Link {
                    recipe,
                    dir,
                    files: Vec::new(),
                },
            )
        };
        planned.push((job, pass.inputs));
        outputs.push(if pass.output.as_deref() == Some(OUTPUT) {
            line.output.clone()
        } else {
            pass.output
        });
    }
    if let Some(remainder) = plan.remainder {
        let output = line.output.clone().unwrap_or_default();
        let module = paths::file_name(line.output.as_ref().unwrap_or(&line.source)).into();
        let label = Label {
            kind: Kind::Link,
            module,
            target: Some(Target::Host),
            source: None,
        };
        let (steps, variables) = (remainder.steps, Vec::new());
        let action = Remainder {
            steps,
            dir: dir.clone(),
            defines,
            output,
            variables,
        };
        planned.push((Job::new(label, action), remainder.inputs));
    }
    // Nothing is added until every pass has been accepted.
    let mut ids: Vec<JobId> = Vec::new();
    for (owner, (job, inputs)) in planned.into_iter().enumerate() {
        let inputs = inputs.into_iter().map(|pass| ids[pass]).collect();
        ids.push(graph.add(Job {
            inputs,
            owner,
            ..job
        }));
    }
    Ok(outputs)
}

fn check(line: &CommandLine, plan: &Plan) -> Result<(), Reason> {
    let compiles = || plan.passes.iter().filter(|pass| pass.compiles());
    if compiles().next().is_none() {
        return Err(Reason::NotHip);
    }
    if let Some(other) = compiles()
        .find(|pass| pass.pipeline.is_device() && !pass.pipeline.triple().starts_with("amdg"))
    {
        return Err(Reason::Steps(format!(
            "a pass is for {}",
            other.pipeline.triple()
        )));
    }
    // clang then names static variables after the source's inode, which no key covers.
    let is_relocatable = |pass: &Pass| pass.pipeline.steps[0].texts().any(|arg| arg == "-fgpu-rdc");
    if compiles().any(|pass| is_relocatable(pass) && (!pass.takes_id || line.id == UnitId::None)) {
        return Err(Reason::Option("relocatable code without a unit id".into()));
    }
    let mut others = plan.remainder.iter().flat_map(|remainder| &remainder.steps);
    let sources: BTreeSet<_> = compiles().map(|pass| &pass.source).collect();
    if line.depfile.is_some()
        && (sources.len() > 1 || others.any(|step| step.texts().next() == Some("-cc1")))
    {
        return Err(Reason::Option("a depfile for several sources".into()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::launch::compilation::Program;
    use hipkiln_engine::clang::flags;
    use hipkiln_engine::clang::recipe::transcript::{self, StandIns, wrapper};

    /// The passes in an answer of a real driver.
    fn saved(name: &str) -> Plan {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/data/transcripts");
        let read = |name: &str| std::fs::read_to_string(format!("{folder}/{name}.txt")).unwrap();
        let mut lines = transcript::commands(&read(name));
        if let Some(places) = wrapper::find(&lines) {
            let steps = read(&format!("{name}-wrapper"));
            wrapper::replace(&mut lines, places, &steps, "/scratch").unwrap();
        }
        let stand_ins = StandIns {
            source: Some("/stand-in/source"),
            dir: "/project",
        };
        transcript::plan(&lines, stand_ins).unwrap()
    }

    /// Each job, and after `<` the numbers of its inputs.
    fn planned(transcript: &str) -> Vec<String> {
        let line = CommandLine::parse(&flags::split("-c k.hip"), Program::Clang).unwrap();
        let bind = |pipeline| Arc::new(Recipe::with_key(pipeline, Vec::new(), Default::default()));
        let mut graph = Graph::default();
        jobs(
            &mut graph,
            &line,
            &Folder {
                logical: "/project".into(),
                real: "/project".into(),
            },
            saved(transcript),
            bind,
            |_| None,
        )
        .unwrap();
        let describe = |id| {
            let job = graph.job(id);
            let inputs: Vec<usize> = job
                .inputs
                .iter()
                .map(|&input| graph.job(input).owner)
                .collect();
            format!(
                "{} {} < {inputs:?}",
                job.label.kind.name(),
                job.label.target.unwrap()
            )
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
        // The new driver bundles them in another order.
        assert_eq!(
            planned("clang-23-two-targets"),
            jobs.map(|job| job.replace("0, 1", "1, 0"))
        );
    }

    #[test]
    fn the_hosts_link_waits_for_every_source() {
        let one = |at: usize| {
            [
                "compile gfx90a < []".into(),
                format!("link host < [{at}]"),
                format!("compile host < [{}]", at + 1),
            ]
        };
        let jobs = [&one(0)[..], &one(3), &["link host < [2, 5]".into()]].concat();
        assert_eq!(planned("clang-19-program"), jobs);
    }
}
