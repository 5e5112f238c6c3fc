//! Runs the jobs of a line that the launcher has taken.

use hipkiln_engine::actions::{Probe, Query, Remainder};
use hipkiln_engine::base::paths;
use hipkiln_engine::clang::flags;
use hipkiln_engine::clang::recipe::transcript::{self, Plan};
use hipkiln_engine::events::label::Kind;
use hipkiln_engine::events::progress::Message;
use hipkiln_engine::events::report::Job;
use hipkiln_engine::executor::{Executor, Finished};
use hipkiln_engine::store::counts::Counts;
use hipkiln_ondemand::settings::Settings;

use super::compilation::Steps;
use super::deliver::{deliver, output_bytes};
use super::passes::Passes;
use super::reason::{Reason, Stop};
use super::request::Request;
use super::unit_id::UnitIds;
use super::{device_link, plan, uncacheable};

#[derive(Default)]
struct Compiled {
    /// The driver's own.
    warnings: String,
    /// The user's file for each pass that makes one.
    outputs: Vec<Option<String>>,
    /// In the order of the passes.
    finished: Vec<Finished>,
}

/// Nothing is shown or written until it is certain that the compiler need not run after all.
pub(super) fn work(executor: &mut Executor, request: &Request) -> Result<Counts, Stop> {
    let compilation = &request.compilation;
    if request.is_intercepted && compilation.jobs.is_some() {
        require_parallel_jobs(executor, request)?;
    }
    if request.has_other_cache {
        if let Some(why) = uncacheable::recall(executor.context, request) {
            return Err(Reason::Uncacheable(why).into());
        }
    }
    let mut compiled = match compilation.steps {
        Steps::Compile | Steps::CompileThenDeviceLink => compile(executor, request)?,
        Steps::DeviceLink => Compiled::default(),
    };
    let has_failed = compiled.finished.iter().any(|job| job.result.is_err());
    if compilation.steps != Steps::Compile {
        if !has_failed {
            let links = device_link::link(executor, request, &compiled.objects())?;
            compiled.finished.extend(links);
        }
        // Those objects were for the link, and not for the user.
        compiled.outputs.clear();
    }
    if compiled.finished.iter().any(lacked_room) {
        return Err(Reason::Io("TMPDIR is full; name a larger one".into()).into());
    }

    if request.has_other_cache {
        uncacheable::remember(executor.context, request, &compiled.finished);
    }
    let reporter = &mut executor.reporter;
    reporter.message(&Message {
        module: paths::stem(&compilation.source),
        targets: &[],
        text: &compiled.warnings,
        failed: false,
    });
    deliver(reporter, compilation, compiled.outputs, &compiled.finished)?;
    Ok(count(&reporter.jobs, has_failed))
}

impl Compiled {
    /// Each source, with its object.
    fn objects(&self) -> Vec<(&str, &[u8])> {
        let mut objects = Vec::new();
        for finished in &self.finished {
            if self.outputs[finished.job.owner].is_none() {
                continue;
            }
            let source = finished.job.label.source.as_deref();
            if let (Some(source), Some(object)) = (source, output_bytes(finished)) {
                objects.push((source, object));
            }
        }
        objects
    }
}

/// `-parallel-jobs` is an option of the launcher's too. But a build that has not asked for the
/// launcher may be finding out whether its compiler has the option, which only AMD's clang does.
fn require_parallel_jobs(executor: &mut Executor, request: &Request) -> Result<(), Stop> {
    let probe = Probe {
        query: Query::Line {
            suffix: Some("hip"),
            names_output: true,
        },
        program: request.program.into(),
        args: flags::split("-parallel-jobs=1 -nogpuinc -nogpulib --offload-arch=gfx90a -c"),
        dir: request.folder.logical.to_string(),
    };
    probe.ask(executor)?;
    Ok(())
}

/// Whether a job may have failed for want of space. The launcher keeps more in `TMPDIR` than the
/// compiler does, so that may still succeed. A tool that maps its output dies of `SIGBUS`.
fn lacked_room(finished: &Finished) -> bool {
    let Err(text) = &finished.result else {
        return false;
    };
    let signs = ["No space left on device", "Disk quota exceeded", "SIGBUS"];
    signs.iter().any(|sign| text.contains(sign))
}

