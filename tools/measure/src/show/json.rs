//! Every row of a report's tables, as `--json` prints them.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::report::Saved;
use crate::report::advice::{Advice, advice};
use crate::report::balance::Balance;
use crate::report::comparison::compare;
use crate::report::packages::{self, PackageByTarget};
use crate::report::rows::Row;
use crate::report::split::splits;

#[derive(Serialize)]
struct Tables {
    balance: Balance,
    advice: Vec<Advice>,
    #[serde(flatten)]
    splits: BTreeMap<&'static str, Vec<Row>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    package_by_target: Vec<PackageByTarget>,
}

/// The tables of a report, by their names.
pub fn full(saved: &Saved) -> impl Serialize {
    let mut tables = Tables {
        balance: Balance::of(saved),
        advice: advice(saved),
        splits: BTreeMap::new(),
        package_by_target: packages::by_target(saved),
    };
    for split in splits(saved) {
        tables.splits.insert(split.by, split.rows);
    }
    tables
}

/// The tables of a report beside its baseline, by their names.
pub fn compared(saved: &Saved, baseline: &Saved) -> impl Serialize {
    let mut tables = BTreeMap::new();
    for comparison in compare(saved, baseline) {
        tables.insert(comparison.by, comparison.changes);
    }
    tables
}
