//! Reads the tree of tables that a generator has written as MessagePack.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, ensure};
use hipkiln_engine::base::paths::names_in;
use hipkiln_io::input;
use serde_json::Value;

use super::solution::{self, Variant};
use super::values::{list, text};
use crate::logic::format::file::{BATCH, Header, K, Kind, M, N};
use crate::logic::format::requirements::Requirements;
use crate::logic::prune::choices::Selection;
use crate::logic::prune::search::TableRow;

const DAMAGED: &str = "it is no table of Tensile's; install or build it again";

/// What one logic file has become.
pub(super) struct BuiltTable {
    pub header: Header,
    variant: Variant,
    pub rows: Vec<TableRow>,
    /// The kernel of each solution.
    pub names: Vec<String>,
    pub requirements: Vec<Requirements>,
}

impl BuiltTable {
    /// Whether the library may look here for any call for which it may look there.
    pub fn serves_calls_of(&self, other: &BuiltTable) -> bool {
        let (own, others) = (&self.header, &other.header);
        own.processor == others.processor
            && own.operation == others.operation
            && (own.compute_units.is_none() || own.compute_units == others.compute_units)
            && self.variant.covers(&other.variant)
    }
}

/// What the conditions on the way down the tree have said.
#[derive(Clone, Default)]
struct Place {
    processor: String,
    compute_units: Option<u32>,
    experiment: Option<String>,
}

impl Place {
    fn narrow(&mut self, predicate: &Value) {
        let value = &predicate["value"];
        match text(&predicate["type"]) {
            "AMDGPU" => self.narrow(value),
            "And" => list(value).iter().for_each(|it| self.narrow(it)),
            "Processor" => self.processor = text(value).into(),
            "CUCount" => self.compute_units = value.as_u64().map(|it| it as u32),
            name if name.starts_with("Experimental") => self.experiment = Some(name.into()),
            _ => {}
        }
    }
}

/// The tables that the selection keeps. With logs, those are only the tables of their operations.
pub(super) fn read(folder: &Path, selection: &Selection) -> anyhow::Result<Vec<BuiltTable>> {
    let mut reader = Reader {
        folder,
        selection,
        tables: Vec::new(),
    };
    let is_root = |name: &&str| {
        let rest = name.strip_prefix("TensileLibrary");
        rest.is_some_and(|it| it.is_empty() || it.starts_with("_lazy_") || it.starts_with("_gfx"))
    };
    let names = names_in(folder);
    let stems = names.iter().filter_map(|name| name.strip_suffix(".dat"));
    let roots: Vec<&str> = stems.filter(is_root).collect();
    ensure!(
        !roots.is_empty(),
        "{} has no tables in MessagePack to choose by; fill it whole, or with --kernels",
        folder.display()
    );
    for root in roots {
        reader.file(root, &Place::default(), true)?;
    }
    Ok(reader.tables)
}

struct Reader<'a> {
    folder: &'a Path,
    selection: &'a Selection,
    tables: Vec<BuiltTable>,
}

/// A file's solutions, by their indices.
type Solutions<'a> = HashMap<u64, &'a Value>;

impl Reader<'_> {
    fn file(&mut self, stem: &str, place: &Place, is_root: bool) -> anyhow::Result<()> {
        let path = self.folder.join(format!("{stem}.dat"));
        let cannot_read = || format!("cannot read {}", path.display());
        let bytes = input::read(&path, |_| Ok(())).with_context(cannot_read)?;
        let file = rmp_serde::from_slice::<Value>(&bytes).ok();
        let file = file.filter(|file| file["library"].is_object());
        let file = file.context(DAMAGED).with_context(cannot_read)?;
        let mut solutions = Solutions::new();
        for solution in list(&file["solutions"]) {
            solutions.extend(solution["index"].as_u64().map(|index| (index, solution)));
        }
        self.node(&file["library"], place, &solutions, is_root)
    }

    fn node(
        &mut self,
        node: &Value,
        place: &Place,
        solutions: &Solutions,
        is_root: bool,
    ) -> anyhow::Result<()> {
        match text(&node["type"]) {
            "Placeholder" if is_root => self.file(text(&node["value"]), place, false)?,
            "Hardware" | "Problem" => {
                for row in list(&node["rows"]) {
                    let mut place = place.clone();
                    place.narrow(&row["predicate"]);
                    self.node(&row["library"], &place, solutions, is_root)?;
                }
            }
            "ProblemMap" => {
                for (_, inner) in node["map"].as_object().into_iter().flatten() {
                    self.node(inner, place, solutions, is_root)?;
                }
            }
            _ => self.tables.extend(self.leaf(node, place, solutions)),
        }
        Ok(())
    }

    fn leaf(&self, node: &Value, place: &Place, solutions: &Solutions) -> Option<BuiltTable> {
        let dimensions: Option<Vec<usize>> = list(&node["properties"]).iter().map(index).collect();
        let mut own = Vec::new();
        let mut positions = HashMap::new();
        let mut rows = Vec::new();
        for row in list(&node["table"]) {
            let index = row["index"]
                .as_u64()
                .filter(|it| solutions.contains_key(it));
            let Some(index) = index else { continue };
            let position = *positions.entry(index).or_insert_with(|| {
                own.push(solutions[&index]);
                own.len() - 1
            });
            let mut size = [1; 4];
            for (&dimension, extent) in dimensions.iter().flatten().zip(list(&row["key"])) {
                size[dimension] = extent.as_u64().unwrap_or_default();
            }
            rows.push((size, position));
        }
        let classic = !solutions.values().next()?["kernelName"].is_string();
        let has_batches = dimensions.as_ref().is_some_and(|it| it.contains(&BATCH));
        let kind = match (text(&node["type"]), text(&node["distance"])) {
            ("FreeSize", _) => Kind::FreeSize,
            ("Matching", "Euclidean") if dimensions.is_some() => Kind::Euclidean,
            ("Matching", "Equality") if has_batches => Kind::Equality,
            ("Matching", "GridBased") if has_batches && !classic => Kind::GridBased,
            (other, _) => Kind::Other(other.into()),
        };
        if own.is_empty() && matches!(kind, Kind::Other(_)) {
            own.extend(solutions.values());
        }
        let problem = &own.first()?["problemType"];
        let header = Header {
            processor: place.processor.clone(),
            compute_units: place.compute_units,
            operation: solution::operation(problem),
            kind,
            experiment: place.experiment.clone(),
            classic,
        };
        let selection = self.selection;
        let is_logged =
            selection.logs.is_empty() || selection.shapes.contains_key(&header.operation);
        if !is_logged || selection.drops(&header).is_some() {
            return None;
        }
        let of_gpu = selection.compute_units_of(&header.processor);
        let name = if classic { "name" } else { "kernelName" };
        Some(BuiltTable {
            variant: Variant::of(problem),
            rows,
            names: own.iter().map(|it| text(&it[name]).into()).collect(),
            requirements: solution::requirements(&own, header.compute_units.or(of_gpu)),
            header,
        })
    }
}

/// The place in a size of one number of a table's keys.
fn index(property: &Value) -> Option<usize> {
    match text(&property["type"]) {
        "FreeSizeA" => Some(M),
        "FreeSizeB" => Some(N),
        "BatchSize" => Some(BATCH),
        "BoundSize" => Some(K),
        _ => None,
    }
}
