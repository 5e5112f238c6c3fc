//! What a report opens with: the plain build's cost, the savings, and what to do next.

use hipkiln_tests::{DEVICE_VARIABLE, Project};
use serde_json::{Value, json};

use super::having;

const COMPILE: &str = "hipkiln cc $CLANG -nogpuinc -nogpulib -O2 -c";

/// A report of 1,000 CPU seconds with these jobs.
fn with_jobs(jobs: Value) -> Project {
    let report = json!({"version": 1, "wall_seconds": 500, "cpu_seconds": 1000, "overhead_seconds": 10, "jobs": jobs});
    Project::with(&[("r.json", &report.to_string())])
}

fn every_saving() -> Project {
    with_jobs(json!([
        {"kind": "compile", "module": "a", "target": "host", "cached": true, "saved_cpu_seconds": 2000},
        {"kind": "skipped", "module": "a", "target": "gfx90a", "cached": true, "saved_cpu_seconds": 400},
        {"kind": "compile", "module": "b", "target": "gfx90a", "cached": true, "cut_off": true,
            "cpu_seconds": 100, "saved_cpu_seconds": 300, "header_saved_seconds": 200, "overhead_seconds": 40},
        {"kind": "bundle", "module": "b", "target": "host", "cached": true},
        {"kind": "pch", "module": "<vector>", "target": "gfx90a", "cpu_seconds": 250},
    ]))
}

fn advice(project: &Project) -> Value {
    project.sh("hipkiln report --json r.json").ok().json()["advice"].take()
}

#[test]
fn a_report_opens_with_what_a_plain_build_would_have_cost() {
    let project = every_saving();
    let sentence = "This build cost 0.28 CPU-hours, and a plain build would have cost about 1.00 CPU-hours: \
                    the cache saved 33 min 20 s, early cut-off saved 5 min 00 s, skipping device passes saved \
                    6 min 40 s, precompiled headers saved 3 min 20 s, and hipkiln's own work added 5 min 00 s.";
    let text = project.sh("hipkiln report r.json").ok().out;
    assert_eq!(text.lines().next(), Some(sentence));
    let page = project.sh("hipkiln report r.json --html").ok().out;
    assert!(page.contains("</h1>\n<p class=verdict>This build cost 0.28 CPU-hours, and a plain"));
}

#[test]
fn every_table_adds_up() {
    let text = every_saving().sh("hipkiln report r.json").ok().out;
    let tables: Vec<&str> = text
        .split("\n\n")
        .filter(|part| part.lines().next().unwrap().contains(" jobs "))
        .collect();
    assert_eq!(tables.len(), 3, "{text}");
    for table in tables {
        let shares = table
            .split_whitespace()
            .filter_map(|word| word.strip_suffix('%'));
        assert_eq!(
            shares
                .map(|share| share.parse::<f64>().unwrap())
                .sum::<f64>(),
            100.0,
            "{table}"
        );
    }
}

#[test]
fn bundling_counts_as_no_job() {
    let text = every_saving().sh("hipkiln report r.json").ok().out;
    let line = text
        .lines()
        .find(|line| line.starts_with("jobs cached"))
        .unwrap();
    assert!(line.ends_with("2 of 3"), "{line}");
}

#[test]
fn a_header_is_no_kernel() {
    let tables = every_saving()
        .sh("hipkiln report --json r.json")
        .ok()
        .json();
    assert_eq!(tables["kernel"][0]["name"], "b");
}

#[test]
fn a_header_that_many_sources_start_with_is_named() {
    let job = |module| {
        json!({"kind": "compile", "module": module, "target": "gfx90a", "cpu_seconds": 200,
        "front_end_seconds": 150, "first_header": "/p/core.h"})
    };
    let advice = advice(&with_jobs(json!(["a", "b", "c", "d"].map(job))));
    let header = &having(&advice, "kind", "header")[0];
    let text = header["text"].as_str().unwrap();
    assert!(text.contains("--precompile core.h"), "{advice}");
    assert_eq!(header["cpu_seconds"], 600.0);
}

#[test]
fn each_target_is_given_its_price() {
    let job = |(target, seconds)| json!({"kind": "compile", "module": "a", "target": target, "cpu_seconds": seconds});
    let advice = advice(&with_jobs(json!(
        [("gfx90a", 100), ("gfx942", 700), ("host", 200)].map(job)
    )));
    let targets = having(&advice, "kind", "target");
    assert_eq!(targets.len(), 2);
    assert_eq!(targets[0]["text"], "drop gfx942, if you have no such GPU");
}

#[test]
fn a_miss_names_the_file_to_blame() {
    let project = Project::with(&[
        ("k.hip", "#include \"shared.h\"\n"),
        ("shared.h", DEVICE_VARIABLE),
    ]);
    let line = format!("hipkiln run --report r.json -- {COMPILE} --offload-arch=gfx90a k.hip");
    project.sh(&line).ok();
    project.write("shared.h", DEVICE_VARIABLE.replace("= 1", "= 2"));
    project.sh(&line).ok();
    let advice = advice(&project);
    let text = having(&advice, "kind", "miss")[0]["text"].as_str().unwrap();
    assert!(
        text.starts_with("1 source missed the cache") && text.contains("shared.h"),
        "{text}"
    );
}

#[test]
fn a_build_that_cannot_be_cached_does_not_look_healthy() {
    let project = Project::with(&[(
        "k.hip",
        &format!("extern const char t[] = __TIME__;\n{DEVICE_VARIABLE}"),
    )]);
    project
        .sh(&format!(
            "hipkiln run --report r.json -- {COMPILE} --offload-arch=gfx90a k.hip"
        ))
        .says(0, &["1 not cached"]);
    for line in ["hipkiln report r.json", "hipkiln report r.json --html"] {
        project
            .sh(line)
            .ok()
            .shows(&["cannot be cached, because k.hip uses the date or time"]);
    }
    project
        .sh("hipkiln cache stats")
        .ok()
        .shows(&["1 not cached"]);
}

#[test]
fn openmp_gets_no_advice_that_cannot_help() {
    let mut source = String::new();
    for number in 0..60 {
        source += &format!(
            "void f{number}(double *x, int n) {{\n#pragma omp target teams distribute parallel for map(x[:n])\n\
             for (int i = 0; i < n; i++) x[i] *= {number}; }}\n"
        );
    }
    let project = Project::with(&[("o.cpp", &source)]);
    let ran = project.sh("hipkiln run --report r.json -- $CLANG -O2 -fopenmp --offload-arch=gfx90a -nogpulib -c o.cpp").ok();
    assert!(!ran.err.contains("launcher"), "{}", ran.err);
    assert_eq!(having(&advice(&project), "kind", "out_of_reach").len(), 1);
}
