//! Plans the jobs of one command line from the passes that the driver would run.

use std::collections::BTreeSet;
use std::sync::Arc;

use hipkiln_engine::actions::{Compile, Link, Remainder};
use hipkiln_engine::base::paths;
use hipkiln_engine::clang::recipe::transcript::{OUTPUT, Pass, Plan};
use hipkiln_engine::clang::recipe::{Pipeline, Recipe, Step, Unit};
use hipkiln_engine::events::label::{Kind, Label};
use hipkiln_engine::graph::{Graph, Job, JobId};
use hipkiln_object::Target;

use super::compilation::{Compilation, UnitId};
use super::reason::Reason;

/// A job that is not yet in the graph.
struct Planned {
    job: Job,
    /// The numbers of the passes whose outputs it reads.
    inputs: Vec<usize>,
}

/// Adds a job for each pass, whose owner is the number of the pass, and one for the remainder.
/// Returns the user's file for each pass that makes one. `bind` makes recipes, and `unit_id` gives
/// the id of a source.
pub(super) fn add_jobs(
    graph: &mut Graph,
    compilation: &Compilation,
    dir: &Arc<str>,
    plan: Plan,
    bind: impl Fn(Pipeline) -> Arc<Recipe>,
    unit_id: impl Fn(&str) -> Option<Box<str>>,
) -> Result<Vec<Option<String>>, Reason> {
    check(compilation, &plan)?;
    let defines = Arc::<[String]>::from(&*compilation.defines);
    let mut planned: Vec<Planned> = Vec::new();
    let mut outputs = Vec::new();
    for pass in plan.passes {
        let source = source_of(&pass, &planned, compilation);
        let label = label_of(&pass, &source);
        let compiles = pass.compiles();
        let recipe = bind(pass.pipeline);
        if let Some(why) = &recipe.pipeline.uncacheable {
            return Err(Reason::Uncacheable(why.clone()));
        }
        let dir = dir.clone();
        let job = if compiles {
            let id = if pass.takes_id {
                unit_id(&source)
            } else {
                None
            };
            let unit = Unit {
                recipe,
                dir,
                source,
                defines: defines.clone(),
                id,
            };
            Job::new(label, Compile::new(unit))
        } else {
            let files = Vec::new();
            Job::new(label, Link { recipe, dir, files })
        };
        let inputs = pass.inputs;
        planned.push(Planned { job, inputs });
        outputs.push(match pass.output.as_deref() {
            Some(OUTPUT) => compilation.output.clone(),
            _ => pass.output,
        });
    }
    if let Some(remainder) = plan.remainder {
        planned.push(Planned {
            job: remainder_job(remainder.steps, compilation, dir, defines),
            inputs: remainder.inputs,
        });
    }
    // Nothing is added until every pass has been accepted.
    add_to_graph(graph, planned);
    Ok(outputs)
}

/// A pass that only joins the outputs of others has the source of the first.
fn source_of(pass: &Pass, earlier: &[Planned], compilation: &Compilation) -> Arc<str> {
    if let Some(source) = &pass.source {
        return source.as_str().into();
    }
    match pass.inputs.first() {
        Some(&input) => earlier[input].job.label.source.clone().unwrap_or_default(),
        None => compilation.source.as_str().into(),
    }
}

fn label_of(pass: &Pass, source: &Arc<str>) -> Label {
    let kind = if !pass.compiles() {
        Kind::Link
    } else if pass.pipeline.steps.iter().any(Step::is_assembler) {
        Kind::Assemble
    } else {
        Kind::Compile
    };
    Label {
        kind,
        module: paths::stem(source).into(),
        target: Some(pass.pipeline.target().unwrap_or(Target::Host)),
        source: Some(source.clone()),
    }
}

/// The steps after the HIP compiles, such as the host's link, which run uncached.
fn remainder_job(
    steps: Vec<Step>,
    compilation: &Compilation,
    dir: &Arc<str>,
    defines: Arc<[String]>,
) -> Job {
    let named_after = compilation.output.as_ref().unwrap_or(&compilation.source);
    let label = Label {
        kind: Kind::Link,
        module: paths::file_name(named_after).into(),
        target: Some(Target::Host),
        source: None,
    };
    let action = Remainder {
        steps,
        dir: dir.clone(),
        defines,
        output: compilation.output.clone().unwrap_or_default(),
        variables: Vec::new(),
    };
    Job::new(label, action)
}

fn add_to_graph(graph: &mut Graph, planned: Vec<Planned>) {
    let mut ids: Vec<JobId> = Vec::new();
    for Planned { mut job, inputs } in planned {
        job.owner = ids.len();
        job.inputs = inputs.into_iter().map(|pass| ids[pass]).collect();
        ids.push(graph.add(job));
    }
}

fn check(compilation: &Compilation, plan: &Plan) -> Result<(), Reason> {
    let compiles: Vec<&Pass> = plan.passes.iter().filter(|pass| pass.compiles()).collect();
    if compiles.is_empty() {
        return Err(Reason::NotHip);
    }
    for pass in &compiles {
        let triple = pass.pipeline.triple();
        if pass.pipeline.is_device() && !triple.starts_with("amdg") {
            return Err(Reason::Steps(format!("a pass is for {triple}")));
        }
    }
    for pass in &compiles {
        let is_relocatable = pass.pipeline.steps[0].texts().any(|arg| arg == "-fgpu-rdc");
        let has_id = pass.takes_id && compilation.id != UnitId::None;
        if is_relocatable && !has_id {
            // clang then names static variables after the source's inode, which no key covers.
            return Err(Reason::Option("relocatable code without a unit id".into()));
        }
    }
    if compilation.depfile.is_some() {
        let sources: BTreeSet<_> = compiles.iter().map(|pass| &pass.source).collect();
        if sources.len() > 1 || remainder_compiles(plan) {
            return Err(Reason::Option("a depfile for several sources".into()));
        }
    }
    Ok(())
}

/// Whether the line also has a source in another language.
fn remainder_compiles(plan: &Plan) -> bool {
    let mut steps = plan.remainder.iter().flat_map(|remainder| &remainder.steps);
    steps.any(|step| step.texts().next() == Some("-cc1"))
}

#[cfg(test)]
mod tests {
    use hipkiln_engine::clang::flags;
    use hipkiln_engine::clang::recipe::transcript::{self, StandIns, wrapper};

    use super::*;
    use crate::line::{Line, Program};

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
        let line = Line::parse(Program::Clang, &flags::split("-c k.hip"));
        let compilation = Compilation::of(&line).unwrap();
        let bind = |pipeline| Arc::new(Recipe::with_key(pipeline, Vec::new(), Default::default()));
        let mut graph = Graph::default();
        let dir = "/project".into();
        let plan = saved(transcript);
        add_jobs(&mut graph, &compilation, &dir, plan, bind, |_| None).unwrap();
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
    fn the_host_pass_waits_for_the_bundle_of_every_device() {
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
