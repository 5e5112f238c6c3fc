//! Guesses who else will use a project's header, when the launcher has seen only one source.

use std::collections::HashMap;

use super::{Header, Preambles};
use crate::digest::Digest;
use crate::inputs::Inputs;
use crate::paths::{file_name, join, names_in, parent};
use crate::recipe::Unit;

/// So many sources are looked at, which takes a few milliseconds for each.
const SAMPLE: usize = 6;

/// For each of the project's headers, by its key, how many of the sources beside this one could use it.
pub(crate) fn likely_users(
    preambles: &Preambles,
    inputs: &Inputs,
    unit: &Unit,
) -> HashMap<Digest, u32> {
    let (folder, own) = (parent(&unit.source), file_name(&unit.source));
    let suffix = own.rfind('.').map_or(own, |dot| &own[dot..]);
    let mut names = names_in(join(&unit.dir, folder));
    names.retain(|name| name != own && name.ends_with(suffix));
    let mut users = HashMap::new();
    for name in names.iter().step_by(names.len().div_ceil(SAMPLE).max(1)) {
        let sibling = Unit { source: join(folder, name).into(), ..unit.clone() };
        for key in preambles
            .headers(inputs, &sibling)
            .iter()
            .filter(|it| it.ends_in_project())
            .map(Header::key)
        {
            *users.entry(key).or_default() += 1;
        }
    }
    users
}
