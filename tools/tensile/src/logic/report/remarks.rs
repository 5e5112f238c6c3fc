//! Says in sentences what the pruned library will no longer do, and what was not understood.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use crate::logic::format::file::Header;
use crate::logic::format::types::Operation;
use crate::logic::prune::Pruned;
use crate::logic::prune::choices::{Dropped, Selection};
use crate::logic::tree::TreeFile;

/// How many files a note names.
const MOST_NAMES: usize = 3;

fn join(items: impl IntoIterator<Item = impl Display>) -> String {
    let texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    texts.join(", ")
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
    let mut texts = Vec::new();
    for (family, transposes) in families {
        texts.push(format!("{family} ({})", join(transposes)));
    }
    join(texts)
}

/// The headers of the files that this choice has dropped, or with `None` of those that stay.
fn headers<'a>(files: &[&'a Pruned], dropped: Option<Dropped>) -> Vec<&'a Header> {
    let mut headers = Vec::new();
    for file in files {
        if file.dropped == dropped {
            headers.push(&file.header);
        }
    }
    headers
}

/// A list of the distinct names of the files that a choice has dropped, if there are any.
fn dropped_names(files: &[&Pruned], why: Dropped, name: fn(&Header) -> String) -> Option<String> {
    let names: BTreeSet<String> = headers(files, Some(why)).into_iter().map(name).collect();
    if names.is_empty() {
        return None;
    }
    Some(join(names))
}

/// What a library that is built from the pruned tree will no longer do.
pub fn losses(files: &[&Pruned]) -> Vec<String> {
    let mut losses = Vec::new();
    if let Some(names) = dropped_names(files, Dropped::Processor, |header| header.processor.clone())
    {
        losses.push(format!("It has no logic for {names}."));
    }
    let count = |header: &Header| header.compute_units.unwrap_or(0).to_string();
    if let Some(counts) = dropped_names(files, Dropped::ComputeUnits, count) {
        losses.push(format!(
            "A GPU or a partition with {counts} compute units gets only the plain logic, which may \
             be slower or lack some kernels."
        ));
    }
    if let Some(types) = dropped_names(files, Dropped::Type, |header| {
        header.operation.input_names()
    }) {
        losses.push(format!(
            "A call with inputs of {types} finds no solution, and fails."
        ));
    }
    losses.extend(loss_of_unranked(files));
    let is_thinned =
        |file: &&Pruned| file.dropped.is_none() && file.after.len() < file.before.len();
    if files.iter().any(is_thinned) {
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

fn loss_of_unranked(files: &[&Pruned]) -> Option<String> {
    let unranked = headers(files, Some(Dropped::Unranked));
    if unranked.is_empty() {
        return None;
    }
    let mut served = BTreeSet::new();
    for header in headers(files, None) {
        served.insert((&header.processor, header.operation));
    }
    let mut lost = Vec::new();
    for header in unranked {
        if !served.contains(&(&header.processor, header.operation)) {
            lost.push(header.operation);
        }
    }
    let mut text = "Tuning has fewer candidates, and no experimental search is left.".to_owned();
    if !lost.is_empty() {
        let lost = describe(lost);
        text += &format!(" These calls had only unranked kernels, and now fail: {lost}.");
    }
    Some(text)
}

/// What hipkiln could not judge in the tree.
pub fn notes_on_files(files: &[TreeFile], selection: &Selection) -> Vec<String> {
    let mut by_remark: BTreeMap<String, Vec<&TreeFile>> = BTreeMap::new();
    for file in files {
        for remark in remarks_on(file, selection) {
            by_remark.entry(remark).or_default().push(file);
        }
    }
    let mut notes = Vec::new();
    for (remark, files) in by_remark {
        let named = files.iter().take(MOST_NAMES);
        let mut names = join(named.map(|file| file.name.display()));
        if files.len() > MOST_NAMES {
            names += &format!(" and {} more", files.len() - MOST_NAMES);
        }
        notes.push(format!("{names}: {remark}"));
    }
    notes
}

fn remarks_on(file: &TreeFile, selection: &Selection) -> Vec<String> {
    let logic = match &file.logic {
        Ok(logic) => logic,
        Err(cause) => return vec![format!("kept whole and not counted, as {cause}")],
    };
    let mut remarks = Vec::new();
    if logic.dropped.is_some() {
        return remarks;
    }
    if !logic.is_searchable {
        let kind = &logic.header.kind;
        remarks.push(format!(
            "kept whole, as hipkiln does not know how this {kind} logic is searched"
        ));
    }
    if !selection.types.is_empty() {
        let inputs = logic.header.operation.inputs;
        if let Some(input) = inputs.iter().find(|input| !input.is_known()) {
            remarks.push(format!(
                "kept in spite of --types, as hipkiln has no name for {input}"
            ));
        }
    }
    remarks
}

/// Where the choices ask for something that the tree does not have, or contradict the logs.
pub fn notes_on_choices(files: &[&Pruned], selection: &Selection) -> Vec<String> {
    let mut notes = Vec::new();
    let kept = headers(files, None);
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
    for (path, lines) in &selection.logs {
        if lines.others > 0 {
            notes.push(format!(
                "{}: lines passed over, as they are not multiplications: {}",
                path.display(),
                lines.others
            ));
        }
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
