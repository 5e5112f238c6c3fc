//! Plans the jobs of one command line from the passes that the driver would run.

use std::collections::BTreeSet;
use std::sync::Arc;

use hipkiln_engine::actions::{Compile, Link, Remainder};
use hipkiln_engine::base::paths;
use hipkiln_engine::clang::recipe::transcript::{OUTPUT, Pass, Plan};
use hipkiln_engine::clang::recipe::{Pipeline, Recipe, Step, Unit};
use hipkiln_engine::events::label::{Kind, Label};
use hipkiln_engine::graph::Job;
use hipkiln_object::Target;

use super::compilation::{Compilation, UnitId};
use super::reason::Reason;

/// What a line needs done.
pub(super) struct PlannedLine {
    pub passes: Vec<PlannedPass>,
    /// The steps after the HIP compiles, and the passes whose outputs they read.
    pub remainder: Option<(Label, Remainder, Vec<usize>)>,
}

pub(super) struct PlannedPass {
    pub label: Label,
    /// The numbers of the passes whose outputs it reads.
    pub inputs: Vec<usize>,
    /// The user's file, if it makes one.
    pub output: Option<String>,
    /// For a pass that only joins others, just the recipe and the folder count.
    pub unit: Unit,
}

impl PlannedPass {
    /// Its job as the driver would run it, still without its inputs.
    pub fn job(&self) -> Job {
        let label = self.label.clone();
        if !matches!(label.kind, Kind::Link | Kind::Bundle) {
            return Job::new(label, Compile::new(self.unit.clone()));
        }
        Job::new(
            label,
            Link {
                recipe: self.unit.recipe.clone(),
                dir: self.unit.dir.clone(),
                files: Vec::new(),
            },
        )
    }

    /// The job of a host pass that can run before the device passes.
    pub fn job_with_placeholder(&self) -> Option<Job> {
        if self.inputs.len() != 1 || !self.unit.recipe.pipeline.only_embeds_bundle() {
            return None;
        }
        let unit = Unit {
            embeds_placeholder: true,
            ..self.unit.clone()
        };
        Some(Job {
            has_milestone: true,
            ..Job::new(self.label.clone(), Compile::new(unit))
        })
    }
}

/// `bind` makes recipes, and `unit_id` gives the id of a source. `records` has, for each pass that
/// records the command line, the options that do so.
pub(super) fn plan_line(
    compilation: &Compilation,
    dir: &Arc<str>,
    plan: Plan,
    records: Vec<Vec<String>>,
    bind: impl Fn(Pipeline) -> Arc<Recipe>,
    unit_id: impl Fn(&str) -> Option<Box<str>>,
) -> Result<PlannedLine, Reason> {
    check(compilation, &plan)?;
    if records.len() != plan.passes.iter().filter(|pass| pass.records_line).count() {
        return Err(Reason::Steps(
            "the passes that record the line are not all HIP's".into(),
        ));
    }
    let mut records = records.into_iter();
    let defines = Arc::<[String]>::from(&*compilation.defines);
    let mut passes = Vec::new();
    for pass in plan.passes {
        let source = source_of(&pass, &passes, compilation);
        let label = label_of(&pass, &source);
        let mut unit = Unit::new(bind(pass.pipeline), dir.clone(), source, defines.clone());
        if let Some(why) = &unit.recipe.pipeline.uncacheable {
            return Err(Reason::Uncacheable(why.clone()));
        }
        if pass.takes_id {
            unit.own_options
                .extend(unit_id(&unit.source).map(String::from));
        }
        if pass.records_line {
            unit.own_options.extend(records.next().unwrap_or_default());
        }
        let output = match pass.output.as_deref() {
            Some(OUTPUT) => compilation.output.clone(),
            _ => pass.output,
        };
        passes.push(PlannedPass {
            label,
            inputs: pass.inputs,
            output,
            unit,
        });
    }
    let remainder = plan.remainder.map(|remainder| {
        let (label, action) = remainder_job(remainder.steps, compilation, dir, defines);
        (label, action, remainder.inputs)
    });
    Ok(PlannedLine { passes, remainder })
}

/// A pass that only joins the outputs of others has the source of the first.
fn source_of(pass: &Pass, earlier: &[PlannedPass], compilation: &Compilation) -> Arc<str> {
    if let Some(source) = &pass.source {
        return source.as_str().into();
    }
    match pass.inputs.first() {
        Some(&input) => earlier[input].label.source.clone().unwrap_or_default(),
        None => compilation.source.as_str().into(),
    }
}

fn label_of(pass: &Pass, source: &Arc<str>) -> Label {
    let kind = if !pass.compiles() && pass.pipeline.target().is_none() {
        Kind::Bundle
    } else if !pass.compiles() {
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
) -> (Label, Remainder) {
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
        ..Remainder::default()
    };
    (label, action)
}

fn check(compilation: &Compilation, plan: &Plan) -> Result<(), Reason> {
    let compiles: Vec<&Pass> = plan.passes.iter().filter(|pass| pass.compiles()).collect();
    if compiles.is_empty() {
        return Err(Reason::NotHip);
    }
    for pass in &compiles {
        let triple = pass.pipeline.triple();
        if pass.pipeline.is_device()
            && !triple.starts_with("amdg")
            && !triple.ends_with("-amd-amdhsa")
        {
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
        let dir = "/project".into();
        let line = plan_line(
            &compilation,
            &dir,
            saved(transcript),
            Vec::new(),
            bind,
            |_| None,
        )
        .unwrap();
        let describe = |label: &Label, inputs: &[usize]| {
            format!(
                "{} {} < {inputs:?}",
                label.kind.name(),
                label.target.unwrap()
            )
        };
        let mut jobs = Vec::new();
        for pass in &line.passes {
            jobs.push(describe(&pass.label, &pass.inputs));
        }
        jobs.extend(
            line.remainder
                .map(|(label, _, inputs)| describe(&label, &inputs)),
        );
        jobs
    }

    #[test]
    fn the_host_pass_waits_for_the_bundle_of_every_device() {
        let jobs = [
            "compile gfx1100 < []",
            "compile gfx90a:xnack- < []",
            "bundle host < [0, 1]",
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
                format!("bundle host < [{at}]"),
                format!("compile host < [{}]", at + 1),
            ]
        };
        let jobs = [&one(0)[..], &one(3), &["link host < [2, 5]".into()]].concat();
        assert_eq!(planned("clang-19-program"), jobs);
    }
}
