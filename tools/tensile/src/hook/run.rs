//! Gives the hook and its settings to the command of `hipkiln run`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use hipkiln_engine::{Cache, Job};
use hipkiln_io::environment;
use hipkiln_io::output::tell;
use hipkiln_ondemand::host::LOADER_JOB;

use super::summary::Summary;
use super::verify::Verifier;
use super::{package, tally};

/// Puts the hook first on the command's `PYTHONPATH`. `folder` is the run's own.
///
/// With `--tensile`, `tensile` has the options for `hipkiln logic`, if any logic is to be pruned.
pub fn offer(
    command: &mut Command,
    folder: &Path,
    tensile: Option<Vec<String>>,
) -> anyhow::Result<Option<Tensile>> {
    let hook = hipkiln_launcher::reach::unpack(package::FILES, &folder.join("python"))?;
    let mut path = std::env::join_paths([&hook]).with_context(|| {
        let hook = hook.display();
        format!("{hook} cannot go on PYTHONPATH; name a TMPDIR with no colon")
    })?;
    if let Some(inherited) = environment::get("PYTHONPATH") {
        path.push(":");
        path.push(inherited);
    }
    command.env("PYTHONPATH", path).env("HIPKILN_HOOK", hook);
    match tensile {
        Some(choices) => Ok(Some(Tensile::enable(command, folder, &choices)?)),
        None => Ok(None),
    }
}

/// What `--tensile` leaves to do when the command has ended.
pub struct Tensile {
    tally: PathBuf,
    prunes: bool,
}

impl Tensile {
    /// Tells the command's hook to adapt Tensile.
    fn enable(command: &mut Command, folder: &Path, choices: &[String]) -> anyhow::Result<Tensile> {
        // A wrong share is better refused now than when the build reaches its generator.
        Verifier::of_process()?;
        let tally = std::path::absolute(folder.join("tally"))?;
        command.env("HIPKILN_TENSILE", Cache::locate(None)?.folder());
        command.env(tally::VARIABLE, &tally);
        let prunes = !choices.is_empty();
        if prunes {
            command.env("HIPKILN_TENSILE_CHOICES", serde_json::to_string(choices)?);
        }
        Ok(Tensile { tally, prunes })
    }

    /// Says what the cache saved. A stale result is an error, even if the build ignored it, and so
    /// are choices that a build which `has_succeeded` has not kept to.
    pub fn finish(self, jobs: &[Job], has_succeeded: bool) -> anyhow::Result<()> {
        let summary = Summary::of(tally::read(&self.tally));
        summary.print();
        if summary.deferred_kernels > 0 && !jobs.iter().any(|job| job.module == LOADER_JOB) {
            tell(
                "hipkiln: warning: this run has compiled no host library for the deferred kernels; \
                 compile that from clean under --on-demand too, or it cannot load them",
            );
        }
        anyhow::ensure!(
            !summary.is_stale,
            "a cached or quickened result of Tensile's differed from its own; \
             discard this build's output and build again"
        );
        anyhow::ensure!(
            !self.prunes || !has_succeeded || summary.has_pruned(),
            "the choices were not applied, as no generator was seen to ask for logic; discard any \
             library that this has built, or leave them out of a run that generates nothing"
        );
        Ok(())
    }
}
