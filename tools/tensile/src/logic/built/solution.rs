//! What a built library says of a solution: the calls that it is for, and what it asks of them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::values::{list, text};
use crate::logic::format::file::{BATCH, K, M, N};
use crate::logic::format::requirements::Requirements;
use crate::logic::format::types::{DataType, Operation};

/// A solution that has one of these also serves the calls that do not use it.
const FEATURES: [&str; 5] = [
    "useBias",
    "activationType",
    "useScaleAB",
    "useScaleCD",
    "useScaleAlphaVec",
];
/// How the names of the fields start that say nothing more than those and the operation.
const DETAILS: [&str; 5] = ["use", "bias", "activation", "support", "eType"];

/// How the names of the conditions start that a split covers, or that only calls of gigabytes fail.
const NEGLECTED: [&str; 4] = [
    "WorkspaceCheck",
    "WorkgroupNumberCheck",
    "BufferLoadOffsetLimitCheck",
    "BufferStoreOffsetLimitCheck",
];
/// These go by a call's sizes, strides or modes, and so may fail for every solution of a table.
const NEVER_SURE: [&str; 4] = ["Size", "Multiple", "ThanEqual", "DeterministicMode"];

/// What tells problems of one operation apart, and no log is asked about.
pub(super) struct Variant {
    features: BTreeSet<&'static str>,
    rest: BTreeMap<String, Value>,
}

impl Variant {
    pub fn of(problem: &Value) -> Variant {
        let mut rest = BTreeMap::new();
        for (name, value) in problem.as_object().into_iter().flatten() {
            if !DETAILS.iter().any(|start| name.starts_with(start)) {
                rest.insert(name.clone(), value.clone());
            }
        }
        let features = FEATURES.into_iter().filter(|it| is_set(&problem[it]));
        Variant {
            features: features.collect(),
            rest,
        }
    }

    pub fn covers(&self, other: &Variant) -> bool {
        self.rest == other.rest && self.features.is_superset(&other.features)
    }
}

fn is_set(value: &Value) -> bool {
    !value.is_null() && *value != false && *value != 0 && *value != "" && *value != "None"
}

pub(super) fn operation(problem: &Value) -> Operation {
    let data_type = |field| DataType::from_generators_name(text(&problem[field]));
    let indices = text(&problem["operationIdentifier"]);
    Operation {
        inputs: [data_type("aType"), data_type("bType")],
        output: data_type("dType"),
        transposed: [indices.contains("_Ali"), indices.contains("_Bjl")],
        grouped: is_set(&problem["groupedGemm"]),
        gradient: is_set(&problem["useGradient"]),
        auxiliary: is_set(&problem["useE"]),
    }
}

fn predicates(solution: &Value) -> &[Value] {
    let all = &solution["problemPredicate"];
    match text(&all["type"]) {
        "And" => list(&all["value"]),
        _ => std::slice::from_ref(all),
    }
}

/// Those of each solution of one table. What all of them ask is what the table is for.
pub(super) fn requirements(solutions: &[&Value], compute_units: Option<u32>) -> Vec<Requirements> {
    let mut common: Vec<&Value> = predicates(solutions[0]).iter().collect();
    common.retain(|it| {
        !NEVER_SURE
            .iter()
            .any(|word| text(&it["type"]).contains(word))
    });
    for solution in solutions {
        common.retain(|it| predicates(solution).contains(it));
    }
    let mut all = Vec::new();
    for solution in solutions {
        let mut requirements = Requirements::default();
        for predicate in predicates(solution) {
            let is_judged = add_predicate(&mut requirements, predicate, compute_units).is_some();
            if !is_judged && !common.contains(&predicate) {
                requirements.conditions.insert(predicate.to_string());
            }
        }
        let mapping = &solution["sizeMapping"];
        match mapping["globalSplitU"].as_u64() {
            Some(parts) => requirements.split = parts.max(1),
            None => _ = requirements.conditions.insert("a split at launch".into()),
        }
        for field in ["streamK", "persistentKernel"] {
            if is_set(&mapping[field]) {
                requirements.conditions.insert(field.into());
            }
        }
        all.push(requirements);
    }
    all
}

/// None for a predicate that hipkiln cannot judge.
fn add_predicate(own: &mut Requirements, predicate: &Value, units: Option<u32>) -> Option<()> {
    let name = text(&predicate["type"]);
    let value = &predicate["value"];
    let index = predicate["index"].as_u64().map(|it| it as usize);
    let index = index.filter(|&it| it <= K);
    match name {
        "Free0SizeMultiple" => own.add_limit("Multiple", M, value.as_u64()?),
        "Free1SizeMultiple" => own.add_limit("Multiple", N, value.as_u64()?),
        "BoundSizeMultiple" => own.add_limit("Multiple", K, value.as_u64()?),
        "BatchSizeEqual" => own.add_limit("SizeEqual", BATCH, value.as_u64()?),
        "SizeMultiple" | "SizeEqual" | "SizeGreaterThan" | "SizeLessThan" => {
            own.add_limit(name, index?, value.as_u64()?);
        }
        "LeadingFree0SizesGreaterOrEqual" => own.require_at_least(M, value.as_u64()?),
        "LeadingFree1SizesGreaterOrEqual" => own.require_at_least(N, value.as_u64()?),
        "GlobalSplitUCheckMinK" => match value[1].as_u64()? {
            0 | 1 => {}
            parts => own.require_at_least(K, value[0].as_u64()?.saturating_mul(parts)),
        },
        "WorkgroupMappingXCCCheck" => own.add_chiplets(value[0].as_i64(), value[1].as_i64(), units),
        _ if NEGLECTED.iter().any(|start| name.starts_with(start)) => {}
        // No call has another stride than 1 along its first index.
        _ if name.starts_with("Stride") && index == Some(0) && *value == 1 => {}
        _ => return None,
    }
    Some(())
}
