//! Runs the passes of a line, with each host pass first.
//!
//! A host pass that is given a placeholder for the bundle shows whether the source has any kernel or
//! device variable. If it has none, clang would throw the device code away, so none is made.
//! Otherwise the bundle is spliced in, and the host's code never waits for a device's.

use std::sync::Arc;

use hipkiln_engine::actions::Remainder;
use hipkiln_engine::base::digest::Digest;
use hipkiln_engine::base::paths::file_name;
use hipkiln_engine::clang::placeholder;
use hipkiln_engine::error::{Error, Result};
use hipkiln_engine::events::label::{Kind, Label};
use hipkiln_engine::executor::{Executor, Finished, News, reject};
use hipkiln_engine::graph::{Artifact, Content, Job, JobId};
use hipkiln_object::splice::HostObject;
use hipkiln_ondemand::host::loads_modules;
use hipkiln_ondemand::settings::Settings;

use super::defer::{self, Deferral, Outcome};
use super::deliver::output_bytes;
use super::plan::PlannedPass;

/// A device pass that emits nothing costs about this share of the host's front end.
const EMPTY_DEVICE_PASS: f64 = 0.9;

const NOT_EMBEDDED: &str = "its device code is not simply embedded in an object, as with --offload-device-only, \
     -fgpu-rdc, LTO, -gz or -mcmodel";

pub(super) struct Passes<'p, 'a, 's, 'e> {
    executor: &'p mut Executor<'a, 's, 'e>,
    planned: &'p [PlannedPass],
    on_demand: Option<&'p Settings>,
    /// Whether each pass has been given to the executor, or has been found needless.
    is_started: Vec<bool>,
    results: Vec<Option<Finished>>,
}

impl<'p, 'a, 's, 'e> Passes<'p, 'a, 's, 'e> {
    /// Runs the passes that are needed. With `host_first` off, that is all, in the driver's order.
    pub fn run(
        executor: &'p mut Executor<'a, 's, 'e>,
        planned: &'p [PlannedPass],
        host_first: bool,
        on_demand: Option<&'p Settings>,
    ) -> Result<Self> {
        let mut passes = Passes {
            executor,
            planned,
            on_demand,
            is_started: vec![false; planned.len()],
            results: planned.iter().map(|_| None).collect(),
        };
        let mut hosts = Vec::new();
        for (number, pass) in planned.iter().enumerate() {
            if planned.iter().any(|other| other.inputs.contains(&number)) {
                continue;
            }
            match pass.job_with_placeholder() {
                Some(job) if host_first => {
                    passes.executor.graph.add(Job {
                        owner: number,
                        ..job
                    });
                    hosts.push(number);
                }
                Some(_) => passes.start_in_full(number, "all of clang's passes were asked for"),
                None => passes.start_in_full(number, NOT_EMBEDDED),
            }
        }
        // Only the finished host pass shows whether its device code can be deferred.
        passes.work(if on_demand.is_some() { &[] } else { &hosts })?;
        for host in hosts {
            passes.complete(host)?;
        }
        Ok(passes)
    }

    /// Adds a pass after all that it reads. `kind` is what reports are to call their compiles.
    fn start(&mut self, number: usize, kind: Option<Kind>) -> JobId {
        let pass = &self.planned[number];
        let mut job = pass.job();
        job.owner = number;
        job.inputs = pass
            .inputs
            .iter()
            .map(|&input| self.start(input, kind))
            .collect();
        job.label.kind = kind.unwrap_or(job.label.kind);
        self.is_started[number] = true;
        self.executor.graph.add(job)
    }

    /// The same, for a pass whose device code will not be deferred, for this reason.
    fn start_in_full(&mut self, number: usize, why: &str) {
        if self.on_demand.is_some() {
            for device in self.device_passes(number) {
                defer::report(
                    self.executor,
                    &self.planned[device].label,
                    None,
                    Some(why.into()),
                );
            }
        }
        self.start(number, None);
    }

    /// The compiles for a device among this pass and all that go into it.
    fn device_passes(&self, number: usize) -> Vec<usize> {
        let pass = &self.planned[number];
        let inputs = pass.inputs.iter();
        let mut found: Vec<usize> = inputs.flat_map(|&it| self.device_passes(it)).collect();
        if pass.label.kind == Kind::Compile && pass.unit.recipe.pipeline.is_device() {
            found.push(number);
        }
        found
    }

    /// Takes results until there are no more. The device passes of each of the `hosts` start as soon
    /// as its front end has shown them to be needed.
    fn work(&mut self, hosts: &[usize]) -> Result<()> {
        while let Some(news) = self.executor.next_news()? {
            let (number, embeds_bundle) = match news {
                News::Milestone(job) => (job.owner, hosts.contains(&job.owner)),
                News::Finished(finished) => {
                    let number = finished.job.owner;
                    let object = output_bytes(&finished).filter(|_| hosts.contains(&number));
                    let embeds_bundle = object.is_some_and(embeds_bundle);
                    self.results[number] = Some(finished);
                    (number, embeds_bundle)
                }
            };
            if embeds_bundle && !self.is_started[self.planned[number].inputs[0]] {
                self.start(self.planned[number].inputs[0], None);
            }
        }
        Ok(())
    }

