//! `hipkiln run --tensile`: its settings, and its summary when the command has ended.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::Command;

use hipkiln_engine::{Cache, Error};

use super::tally;
use crate::logic::record_path;
use hipkiln_io::output::{printable, tell};

/// What `--tensile` leaves to do when the command has ended.
pub struct Tensile {
    /// The hook appends a line for each piece of work.
    tally: PathBuf,
    prunes: bool,
}

/// The share of hits that are made afresh and compared.
pub fn verified_share() -> Result<f64, Error> {
    let sample = share_in("HIPKILN_TENSILE_SAMPLE")?.unwrap_or(0.01);
    Ok(sample.max(share_in("HIPKILN_VERIFY")?.unwrap_or(0.0)))
}

/// Whether a piece of work is among the share that `HIPKILN_VERIFY` asks to be done plainly.
pub fn is_drawn_for_verifying() -> Result<bool, Error> {
    let draw = (RandomState::new().hash_one(()) >> 32) as f64 / (1u64 << 32) as f64;
    Ok(draw < share_in("HIPKILN_VERIFY")?.unwrap_or(0.0))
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
    pub fn enable(
        command: &mut Command,
        folder: &Path,
        choices: &[String],
    ) -> anyhow::Result<Tensile> {
        // A mistake is better refused now than when the build reaches its generator.
        verified_share()?;
        let tally = std::path::absolute(folder.join("tally"))?;
        command.env("HIPKILN_TENSILE", Cache::locate(None)?.folder());
        command.env(tally::VARIABLE, &tally);
        let prunes = !choices.is_empty();
        if prunes {
            command.env("HIPKILN_TENSILE_CHOICES", serde_json::to_string(choices)?);
        }
        Ok(Tensile { tally, prunes })
    }

    /// Says what the cache saved.
    ///
    /// A stale entry is an error even if the build took no notice of it.
    pub fn finish(self) -> anyhow::Result<()> {
        let tally = fs::read_to_string(&self.tally).unwrap_or_default();
        let mut counts = HashMap::new();
        let (mut write_error, mut declined, mut trees) = (None, BTreeSet::new(), BTreeSet::new());
        let mut remarks = BTreeSet::new();
        for event in tally.lines() {
            match event.split_once(": ") {
                Some(("not stored", cause)) => write_error = Some(cause),
                Some(("declined", why)) => _ = declined.insert(why),
                Some(("unknown", why)) => {
                    remarks.insert(format!("{why}, so the generator is cached as a whole run"));
                }
                Some(("missed", why)) => _ = remarks.insert(format!("the generator ran, as {why}")),
                Some(("split", parts)) => {
                    remarks.insert(format!(
                        "Tensile's helper kernels were built in {parts} parts"
                    ));
                }
                Some(("not split", why)) => {
                    remarks.insert(format!(
                        "Tensile's helper kernels were built whole, as {why}"
                    ));
                }
                Some(("pruned", tree)) => trees.extend(serde_json::from_str::<String>(tree)),
                _ => *counts.entry(event).or_insert(0u64) += 1,
            }
        }
        for tree in &trees {
            describe_pruning(tree);
        }
        if counts.is_empty() && trees.is_empty() {
            tell(
                "hipkiln: warning: --tensile met no generator. If the build ran one, it may have \
                 replaced PYTHONPATH: run `hipkiln install-hook PYTHON` once for its Python",
            );
        } else if counts.is_empty() {
            declined.insert("this Tensile is not one that hipkiln knows");
        }
        if self.prunes && trees.is_empty() {
            tell("hipkiln: warning: no logic was pruned, as no generator was seen to ask for any");
        }
        for remark in &remarks {
            tell(format_args!("hipkiln: {}", printable(remark)));
        }
        for why in &declined {
            tell(format_args!(
                "hipkiln: warning: Tensile's work was not cached: {}",
                printable(why)
            ));
        }
        let [made, cached] = ["run made", "run cached"].map(|it| counts.get(it).unwrap_or(&0));
        if made + cached > 0 {
            tell(format_args!(
                "hipkiln: Tensile runs: {made} made, {cached} cached"
            ));
        }
        let has_kernels = counts.keys().any(|event| event.starts_with("text "));
        for (kind, label) in [
            ("probe", "probes"),
            ("text", "kernels"),
            ("assembly", "objects"),
            ("link", "links"),
        ] {
            let [made, cached, checked] = ["made", "cached", "checked"].map(|how| {
                counts
                    .get(format!("{kind} {how}").as_str())
                    .copied()
                    .unwrap_or(0)
            });
            if made + cached + checked > 0 {
                let hits = cached + checked;
                tell(format_args!(
                    "hipkiln: Tensile {label}: {made} made, {hits} cached ({checked} of them checked)"
                ));
            } else if has_kernels && !counts.contains_key(format!("{kind} unneeded").as_str()) {
                tell(format_args!(
                    "hipkiln: warning: Tensile {label}: none went through the cache, as hipkiln \
                     met no such command that it knows"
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
            "a cached or quickened result of Tensile's differed from its own; \
             discard this build's output and build again"
        );
        Ok(())
    }
}

/// Repeats from a tree's record what the library will lack, as a build's own output is seldom read.
fn describe_pruning(tree: &str) {
    let path = record_path(Path::new(tree)).display().to_string();
    let record = fs::read(&path)
        .ok()
        .and_then(|text| serde_json::from_slice(&text).ok());
    let Some(record): Option<serde_json::Value> = record else {
        return tell(format_args!(
            "hipkiln: Tensile was given pruned logic, in {}",
            printable(tree)
        ));
    };
    let [before, after] = ["before", "after"].map(|key| &record[key]["kernels"]);
    tell(format_args!(
        "hipkiln: Tensile was given logic for {after} of {before} kernels; the record is {}",
        printable(&path)
    ));
    for loss in record["losses"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|loss| loss.as_str())
    {
        tell(format_args!("hipkiln: {}", printable(loss)));
    }
}
