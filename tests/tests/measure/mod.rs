//! `hipkiln run`, `report` and `watch`, with real builds.

mod advice;
mod cost;
mod limits;
mod packages;
mod passing;
mod report;
mod secrets;

mod full {
    mod watch;
}

use serde_json::Value;

const KERNEL: &str =
    "#include <hip/hip_runtime.h>\n__global__ void twice(float* x) { x[threadIdx.x] *= 2; }\n";

/// The items of a list whose `key` has this value.
fn having<'a>(list: &'a Value, key: &str, value: &str) -> Vec<&'a Value> {
    list.as_array()
        .unwrap()
        .iter()
        .filter(|item| item[key] == value)
        .collect()
}

fn cpu<'a>(items: impl IntoIterator<Item = &'a Value>) -> f64 {
    items
        .into_iter()
        .map(|item| item["cpu_seconds"].as_f64().unwrap())
        .sum()
}