    /// Replaces the result of a host pass that had the placeholder by the real one.
    fn complete(&mut self, host: usize) -> Result<()> {
        let Some(Finished {
            job,
            result: Ok(first),
        }) = &self.results[host]
        else {
            return Ok(());
        };
        let job = job.clone();
        let first = first.clone();
        let log = &self.executor.context.log;
        let bytes = first.bytes().unwrap_or_default();
        let object = match HostObject::read(bytes, placeholder::BYTES) {
            Ok(object) => object,
            Err(why) => {
                log.write(
                    &job.label,
                    format!("compiling again with the bundle, as {why}"),
                );
                self.results[host] = None;
                self.start_in_full(host, why);
                return self.work(&[]);
            }
        };
        let bundle = self.planned[host].inputs[0];
        if !object.embeds_bundle() {
            log.write(
                &job.label,
                "it embeds no device code, so no device pass is needed",
            );
            self.report_skipped(bundle, first.front_end_seconds.into());
            let deferral = self.deferral(bundle);
            if let Some(mut deferral) =
                deferral.filter(|it| it.has_linker() && loads_modules(bytes))
            {
                let bytes = deferral.equip_loader(&job.label, bytes)?;
                self.results[host] = Some(with_object(job, &first, bytes));
                return Ok(());
            }
            return self.verify(host);
        }
        if let Some(mut deferral) = self.deferral(bundle) {
            match deferral.run(&job.label, &object, bytes)? {
                Outcome::Refused(why) => {
                    self.start_in_full(bundle, &why);
                    self.work(&[])?;
                }
                Outcome::Deferred(bytes) => {
                    self.results[host] = Some(with_object(job, &first, Some(bytes)));
                    return Ok(());
                }
                Outcome::Failed => {}
            }
        }
        let bundle = self.results[bundle].as_ref().and_then(output_bytes);
        let bytes = bundle.map(|bundle| object.with_bundle(bundle));
        let has_failed = bytes.is_none();
        self.results[host] = Some(with_object(job, &first, bytes));
        if has_failed {
            return Ok(());
        }
        self.verify(host)
    }

    /// That of the device passes that go into this bundle, if the user has asked for any.
    fn deferral(&mut self, bundle: usize) -> Option<Deferral<'_, 'a, 's, 'e>> {
        let inputs = self.planned[bundle].inputs.iter();
        Some(Deferral {
            executor: self.executor,
            settings: self.on_demand?,
            devices: inputs.map(|&it| (it, &self.planned[it])).collect(),
            results: &mut self.results,
        })
    }

    /// Gives the report an entry for each device pass that would have gone into this pass.
    fn report_skipped(&mut self, number: usize, host_front_end_seconds: f64) {
        for device in self.device_passes(number) {
            let reporter = &mut self.executor.reporter;
            let mut entry = reporter.job(&Label {
                kind: Kind::Skipped,
                ..self.planned[device].label.clone()
            });
            entry.cached = true;
            entry.saved_cpu_seconds = host_front_end_seconds * EMPTY_DEVICE_PASS;
            reporter.jobs.push(entry);
        }
    }

    /// If it is drawn, runs the host pass as the driver would, after all the device passes.
    fn verify(&mut self, host: usize) -> Result<()> {
        if !self.executor.options.verify.draws(("host first", host)) {
            return Ok(());
        }
        let Some(ours) = &self.results[host] else {
            return Ok(());
        };
        let job = ours.job.clone();
        let ours = output_bytes(ours).unwrap_or_default().to_vec();
        self.start(host, Some(Kind::Verify));
        let mut plain = Err(String::new());
        while let Some(finished) = self.executor.next_finished()? {
            match &finished.result {
                Err(text) => plain = Err(text.clone()),
                Ok(made) if finished.job.owner == host => {
                    plain = Ok(made.bytes().unwrap_or_default().to_vec())
                }
                Ok(_) => {}
            }
        }
        let context = self.executor.context;
        let what = "object of a host pass that came first";
        if plain.as_ref() == Ok(&ours) {
            context
                .log
                .write(&job.label, format!("verified: the {what} is the plain one"));
        } else {
            let text = reject(context, &job.label, what, &ours, plain)?;
            self.results[host] = Some(Finished {
                job,
                result: Err(text),
            });
        }
        Ok(())
    }

    /// Runs the steps that read the outputs of these passes, and returns every result in order.
    pub fn finish(
        mut self,
        remainder: Option<(Label, Remainder, Vec<usize>)>,
    ) -> Result<Vec<Finished>> {
        let mut results: Vec<Finished> = self.results.drain(..).flatten().collect();
        let Some((label, mut action, inputs)) = remainder else {
            return Ok(results);
        };
        if results.iter().any(|finished| finished.result.is_err()) {
            return Ok(results);
        }
        let mut files = self.executor.context.scratch.files()?;
        for input in inputs {
            let made = results.iter().find(|finished| finished.job.owner == input);
            let bytes = made.and_then(output_bytes);
            let bytes = bytes.ok_or_else(|| Error::Io("a pass has two readers".into()))?;
            // The name shows in the linker's messages.
            let source = self.planned[input]
                .label
                .source
                .as_deref()
                .unwrap_or("output");
            action
                .files
                .push(files.write(&format!("{input}-{:.50}.o", file_name(source)), bytes)?);
        }
        let owner = self.planned.len();
        self.executor.graph.add(Job {
            owner,
            ..Job::new(label, action)
        });
        results.extend(self.executor.next_finished()?);
        Ok(results)
    }
}

/// The result of a host pass, with its real object. There is none if another pass has failed, and
/// that one says why.
fn with_object(job: Arc<Job>, first: &Artifact, bytes: Option<Vec<u8>>) -> Finished {
    let artifact = bytes.map(|bytes| Artifact {
        digest: Digest::of(&bytes),
        content: Content::Bytes(bytes),
        text: first.text.clone(),
        snapshot: first.snapshot.clone(),
        uncacheable: first.uncacheable.clone(),
        ..*first
    });
    Finished {
        job,
        result: artifact.map(Arc::new).ok_or_else(|| first.text.clone()),
    }
}

fn embeds_bundle(object: &[u8]) -> bool {
    HostObject::read(object, placeholder::BYTES).is_ok_and(|object| object.embeds_bundle())
}
