//! What `hipkiln logic` found and did. It is printed as text or JSON, and saved as the record.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use hipkiln_io::output::{printable, table};
use serde::Serialize;

use super::census::{Census, Count};
use super::remarks;
use crate::logic::prune::choices::Selection;
use crate::logic::tree::TreeFile;
use crate::logic::tree::record::record_path;

/// The counts of a tree before and after the choices, and what those give up.
#[derive(Serialize)]
pub struct Summary {
    version: u32,
    hipkiln: &'static str,
    input: String,
    output: Option<String>,
    /// None for a census.
    choices: Option<Chosen>,
    #[serde(flatten)]
    pub(crate) census: Census,
    /// What the library will no longer do.
    losses: Vec<String>,
    /// What hipkiln could not judge, and what the choices ask for in vain.
    pub notes: Vec<String>,
    /// The files of the output.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    files: Vec<String>,
    /// The hash of each, by which a later run tells whether it has been edited.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    blake3: BTreeMap<String, String>,
}

#[derive(Serialize)]
struct Chosen {
    processors: Vec<String>,
    gpu: Option<String>,
    compute_units: Option<u32>,
    types: Vec<String>,
    ranked_only: bool,
    logs: Vec<String>,
    /// How many distinct ones the logs hold.
    shapes: usize,
}

impl Chosen {
    fn of(selection: &Selection) -> Option<Chosen> {
        if selection.keeps_all() {
            return None;
        }
        Some(Chosen {
            processors: selection.processors.iter().cloned().collect(),
            gpu: selection.gpu_name(),
            compute_units: selection.compute_units,
            types: selection.types.iter().map(ToString::to_string).collect(),
            ranked_only: selection.ranked_only,
            logs: selection.logs.iter().map(|(path, _)| text(path)).collect(),
            shapes: selection.shapes.values().map(|sizes| sizes.len()).sum(),
        })
    }
}

fn text(path: &Path) -> String {
    path.display().to_string()
}

impl Summary {
    pub(crate) fn new(
        input: &Path,
        out: Option<&Path>,
        selection: &Selection,
        files: &[TreeFile],
    ) -> Summary {
        let mut logic = Vec::new();
        let mut names = Vec::new();
        let mut blake3 = BTreeMap::new();
        for file in files {
            if let Ok(pruned) = &file.logic {
                logic.push(pruned);
            }
            if let Some(hash) = &file.written {
                names.push(text(&file.name));
                blake3.insert(text(&file.name), hash.clone());
            }
        }
        let mut notes = remarks::notes_on_files(files, selection);
        notes.extend(remarks::notes_on_choices(&logic, selection));
        Summary {
            version: 1,
            hipkiln: env!("CARGO_PKG_VERSION"),
            input: text(input),
            output: out.map(text),
            choices: Chosen::of(selection),
            census: Census::of(&logic),
            losses: remarks::losses(&logic),
            notes,
            files: names,
            blake3,
        }
    }

    /// The table: a block for each way of grouping the files, and then the totals.
    fn rows(&self) -> Vec<Vec<String>> {
        let census = &self.census;
        let mut rows = Vec::new();
        for (title, groups) in [
            ("processor", &census.by_processor),
            ("compute units", &census.by_compute_units),
            ("inputs", &census.by_type),
            ("kind", &census.by_kind),
        ] {
            let mut headings = vec![title, "files", "solutions", "kernels", "CPU-hours"];
            if self.choices.is_some() {
                headings.extend(["kernels kept", "CPU-hours kept"]);
            }
            rows.push(headings.into_iter().map(Into::into).collect());
            for group in groups {
                rows.push(self.row(&group.name, &group.before, &group.after));
            }
            rows.push(Vec::new());
        }
        rows.push(self.row("all", &census.before, &census.after));
        rows
    }

    fn row(&self, name: &str, before: &Count, after: &Count) -> Vec<String> {
        let hours = |count: &Count| format!("{:.2}", count.cpu_hours);
        let mut row = vec![printable(name)];
        row.extend([before.files, before.solutions, before.kernels].map(|count| count.to_string()));
        row.push(hours(before));
        if self.choices.is_some() {
            row.extend([after.kernels.to_string(), hours(after)]);
        }
        row
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}\n", table(&self.rows(), 1))?;
        write!(out, "The hours are a forecast, for the generator alone.")?;
        if let Some(chosen) = &self.choices {
            if !chosen.logs.is_empty() {
                write!(out, " Distinct shapes in the logs: {}.", chosen.shapes)?;
            }
        }
        if !self.losses.is_empty() {
            write!(out, "\n\nA library built from the pruned logic does less:")?;
            for loss in &self.losses {
                write!(out, "\n- {}", printable(loss))?;
            }
        }
        if let Some(folder) = &self.output {
            let record = text(&record_path(Path::new(folder)));
            write!(out, "\n\nWrote {folder}, and the record {record}.")?;
        } else if self.choices.is_some() {
            write!(out, "\n\nNothing was written; -o FOLDER writes the tree.")?;
        }
        Ok(())
    }
}
