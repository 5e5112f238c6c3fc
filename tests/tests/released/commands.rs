//! The release's options, and the keys of its JSON.

use std::collections::{BTreeMap, BTreeSet};

use hipkiln_tests::{Run, hipkiln};
use serde_json::Value;

use super::{copy_of, fixture_text};

/// Arguments are read in order, so `--help` is reached only if all before it were understood.
fn is_understood(line: &str) -> bool {
    hipkiln().args(line.split(' ')).arg("--help").run().code == Some(0)
}

#[test]
fn every_option_is_still_understood() {
    for wrong in [
        "no-such-command",
        "build --no-such-option",
        "run --jobserver no-such-form",
    ] {
        assert!(
            !is_understood(wrong),
            "`{wrong}` passes, so this test shows nothing"
        );
    }
    let lines = fixture_text("flags.txt");
    let refused: Vec<&str> = lines.lines().filter(|line| !is_understood(line)).collect();
    assert!(
        refused.is_empty(),
        "these are no longer understood: {refused:#?}"
    );
}

fn collect_keys(value: &Value, path: &str, found: &mut BTreeSet<String>) {
    match value {
        Value::Object(keys) => {
            for (key, value) in keys {
                let path = format!("{path}/{key}");
                collect_keys(value, &path, found);
                found.insert(path);
            }
        }
        Value::Array(items) => {
            for item in items {
                collect_keys(item, &format!("{path}/*"), found);
            }
        }
        _ => {}
    }
}

#[test]
fn every_json_key_is_still_written() {
    let project = copy_of("project");
    project.write(
        "global.hip",
        "__attribute__((device)) int g; __attribute__((global)) void k(int *x) { *x = g; }",
    );
    let commands = [
        (
            "build",
            "HIPKILN_JOURNAL=$PWD/journal hipkiln build --report r.json && cat r.json",
        ),
        ("journal", "echo \"[$(paste -sd, journal)]\""),
        // A budget that nothing fits gives the report a finding of waste.
        (
            "run",
            "hipkiln run --memory 1K --report r.json -- sh -c 'hipkiln build; sleep 1' && cat r.json",
        ),
        ("report", "hipkiln report r.json --json"),
        ("plan", "hipkiln plan --json --no-sample -t gfx942"),
        ("cache stats", "hipkiln cache stats --json"),
        ("cache verify", "hipkiln cache verify --json"),
        ("doctor", "hipkiln doctor --json -t gfx90a"),
        ("devices", "hipkiln devices --json"),
        (
            "inspect",
            "hipkiln build global.hip -t gfx90a -- -nogpuinc && hipkiln inspect kernels/global.hipfb --json",
        ),
    ];
    let mut written = BTreeMap::<&str, BTreeSet<String>>::new();
    for (name, line) in commands {
        let value = project.sh(line).ok().json();
        collect_keys(&value, "", written.entry(name).or_default());
    }

    let released = fixture_text("keys.txt");
    let mut lost = Vec::new();
    for line in released.lines() {
        let (name, path) = line.split_once(": ").unwrap();
        if !written[name].contains(path) {
            lost.push(line);
        }
    }
    assert!(lost.is_empty(), "these are no longer written: {lost:#?}");
}