fn compile(executor: &mut Executor, request: &Request) -> Result<Compiled, Stop> {
    let compilation = &request.compilation;
    let folder = &request.folder;
    let (plan, warnings) = ask_driver(executor, request)?;
    let context = executor.context;
    let ids = UnitIds::new(request, &context.origin, &plan);
    let records = recorded_lines(executor, request, &plan)?;
    let line = plan::plan_line(
        compilation,
        &folder.logical,
        plan,
        records,
        |pipeline| context.recipe(pipeline, &folder.logical),
        |source| ids.of(source, |path| context.inputs.files.digest(path)),
    )?;
    let outputs = line.passes.iter().map(|pass| pass.output.clone()).collect();
    let on_demand = Settings::of(context.variables)?;
    let host_first = !context.runs_all_passes;
    let passes = Passes::run(executor, &line.passes, host_first, on_demand.as_ref())?;
    let finished = passes.finish(line.remainder)?;
    if let Some(last) = finished.last() {
        if last.job.action_as::<Remainder>().is_some() && last.result.is_err() {
            return Err(Reason::LaterStepFailed.into());
        }
    }
    Ok(Compiled {
        warnings,
        outputs,
        finished,
    })
}

/// The options with which the driver would have its passes record this very line, if it would.
fn recorded_lines(
    executor: &mut Executor,
    request: &Request,
    plan: &Plan,
) -> Result<Vec<Vec<String>>, Stop> {
    if !plan.passes.iter().any(|pass| pass.records_line) {
        return Ok(Vec::new());
    }
    let probe = Probe {
        query: Query::Transcript,
        program: request.program.into(),
        args: request.line.words().cloned().collect(),
        dir: request.folder.logical.to_string(),
    };
    Ok(transcript::recorded_lines(&probe.ask(executor)?.text))
}

/// The passes that the driver would run, and its warnings.
fn ask_driver(executor: &mut Executor, request: &Request) -> Result<(Plan, String), Stop> {
    let compilation = &request.compilation;
    let is_before_link = compilation.steps == Steps::CompileThenDeviceLink;
    let probe = Probe {
        query: Query::Line {
            suffix: compilation.suffix,
            names_output: compilation.output.is_some() && !is_before_link,
        },
        program: request.program.into(),
        args: compilation.args.clone(),
        dir: request.folder.logical.to_string(),
    };
    let mut answer = probe.ask(executor)?;
    if let Some(how) = answer.unfamiliar {
        return Err(Reason::Steps(how).into());
    }
    for pass in answer.plan.passes.iter().filter(|pass| pass.compiles()) {
        let source = pass.source.as_ref().unwrap_or(&compilation.source);
        if !std::path::Path::new(source).is_file() {
            return Err(Reason::Malformed.into());
        }
    }
    if is_before_link {
        // Sources in other languages stay on the line that links.
        answer.plan.remainder = None;
    }
    Ok((answer.plan, answer.text))
}

/// Counts the line once, by the most work that any of its compiles needed.
fn count(jobs: &[Job], has_failed: bool) -> Counts {
    let ran: Vec<&Job> = jobs
        .iter()
        .filter(|job| generates_code(job) && job.ran())
        .collect();
    let mut counts = Counts::default();
    if has_failed {
        counts.failed = 1;
    } else if ran.is_empty() {
        counts.hits = 1;
    } else if ran.iter().any(|job| job.uncacheable.is_some()) {
        counts.uncacheable = 1;
    } else if ran.iter().all(|job| job.cut_off) {
        counts.cut_off = 1;
    } else if ran.iter().any(|job| job.has_own_header()) {
        counts.precompiled = 1;
    } else {
        counts.plain = 1;
    }
    counts
}

fn generates_code(job: &Job) -> bool {
    if job.kind == Kind::Link.name() {
        // Relocatable device code is only generated as it is linked.
        return job.target.starts_with("gfx");
    }
    let kinds = [Kind::Compile, Kind::Assemble, Kind::Generate];
    kinds.iter().any(|kind| job.kind == kind.name())
}
