//! What a release wrote and offered must keep working. See `tests/data/released`.

mod code;
mod commands;
mod deferred;
mod logic;
mod prebuilt;
mod projects;
mod reports;

use std::path::PathBuf;

use hipkiln_tests::{Project, repo};
use serde_json::Value;

fn fixture(name: &str) -> PathBuf {
    repo().join("tests/data/released").join(name)
}

fn fixture_text(name: &str) -> String {
    std::fs::read_to_string(fixture(name)).unwrap()
}

/// A project that holds a copy of this folder, and in which `$RELEASED` names the fixtures.
fn copy_of(folder: &str) -> Project {
    let mut project = Project::default();
    project
        .env
        .insert("RELEASED", fixture("").display().to_string());
    project.env.insert("GENERATED_PREFIX", "made".into());
    project
        .sh(&format!("cp -r \"$RELEASED\"/{folder}/. ."))
        .ok();
    project
}

/// Keys may have been added since the release, and sums may round another way.
#[track_caller]
fn assert_holds(now: &Value, released: &Value, path: &str) {
    match released {
        Value::Object(keys) => {
            for (key, value) in keys {
                assert_holds(&now[key], value, &format!("{path}/{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(
                now.as_array().map(Vec::len),
                Some(items.len()),
                "{path}: {now}"
            );
            for (index, item) in items.iter().enumerate() {
                assert_holds(&now[index], item, &format!("{path}/{index}"));
            }
        }
        Value::Number(number) => {
            let difference = now.as_f64().unwrap_or(f64::NAN) - number.as_f64().unwrap();
            assert!(
                difference.abs() < 1e-6,
                "{path} was {released}, and is {now}"
            );
        }
        _ => assert_eq!(now, released, "{path}"),
    }
}
