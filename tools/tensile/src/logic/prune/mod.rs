//! Decides what becomes of one file, and gives its new content.

pub mod choices;
pub mod search;
pub mod shapes;
#[cfg(test)]
mod tests;
pub mod thin;

use std::collections::BTreeSet;

use crate::logic::format::file::{Header, Logic};
use crate::logic::format::solution::kernel_ids;
use crate::logic::prune::choices::{Dropped, Selection};
use crate::logic::yaml::emit::emit;
use crate::logic::yaml::{Document, Unread};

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

pub enum Content {
    None,
    Unchanged,
    Thinned(String),
}

pub fn prune(bytes: &[u8], selection: &Selection) -> Result<(Pruned, Content), Unread> {
    let text = std::str::from_utf8(bytes).map_err(|error| Unread::Damaged {
        line: 1 + bytes[..error.valid_up_to()]
            .iter()
            .filter(|&&byte| byte == b'\n')
            .count() as u32,
        cause: "it is not UTF-8 text".into(),
    })?;
    let text = text.trim_start_matches('\u{feff}');
    // The parser would take this for the end of the file.
    if let Some(place) = text.find('\0') {
        let line = 1 + text[..place].matches('\n').count() as u32;
        return Err(Unread::Damaged {
            line,
            cause: "it has a zero byte".into(),
        });
    }
    let document = Document::parse(text)?;
    let logic = Logic::read(&document)?;
    let header = logic.header.clone();
    let before = kernel_ids(&logic);
    let dropped = selection.drops(&header);

    let (mut after, mut content) = (before.clone(), Content::Unchanged);
    let is_searchable = logic.rows.is_some();
    if dropped.is_some() {
        (after, content) = (Vec::new(), Content::None);
    } else if let Some(rows) = logic.rows.as_deref().filter(|_| !selection.logs.is_empty()) {
        let no_sizes = BTreeSet::new();
        let sizes = selection.shapes.get(&header.operation).unwrap_or(&no_sizes);
        let units = header
            .compute_units
            .or(selection.compute_units_of(&header.processor));
        let stays = thin::select(&logic, rows, &before, sizes, units);
        if stays.contains(&false) {
            after = before
                .iter()
                .zip(&stays)
                .filter(|(_, stays)| **stays)
                .map(|(id, _)| *id)
                .collect();
            // The comments at the top may be a licence.
            let comments = text.lines().take_while(|line| line.starts_with('#'));
            let mut out: String = comments.flat_map(|line| [line, "\n"]).collect();
            emit(
                document.root(),
                &thin::edits(&logic, rows, &stays),
                &mut out,
            );
            content = Content::Thinned(out);
        }
    }
    Ok((
        Pruned {
            header,
            before,
            after,
            dropped,
            is_searchable,
        },
        content,
    ))
}
