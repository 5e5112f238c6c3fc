//! Decides what becomes of one file, and gives its new content.

pub mod choices;
mod nearest;
pub mod search;
mod shapes;
#[cfg(test)]
mod tests;
mod thin;

use std::collections::BTreeSet;

use self::choices::{Dropped, Selection};
use crate::logic::format::file::{Header, Logic};
use crate::logic::format::kernels::kernel_ids;
use crate::logic::yaml::emit::{Edits, emit};
use crate::logic::yaml::{Document, ReadError};

/// What a logic file holds, and what is left of it.
pub struct Pruned {
    pub header: Header,
    /// The kernel of each solution.
    pub before: Vec<u64>,
    /// The kernel of each solution that stays.
    pub after: Vec<u64>,
    pub dropped: Option<Dropped>,
    /// Whether hipkiln knows how the library searches this file.
    pub is_searchable: bool,
}

/// What the output has for a file.
pub enum Content {
    Dropped,
    Unchanged,
    Thinned(String),
}

pub fn prune(bytes: &[u8], selection: &Selection) -> Result<(Pruned, Content), ReadError> {
    let text = text_of(bytes)?;
    let document = Document::parse(text)?;
    let logic = Logic::read(&document)?;
    let kernels = kernel_ids(&logic);
    let mut pruned = Pruned {
        header: logic.header.clone(),
        before: kernels.clone(),
        after: kernels,
        dropped: selection.drops(&logic.header),
        is_searchable: logic.rows.is_some(),
    };
    if pruned.dropped.is_some() {
        pruned.after = Vec::new();
        return Ok((pruned, Content::Dropped));
    }
    let Some(rows) = &logic.rows else {
        return Ok((pruned, Content::Unchanged));
    };
    if selection.logs.is_empty() {
        return Ok((pruned, Content::Unchanged));
    }

    let header = &logic.header;
    let no_sizes = BTreeSet::new();
    let sizes = selection.shapes.get(&header.operation).unwrap_or(&no_sizes);
    let units = header
        .compute_units
        .or(selection.compute_units_of(&header.processor));
    let kept = thin::kernels_to_keep(&logic, rows, &pruned.before, sizes, units);
    // A further solution with a kernel that stays costs next to nothing, and serves other shapes.
    pruned.after.retain(|kernel| kept.contains(kernel));
    if pruned.after.len() == pruned.before.len() {
        return Ok((pruned, Content::Unchanged));
    }
    let stays: Vec<bool> = pruned
        .before
        .iter()
        .map(|kernel| kept.contains(kernel))
        .collect();
    let thinned = rewrite(text, &document, &thin::edits(&logic, rows, &stays));
    Ok((pruned, Content::Thinned(thinned)))
}

fn text_of(bytes: &[u8]) -> Result<&str, ReadError> {
    let damaged_at = |offset: usize, cause: &str| {
        let line_ends = bytes[..offset].iter().filter(|&&byte| byte == b'\n');
        ReadError::Damaged {
            line: 1 + line_ends.count() as u32,
            cause: cause.into(),
        }
    };
    let text = std::str::from_utf8(bytes)
        .map_err(|error| damaged_at(error.valid_up_to(), "it is not UTF-8 text"))?;
    // The parser would take this for the end of the file.
    if let Some(offset) = text.find('\0') {
        return Err(damaged_at(offset, "it has a zero byte"));
    }
    Ok(text.trim_start_matches('\u{feff}'))
}

/// The comments at the top are kept, as they may be a licence.
fn rewrite(text: &str, document: &Document, edits: &Edits) -> String {
    let mut out = String::new();
    for comment in text.lines().take_while(|line| line.starts_with('#')) {
        out.push_str(comment);
        out.push('\n');
    }
    emit(document.root(), edits, &mut out);
    out
}
