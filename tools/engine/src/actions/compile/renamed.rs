//! Lets a device pass with `-fgpu-rdc` serve another folder, although bitcode names its source.
//!
//! If that is the only path in the result, the result is also stored under a key that covers the
//! path's length. Spack's stages for one version of a package have paths of one length.

use crate::base::digest::{Digest, Key};
use crate::clang::bitcode;
use crate::clang::recipe::Unit;
use crate::events::history::Stages;
use crate::graph::{Alias, Produced, Run};

/// Divides the source's path from the messages in the stored text.
const DIVIDER: char = '\0';

fn applies_to(unit: &Unit) -> bool {
    let pipeline = &unit.recipe.pipeline;
    if !unit.recipe.moves_source || !unit.source.starts_with('/') {
        return false;
    }
    // A module for ThinLTO holds a hash of itself.
    let is_hashed = unit.words().any(|word| word == "-flto=thin");
    pipeline.is_device() && pipeline.keeps_bitcode() && !is_hashed
}

fn key(unit: &Unit, run: &Run) -> Digest {
    let key = Key::new("renamed source").with(run.key);
    key.with_value(&unit.source.len()).finish()
}

/// The result of the same compile in another folder, with this source's path in it.
pub(super) fn find(unit: &Unit, run: &Run) -> Option<Produced> {
    if !applies_to(unit) {
        return None;
    }
    let found = run.find_alias(key(unit, run), &unit.roots(), |_| true)?;
    let (source, text) = found.entry.text.split_once(DIVIDER)?;
    let mut produced = Produced {
        output: Some(bitcode::with_source(&found.output, source, &unit.source)?),
        text: text.into(),
        snapshot: found.snapshot,
        names_place: true,
        ..Produced::default()
    };
    produced.breakdown.stages = Some(Stages {
        front_end_seconds: 0.0,
        back_end_seconds: found.entry.cpu_seconds.into(),
        is_cut_off: true,
    });
    run.log("cut off, as only its source's path differs from a stored result's");
    Some(produced)
}

/// An output without its source's path, if that can be replaced.
pub(super) fn without_source(unit: &Unit, output: &[u8]) -> Option<Vec<u8>> {
    if !applies_to(unit) {
        return None;
    }
    bitcode::with_source(output, &unit.source, &"x".repeat(unit.source.len()))
}

/// Where [`find`] looks for a result that holds no other path.
pub(super) fn alias(unit: &Unit, produced: &Produced, run: &Run) -> Alias {
    Alias {
        key: key(unit, run),
        text: format!("{}{DIVIDER}{}", unit.source, produced.text),
        place: None,
        snapshot: produced.snapshot.clone(),
        roots: unit.roots(),
        stands_alone: false,
        cpu_seconds: produced
            .breakdown
            .plain_seconds(run.runner.cost().cpu_seconds),
    }
}
