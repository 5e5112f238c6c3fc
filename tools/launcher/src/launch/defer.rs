//! With `--on-demand`, stops a source's device passes early, and makes the object that holds them.

use std::sync::Arc;

use hipkiln_engine::actions::Compile;
use hipkiln_engine::base::paths::{self, contains};
use hipkiln_engine::clang::recipe::{Product, Unit};
use hipkiln_engine::clang::sources::Sources;
use hipkiln_engine::error::Result;
use hipkiln_engine::events::label::{Kind, Label};
use hipkiln_engine::executor::{Executor, Finished};
use hipkiln_engine::graph::Job;
use hipkiln_object::splice::HostObject;
use hipkiln_ondemand::host::{HostFacts, LOADER_JOB, add_library};
use hipkiln_ondemand::settings::{Form, Settings};
use hipkiln_ondemand::{Container, Generate};

use super::deliver::output_bytes;
use super::plan::PlannedPass;
use crate::other_cache;

/// What has become of a source.
pub(super) enum Outcome {
    /// Its object.
    Deferred(Vec<u8>),
    /// It has to be built in full, for this reason.
    Refused(String),
    /// A job has failed, and says why.
    Failed,
}

/// The deferral of one source.
pub(super) struct Deferral<'d, 'a, 's, 'e> {
    pub executor: &'d mut Executor<'a, 's, 'e>,
    pub settings: &'d Settings,
    /// Its device passes, each with its number in the line.
    pub devices: Vec<(usize, &'d PlannedPass)>,
    /// By those numbers, what each has read and printed.
    pub results: &'d mut [Option<Finished>],
}

impl Deferral<'_, '_, '_, '_> {
    /// `bytes` are those of `object`, which has the placeholder. `host` is its label.
    pub fn run(&mut self, host: &Label, object: &HostObject, bytes: &[u8]) -> Result<Outcome> {
        let facts = match HostFacts::of(bytes) {
            Ok(facts) => facts,
            Err(why) => return Ok(Outcome::Refused(why.into())),
        };
        if let Some(why) = self.obstacle() {
            return Ok(Outcome::Refused(why.into()));
        }
        let is_listed = facts.symbols.iter().any(|it| self.settings.list.names(it));
        let whole_because = self.needs_source(is_listed);
        if let Some(why) = whole_because.as_ref().filter(|_| is_listed) {
            let why = format!("the list names one of its kernels, and {why}");
            return Ok(Outcome::Refused(why));
        }
        let units = self.run_front_ends(whole_because.is_some())?;
        let mut texts = Vec::new();
        for ((number, _), unit) in self.devices.iter().zip(&units) {
            let Some(text) = self.results[*number].as_ref().and_then(output_bytes) else {
                return Ok(Outcome::Failed);
            };
            if includes_data(text) {
                return Ok(Outcome::Refused(
                    "it may embed a file, which would be gone".into(),
                ));
            }
            if unit.product == Product::Source && Sources::read(text)?.is_ambiguous(&unit.dir) {
                let why = "two of its headers' paths differ only by a link before a `..`";
                return Ok(Outcome::Refused(why.into()));
            }
            texts.push((unit, text));
        }
        let container = Arc::new(Container::new(&texts, &facts, whole_because)?);
        let Some(parts) = self.generate_listed(&container)? else {
            return Ok(Outcome::Failed);
        };
        let generator = paths::text(&std::env::current_exe()?)?;
        let spliced = object.with_bundle(&container.to_bytes(&generator, &parts)?);
        let Some(object) = self.add_library(host, &spliced)? else {
            return Ok(Outcome::Failed);
        };
        for ((_, device), pass) in self.devices.iter().zip(&container.passes) {
            let why = container.whole_because.clone();
            report(self.executor, &device.label, Some(pass.id.clone()), why);
        }
        Ok(Outcome::Deferred(object))
    }

    /// Why the object is to hold the source, and not IR. A listed kernel needs the front end now, and
    /// with IR its neighbours can still wait.
    fn needs_source(&self, is_listed: bool) -> Option<String> {
        if self.settings.form == Form::Files && !is_listed {
            return Some("--on-demand=files keeps the source".into());
        }
        let mut pipelines = self.devices.iter().map(|(_, it)| &it.unit.recipe.pipeline);
        pipelines.find_map(|pipeline| pipeline.no_stages.clone())
    }

