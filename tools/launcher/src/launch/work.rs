//! Runs the jobs of a line that the launcher has taken, and delivers what they make.

use super::compilation::{CommandLine, DeviceLink};
use super::reason::Reason;
use super::unit_id::UnitIds;
use super::{Outcome, Request, device_link, plan};
use hipkiln_engine::actions::Remainder;
use hipkiln_engine::actions::{Compile, Probe, Query};
use hipkiln_engine::base::{atomic, paths};
use hipkiln_engine::clang::flags;
use hipkiln_engine::error::Result;
use hipkiln_engine::events::label::Kind;
use hipkiln_engine::events::progress::Message;
use hipkiln_engine::events::report::Job;
use hipkiln_engine::events::reporter::Reporter;
use hipkiln_engine::executor::{Executor, Finished};
use hipkiln_engine::store::counts::Counts;

/// Nothing is shown or written until it is certain that the compiler need not run after all.
pub(super) fn work(executor: &mut Executor, request: &Request) -> Result<Outcome> {
    let line = &request.line;
    if request.is_intercepted && line.jobs.is_some() {
        require_parallel_jobs(executor, request)?;
    }
    let Compiled {
        warnings,
        mut outputs,
        mut finished,
    } = match &line.device_link {
        Some(DeviceLink {
            has_sources: false, ..
        }) => Compiled::default(),
        _ => match compile(executor, request)? {
            Ok(compiled) => compiled,
            Err(reason) => return Ok(Err(reason)),
        },
    };
    finished.sort_by_key(|finished| finished.job.owner);
    let has_failed = finished.iter().any(|finished| finished.result.is_err());
    if let Some(DeviceLink { words, .. }) = &line.device_link {
        // These objects are for the link, and not for the user.
        let outputs = std::mem::take(&mut outputs);
        if !has_failed {
            let mut objects = Vec::new();
            for Finished { job, result } in
                finished.iter().filter(|it| outputs[it.job.owner].is_some())
            {
                let object = result.as_ref().ok().and_then(|artifact| artifact.bytes());
                objects.extend(job.label.source.as_deref().zip(object));
            }
            match device_link::link(executor, request, words, &objects)? {
                Ok(links) => finished.extend(links),
                Err(reason) => return Ok(Err(reason)),
            }
        }
    }
    for Finished { result, .. } in &finished {
        if result.as_ref().is_err_and(|text| lacked_room(text)) {
            return Ok(Err(Reason::Trouble(
                "TMPDIR is full; name a larger one".into(),
            )));
        }
    }
    let module = paths::stem(&line.source);
    executor.reporter.message(&Message {
        module,
        targets: &[],
        text: &warnings,
        failed: false,
    });
    deliver(&mut executor.reporter, line, outputs, &finished, has_failed)?;
    Ok(Ok(count(&executor.reporter.jobs, has_failed)))
}

/// `-parallel-jobs` is an option of the launcher's too. But a build that has not asked for the
/// launcher may be finding out whether its compiler has the option, which only AMD's clang does.
fn require_parallel_jobs(executor: &mut Executor, request: &Request) -> Result<()> {
    let args = flags::split("-parallel-jobs=1 -nogpuinc -nogpulib --offload-arch=gfx90a -c");
    let query = Query::Line {
        suffix: Some("hip"),
        names_output: true,
    };
    let dir = request.folder.logical.to_string();
    Probe {
        query,
        program: request.program.clone(),
        args,
        dir,
    }
    .ask(executor)?;
    Ok(())
}

/// Whether a job may have failed for want of space. The launcher keeps more in `TMPDIR` than the
/// compiler does, so that may still succeed. A tool that maps its output dies of `SIGBUS`.
fn lacked_room(text: &str) -> bool {
    let signs = ["No space left on device", "Disk quota exceeded", "SIGBUS"];
    signs.iter().any(|sign| text.contains(sign))
}

#[derive(Default)]
struct Compiled {
    /// The driver's own.
    warnings: String,
    /// The user's file for each pass that makes one.
    outputs: Vec<Option<String>>,
    finished: Vec<Finished>,
}

