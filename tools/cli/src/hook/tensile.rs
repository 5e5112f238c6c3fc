//! `hipkiln run --tensile`: its settings, and its summary when the command has ended.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use hipkiln_build::{Cache, Error};

use crate::output::tell;

/// What `--tensile` leaves to do when the command has ended.
pub struct Tensile {
    /// The hook appends a line for each piece of work.
    tally: PathBuf,
}

/// The share of hits that are made afresh and compared.
pub fn verified_share() -> Result<f64, Error> {
    let sample = share_in("HIPKILN_TENSILE_SAMPLE")?.unwrap_or(0.01);
    Ok(sample.max(share_in("HIPKILN_VERIFY")?.unwrap_or(0.0)))
}

fn share_in(variable: &str) -> Result<Option<f64>, Error> {
    let text = std::env::var_os(variable).unwrap_or_default();
    if text.is_empty() {
        return Ok(None);
    }
    match text.to_string_lossy().parse() {
        Ok(share) if (0.0..=1.0).contains(&share) => Ok(Some(share)),
        _ => Err(Error::Usage(format!(
            "{variable} is {text:?}; give the share of hits to check, from 0 to 1"
        ))),
    }
}

impl Tensile {
    /// Tells the command's hook to adapt Tensile. `folder` is the run's own.
    pub fn enable(command: &mut Command, folder: &Path) -> anyhow::Result<Tensile> {
        // A mistake is better refused now than when the build reaches its generator.
        verified_share()?;
        let tally = std::path::absolute(folder.join("tally"))?;
        command.env("HIPKILN_TENSILE", Cache::locate(None)?.folder());
        command.env("HIPKILN_TENSILE_TALLY", &tally);
        Ok(Tensile { tally })
    }

    /// Says what the cache saved.
    ///
    /// A stale entry is an error even if the build took no notice of it.
    pub fn finish(self) -> anyhow::Result<()> {
        let tally = fs::read_to_string(&self.tally).unwrap_or_default();
        let mut counts = HashMap::new();
        let mut write_error = None;
        for event in tally.lines() {
            match event.strip_prefix("not stored: ") {
                Some(cause) => write_error = Some(cause),
                None => *counts.entry(event).or_insert(0u64) += 1,
            }
        }
        if counts.is_empty() {
            tell(
                "hipkiln: warning: --tensile met no generator; if the build ran one, \
                 have it add to PYTHONPATH rather than replace it, and not use `python -m`",
            );
        }
        for (kind, label) in
            [("probe", "probes"), ("text", "kernels"), ("assembly", "objects"), ("link", "links")]
        {
            let [made, cached, checked] = ["made", "cached", "checked"]
                .map(|how| counts.get(format!("{kind} {how}").as_str()).copied().unwrap_or(0));
            if made + cached + checked > 0 {
                let hits = cached + checked;
                tell(format_args!(
                    "hipkiln: Tensile {label}: {made} made, {hits} cached ({checked} of them checked)"
                ));
            }
        }
        if let Some(cause) = write_error {
            tell(format_args!(
                "hipkiln: some of Tensile's work was not stored ({cause}); \
                 name a cache that can be written to with HIPKILN_CACHE"
            ));
        }
        anyhow::ensure!(
            !counts.contains_key("stale"),
            "a cached result of Tensile's differed from a fresh one; \
             discard this build's output and build again"
        );
        Ok(())
    }
}