    fn obstacle(&self) -> Option<&'static str> {
        if other_cache::storing_above().is_some() {
            return Some("another cache stands before hipkiln, and would give it to plain builds");
        }
        for (_, device) in &self.devices {
            let pipeline = &device.unit.recipe.pipeline;
            let is_for_gpu = pipeline.target().and_then(|it| it.amd()).is_some();
            if device.label.kind != Kind::Compile || !is_linked(device) || !is_for_gpu {
                return Some("one of its targets is not compiled straight to a GPU's code");
            }
            if !pipeline.has_known_options {
                return Some("an option that hipkiln does not know may name a file");
            }
        }
        None
    }

    fn run_front_ends(&mut self, keeps_source: bool) -> Result<Vec<Unit>> {
        let mut units = Vec::new();
        for &(owner, device) in &self.devices {
            let unit = Unit {
                product: if keeps_source {
                    Product::Source
                } else {
                    Product::Ir
                },
                ..device.unit.clone()
            };
            let job = Job::new(device.label.clone(), Compile::new(unit.clone()));
            self.executor.graph.add(Job { owner, ..job });
            units.push(unit);
        }
        while let Some(finished) = self.executor.next_finished()? {
            let number = finished.job.owner;
            self.results[number] = Some(finished);
        }
        Ok(units)
    }

    /// The parts with the listed kernels, in the order of the passes.
    fn generate_listed(&mut self, container: &Arc<Container>) -> Result<Option<Vec<u8>>> {
        for pass in 0..container.passes.len() {
            if let Some(generate) = Generate::listed(container, pass, &self.settings.list) {
                self.executor.graph.add(Job {
                    owner: pass,
                    ..generate.job()
                });
            }
        }
        self.outputs()
    }

    /// Gives a source without device code what it needs to load deferred modules.
    pub fn equip_loader(&mut self, host: &Label, object: &[u8]) -> Result<Option<Vec<u8>>> {
        let label = Label {
            module: LOADER_JOB.into(),
            ..host.clone()
        };
        self.add_library(&label, object)
    }

    /// Whether its first device pass ends in a linker, by which the library can be added.
    pub fn has_linker(&self) -> bool {
        self.devices
            .first()
            .is_some_and(|(_, device)| is_linked(device))
    }

    fn add_library(&mut self, host: &Label, object: &[u8]) -> Result<Option<Vec<u8>>> {
        let context = self.executor.context;
        let mut files = context.scratch.files()?;
        let link = add_library(context, &self.devices[0].1.unit, object, &mut files)?;
        let label = Label {
            kind: Kind::Bundle,
            ..host.clone()
        };
        self.executor.graph.add(Job::new(label, link));
        self.outputs()
    }

    /// Joins the outputs of the jobs in the graph, whose owners count the passes. A job that fails
    /// takes the place of its pass's result.
    fn outputs(&mut self) -> Result<Option<Vec<u8>>> {
        let mut outputs = vec![Some(Vec::new()); self.devices.len()];
        while let Some(finished) = self.executor.next_finished()? {
            let pass = finished.job.owner;
            outputs[pass] = output_bytes(&finished).map(Vec::from);
            if outputs[pass].is_none() {
                self.results[self.devices[pass].0] = Some(finished);
            }
        }
        let outputs: Option<Vec<_>> = outputs.into_iter().collect();
        Ok(outputs.map(|outputs| outputs.concat()))
    }
}

fn is_linked(device: &PlannedPass) -> bool {
    let steps = &device.unit.recipe.pipeline.steps;
    steps.last().is_some_and(|step| step.is_linker())
}

/// Whether finishing this IR or source may read a file of the project's.
fn includes_data(text: &[u8]) -> bool {
    [".incbin", "#embed"]
        .iter()
        .any(|word| contains(text, word))
}

/// Gives the report an entry for a device pass. Without an id, it is built in full.
pub(super) fn report(
    executor: &mut Executor,
    device: &Label,
    id: Option<String>,
    why: Option<String>,
) {
    let decision = match (&id, &why) {
        (Some(id), None) => format!("deferred, as the pass {id}"),
        (Some(id), Some(why)) => format!("deferred as a whole, as the pass {id}: {why}"),
        (None, why) => format!("not deferred: {}", why.as_deref().unwrap_or_default()),
    };
    executor.context.log.write(device, decision);
    let mut entry = executor.reporter.job(&Label {
        kind: Kind::Deferred,
        ..device.clone()
    });
    entry.cached = true;
    entry.pass = id;
    entry.obstacle = why;
    executor.reporter.jobs.push(entry);
}