fn compile(
    executor: &mut Executor,
    Request {
        program,
        line,
        folder,
        ..
    }: &Request,
) -> Result<std::result::Result<Compiled, Reason>> {
    let names_output = line.output.is_some() && line.device_link.is_none();
    let query = Query::Line {
        suffix: line.suffix,
        names_output,
    };
    let (program, args, dir) = (
        program.clone(),
        line.args.clone(),
        folder.logical.to_string(),
    );
    let mut answer = Probe {
        query,
        program,
        args,
        dir,
    }
    .ask(executor)?;
    if let Some(how) = answer.unfamiliar {
        return Ok(Err(Reason::Steps(how)));
    }
    let is_file = |path: &String| std::fs::metadata(path).is_ok_and(|source| source.is_file());
    let mut sources = answer
        .plan
        .passes
        .iter()
        .filter(|pass| pass.compiles())
        .map(|pass| &pass.source);
    if !sources.all(|source| is_file(source.as_ref().unwrap_or(&line.source))) {
        return Ok(Err(Reason::Malformed));
    }
    if line.device_link.is_some() {
        // Sources in other languages stay on the line that links.
        answer.plan.remainder = None;
    }
    let context = executor.context;
    let bind = |pipeline| context.recipe(pipeline, &folder.logical);
    let content = |path: &str| context.inputs.files.digest(path);
    let ids = UnitIds::new(line, &folder.real, &context.origin, &answer.plan);
    let unit_id = |source: &str| ids.of(source, content);
    let outputs = match plan::jobs(
        &mut executor.graph,
        line,
        folder,
        answer.plan,
        bind,
        unit_id,
    ) {
        Ok(outputs) => outputs,
        Err(reason) => return Ok(Err(reason)),
    };
    let mut finished = Vec::new();
    while let Some(job) = executor.next_finished()? {
        if job.job.action_as::<Remainder>().is_some() && job.result.is_err() {
            return Ok(Err(Reason::LaterStepFailed));
        }
        finished.push(job);
    }
    Ok(Ok(Compiled {
        warnings: answer.text,
        outputs,
        finished,
    }))
}

fn count(jobs: &[Job], has_failed: bool) -> Counts {
    // Relocatable device code is only generated as it is linked.
    let is_compile = |job: &&Job| {
        [Kind::Compile, Kind::Assemble]
            .iter()
            .any(|kind| kind.name() == job.kind)
            || job.kind == Kind::Link.name() && job.target.starts_with("gfx")
    };
    let ran: Vec<&Job> = jobs
        .iter()
        .filter(is_compile)
        .filter(|job| job.ran())
        .collect();
    let mut counts = Counts::default();
    if has_failed {
        counts.failed = 1;
    } else if ran.is_empty() {
        counts.hits = 1;
    } else if ran.iter().all(|job| job.cut_off) {
        counts.cut_off = 1;
    } else if ran.iter().any(|job| job.precompiled) {
        counts.precompiled = 1;
    } else {
        counts.plain = 1;
    }
    counts
}

/// Shows the messages, and writes the depfile and the outputs. Those that were not made are removed.
fn deliver(
    reporter: &mut Reporter,
    line: &CommandLine,
    mut outputs: Vec<Option<String>>,
    finished: &[Finished],
    has_failed: bool,
) -> Result<()> {
    let (mut depfile, mut source) = (line.depfile.clone(), line.source.as_str());
    for Finished { job, result } in finished {
        let text = result
            .as_ref()
            .map_or_else(|text| text, |artifact| &artifact.text);
        let (module, targets) = (&job.label.module, job.label.target.as_slice());
        reporter.message(&Message {
            module,
            targets,
            text,
            failed: result.is_err(),
        });
        if let (Some(Compile { unit, .. }), Some(depfile), Ok(artifact)) =
            (job.action_as(), &mut depfile, result)
        {
            depfile.add(unit, &artifact.snapshot);
            source = &unit.source;
        }
    }
    if let Some(depfile) = depfile.filter(|_| !has_failed) {
        atomic::replace(depfile.path.as_ref(), &depfile.rule(source))?;
    }
    for Finished { job, result } in finished {
        let Some(bytes) = result.as_ref().ok().and_then(|artifact| artifact.bytes()) else {
            continue;
        };
        if let Some(path) = outputs.get_mut(job.owner).and_then(Option::take) {
            atomic::replace(path.as_ref(), bytes)?;
        }
    }
    for path in outputs.into_iter().flatten() {
        if std::fs::metadata(&path).is_ok_and(|old| old.is_file()) {
            let _ = std::fs::remove_file(path);
        }
    }
    Ok(())
}
