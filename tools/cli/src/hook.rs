//! Gives the Python programs of a `hipkiln run` the hook in `python/`.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use hipkiln_build::{Cache, Error};

use crate::output::tell;

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../python/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "sitecustomize.py",
    "hipkiln_hook/__init__.py",
    "hipkiln_hook/budget.py",
    "hipkiln_hook/jobserver.py",
    "hipkiln_hook/pools.py",
    "hipkiln_hook/shelf.py",
    "hipkiln_hook/turns.py",
    "hipkiln_hook/tensile/__init__.py",
    "hipkiln_hook/tensile/assembler.py",
    "hipkiln_hook/tensile/kernels.py",
    "hipkiln_hook/tensile/memo.py",
    "hipkiln_hook/tensile/records.py",
    "hipkiln_hook/tensile/sources.py",
    "hipkiln_hook/tensile/toolchain.py",
];

/// What `--tensile` leaves to do when the command has ended.
pub struct Tensile {
    cache: Cache,
    /// The hook appends a line for each piece of work.
    tally: PathBuf,
}

/// Unpacks the hook, and gives its folder.
///
/// `PYTHONPATH` is part of a generator's key, so the place should be the same in every run.
fn unpack(temporary: &Path) -> anyhow::Result<PathBuf> {
    let lasting = Cache::locate(None).and_then(|cache| cache.lend_folder(FILES));
    if let Some(folder) = lasting.ok().filter(|folder| !folder.contains(':')) {
        return Ok(folder.into());
    }
    let folder = std::path::absolute(temporary.join("python"))?;
    fs::create_dir_all(folder.join("hipkiln_hook/tensile"))
        .and_then(|()| FILES.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text)))
        .with_context(|| format!("cannot write to {}; name another TMPDIR", folder.display()))?;
    Ok(folder)
}

/// Puts the hook first on the command's `PYTHONPATH`. `folder` is the run's own.
pub fn offer(
    command: &mut Command,
    folder: &Path,
    tensile: bool,
) -> anyhow::Result<Option<Tensile>> {
    let hook = unpack(folder)?;
    let mut path = std::env::join_paths([&hook]).with_context(|| {
        format!("{} cannot go on PYTHONPATH; name a TMPDIR with no colon", hook.display())
    })?;
    if let Some(inherited) = std::env::var_os("PYTHONPATH").filter(|path| !path.is_empty()) {
        path.push(":");
        path.push(inherited);
    }
    command.env("PYTHONPATH", path);
    if !tensile {
        return Ok(None);
    }
    check_sample()?;
    let (cache, tally) = (Cache::locate(None)?, std::path::absolute(folder.join("tally"))?);
    command.env("HIPKILN_TENSILE", cache.lend_shelf()?).env("HIPKILN_TENSILE_TALLY", &tally);
    Ok(Some(Tensile { cache, tally }))
}

fn check_sample() -> Result<(), Error> {
    let text = std::env::var_os("HIPKILN_TENSILE_SAMPLE").unwrap_or_default();
    let share = text.to_str().and_then(|text| text.parse::<f64>().ok());
    if text.is_empty() || share.is_some_and(|share| (0.0..=1.0).contains(&share)) {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "HIPKILN_TENSILE_SAMPLE is {text:?}; give the share of hits to check, from 0 to 1"
    )))
}

impl Tensile {
    /// Says what the cache saved, and keeps it within its limit.
    ///
    /// A stale entry is an error even if the build took no notice of it.
    pub fn finish(self) -> anyhow::Result<()> {
        if let Err(error) = self.cache.settle_shelf() {
            tell(format_args!("hipkiln: warning: {error}"));
        }
        let tally = fs::read_to_string(&self.tally).unwrap_or_default();
        let mut counts = HashMap::new();
        tally.lines().for_each(|event| *counts.entry(event).or_insert(0u64) += 1);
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
        anyhow::ensure!(
            !counts.contains_key("stale"),
            "a cached result of Tensile's differed from a fresh one; \
             discard this build's output and build again"
        );
        Ok(())
    }
}
