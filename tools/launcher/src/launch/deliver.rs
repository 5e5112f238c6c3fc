//! Gives the build what the compiler would have: the messages, the depfile and the outputs.

use std::fs;
use std::path::Path;

use hipkiln_engine::actions::Compile;
use hipkiln_engine::base::atomic;
use hipkiln_engine::error::Result;
use hipkiln_engine::events::progress::Message;
use hipkiln_engine::events::reporter::Reporter;
use hipkiln_engine::executor::Finished;

use super::compilation::Compilation;

/// `outputs` has the user's file for each pass that makes one.
pub(super) fn deliver(
    reporter: &mut Reporter,
    compilation: &Compilation,
    outputs: Vec<Option<String>>,
    finished: &[Finished],
) -> Result<()> {
    for job in finished {
        show_messages(reporter, job);
    }
    write_depfile(compilation, finished)?;
    write_outputs(outputs, finished)
}

/// What a job has made, if it has succeeded.
pub(super) fn output_bytes(finished: &Finished) -> Option<&[u8]> {
    finished.result.as_ref().ok()?.bytes()
}

fn show_messages(reporter: &mut Reporter, finished: &Finished) {
    let text = match &finished.result {
        Ok(artifact) => &artifact.text,
        Err(text) => text,
    };
    reporter.message(&Message {
        module: &finished.job.label.module,
        targets: finished.job.label.target.as_slice(),
        text,
        failed: finished.result.is_err(),
    });
}

/// A line on which a job has failed gets none.
fn write_depfile(compilation: &Compilation, finished: &[Finished]) -> Result<()> {
    let Some(mut depfile) = compilation.depfile.clone() else {
        return Ok(());
    };
    let mut source = compilation.source.as_str();
    for Finished { job, result } in finished {
        let Ok(artifact) = result else {
            return Ok(());
        };
        if let Some(compile) = job.action_as::<Compile>() {
            depfile.add(&compile.unit, &artifact.snapshot);
            source = &compile.unit.source;
        }
    }
    atomic::replace(depfile.path.as_ref(), &depfile.rule(source))
}

/// An output that was not made is removed, lest the build take an older one for it.
fn write_outputs(mut outputs: Vec<Option<String>>, finished: &[Finished]) -> Result<()> {
    for made in finished {
        let Some(bytes) = output_bytes(made) else {
            continue;
        };
        if let Some(path) = outputs.get_mut(made.job.owner).and_then(Option::take) {
            atomic::replace(path.as_ref(), bytes)?;
        }
    }
    for path in outputs.into_iter().flatten() {
        if Path::new(&path).is_file() {
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}
