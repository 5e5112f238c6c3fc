//! Gives the hook and its settings to the command of `hipkiln run`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use hipkiln_engine::Cache;
use hipkiln_io::environment;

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

    /// Says what the cache saved. A stale result is an error, even if the build ignored it.
    pub fn finish(self) -> anyhow::Result<()> {
        let summary = Summary::of(tally::read(&self.tally));
        summary.print(self.prunes);
        anyhow::ensure!(
            !summary.is_stale,
            "a cached or quickened result of Tensile's differed from its own; \
             discard this build's output and build again"
        );
        Ok(())
    }
}
