//! Says in sentences what the pruned library will no longer do, and what was not understood.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use crate::logic::format::file::Header;
use crate::logic::format::types::Operation;
use crate::logic::prune::Pruned;
use crate::logic::prune::choices::{Dropped, Selection};
use crate::logic::tree::File;

/// How many files a note names.
const MOST_NAMES: usize = 3;

pub fn join(items: impl IntoIterator<Item = impl Display>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

/// Such as `f16 to f32 (NN, TN), bf16 to bf16 (NT)`.
fn describe(operations: impl IntoIterator<Item = Operation>) -> String {
    let mut families: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for operation in operations {
        families
            .entry(operation.family())
            .or_default()
            .insert(operation.transposes());
    }
    join(
        families
            .iter()
            .map(|(family, transposes)| format!("{family} ({})", join(transposes))),
    )
}

fn headers<'a>(files: &'a [&Pruned], dropped: Option<Dropped>) -> impl Iterator<Item = &'a Header> {
    files
        .iter()
        .filter(move |file| file.dropped == dropped)
        .map(|file| &file.header)
}

/// What a library that is built from the pruned tree will no longer do.
pub fn losses(files: &[&Pruned]) -> Vec<String> {
    let names = |dropped, name: fn(&Header) -> String| {
        let names: BTreeSet<String> = headers(files, Some(dropped)).map(name).collect();
        (!names.is_empty()).then(|| join(names))
    };
    let mut losses = Vec::new();
    if let Some(names) = names(Dropped::Processor, |header| header.processor.clone()) {
        losses.push(format!("It has no logic for {names}."));
    }
    let count = |header: &Header| header.compute_units.unwrap_or(0).to_string();
    if let Some(counts) = names(Dropped::ComputeUnits, count) {
        losses.push(format!(
            "A GPU or a partition with {counts} compute units gets only the plain logic, which may \
             be slower or lack some kernels."
        ));
    }
    if let Some(types) = names(Dropped::Type, |header| header.operation.input_names()) {
        losses.push(format!(
            "A call with inputs of {types} finds no solution, and fails."
        ));
    }
    if headers(files, Some(Dropped::Unranked)).next().is_some() {
        let mut text =
            "Tuning has fewer candidates, and no experimental search is left.".to_owned();
        let kept: BTreeSet<_> = headers(files, None)
            .map(|header| (&header.processor, header.operation))
            .collect();
        let mut lost = headers(files, Some(Dropped::Unranked))
            .filter(|header| !kept.contains(&(&header.processor, header.operation)))
            .peekable();
        if lost.peek().is_some() {
            let lost = describe(lost.map(|header| header.operation));
            text += &format!(" These calls had only unranked kernels, and now fail: {lost}.");
        }
        losses.push(text);
    }
    if files
        .iter()
        .any(|file| file.dropped.is_none() && file.after.len() < file.before.len())
    {
        losses.push(
            "A shape that is not in the logs still finds a kernel, but may run much slower. Only \
             the first choice for a logged shape is kept, so tuning has little to choose from."
                .into(),
        );
    }
    if !losses.is_empty() {
        losses.push(
            "Its solutions have new numbers, so saved tuning files and solution indices from \
             another build do not fit it."
                .into(),
        );
    }
    losses
}

/// What hipkiln could not judge in the tree.
pub fn notes_on_files(files: &[File], selection: &Selection) -> Vec<String> {
    let mut by_remark: BTreeMap<String, Vec<&File>> = BTreeMap::new();
    for file in files {
        let mut add = |remark| by_remark.entry(remark).or_default().push(file);
        let logic = match &file.logic {
            Ok(logic) => logic,
            Err(cause) => {
                add(format!("kept whole and not counted, as {cause}"));
                continue;
            }
        };
        if file.is_kept() && !logic.is_searchable {
            let kind = &logic.header.kind;
            add(format!(
                "kept whole, as hipkiln does not know how this {kind} logic is searched"
            ));
        }
        let unknown = logic
            .header
            .operation
            .inputs
            .into_iter()
            .find(|input| !input.is_known());
        if let Some(input) = unknown.filter(|_| file.is_kept() && !selection.types.is_empty()) {
            add(format!(
                "kept in spite of --types, as hipkiln has no name for {input}"
            ));
        }
    }
    let mut notes = Vec::new();
    for (remark, files) in by_remark {
        let mut names = join(
            files
                .iter()
                .take(MOST_NAMES)
                .map(|file| file.name.display()),
        );
        if files.len() > MOST_NAMES {
            names += &format!(" and {} more", files.len() - MOST_NAMES);
        }
        notes.push(format!("{names}: {remark}"));
    }
    notes
}

/// Where the choices ask for something that the tree does not have, or contradict the logs.
pub fn notes_on_choices(files: &[&Pruned], selection: &Selection) -> Vec<String> {
    let mut notes = Vec::new();
    let kept: Vec<&Header> = headers(files, None).collect();
    for processor in &selection.processors {
        if !kept.iter().any(|header| header.processor == *processor) {
            notes.push(format!("no logic for {processor} is left"));
        }
    }
    for input in &selection.types {
        if !kept
            .iter()
            .any(|header| header.operation.inputs.contains(input))
        {
            notes.push(format!("no logic for {input} is left"));
        }
    }
    for (path, lines) in selection.logs.iter().filter(|(_, lines)| lines.others > 0) {
        let (path, others) = (path.display(), lines.others);
        notes.push(format!(
            "{path}: lines passed over, as they are not multiplications: {others}"
        ));
    }
    let mut unserved = selection.shapes.keys().copied().collect::<Vec<_>>();
    unserved.retain(|operation| !kept.iter().any(|header| header.operation == *operation));
    if !unserved.is_empty() {
        let calls = describe(unserved);
        notes.push(format!(
            "the logs have calls for which no logic is left: {calls}"
        ));
    }
    notes
}
