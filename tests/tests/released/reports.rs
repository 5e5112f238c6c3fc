//! The release's reports and journal.

use hipkiln_build::Report;
use serde_json::Value;

use super::{assert_holds, copy_of, fixture_text};

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn the_library_reads_every_value_of_a_report() {
    let text = fixture_text("build.json");
    let report: Report = serde_json::from_str(&text).unwrap();
    assert_holds(
        &serde_json::to_value(report).unwrap(),
        &json(&text),
        "build.json",
    );
}

#[test]
fn a_report_gives_the_same_sums_in_every_form() {
    let project = copy_of("project");
    let of_build = ["fill_int_2", "gfx1100", "generate", "0.36 s"].as_slice();
    let of_run = ["saxpy", "gfx90a", "lld", "1.64 s", "on one core for 7.13 s"].as_slice();
    for (name, pieces, jobs_that_ran) in [("build", of_build, 5), ("run", of_run, 6)] {
        let show = |options: &str| {
            project
                .sh(&format!(
                    "hipkiln report \"$RELEASED\"/{name}.json {options}"
                ))
                .ok()
                .out
        };
        let sums = json(&fixture_text(&format!("{name}-tables.json")));
        assert_holds(&json(&show("--json")), &sums, name);
        for text in [show(""), show("--html")] {
            for piece in pieces {
                assert!(text.contains(piece), "no `{piece}` in:\n{text}");
            }
        }
        let trace = json(&show("--trace"));
        let events = trace["traceEvents"].as_array().unwrap();
        assert_eq!(
            events.iter().filter(|event| event["ph"] == "X").count(),
            jobs_that_ran
        );
    }
}

#[test]
fn run_takes_every_job_of_a_journal() {
    let append = "cat \"$RELEASED\"/journal.jsonl >>\"$HIPKILN_JOURNAL\"";
    let ran = copy_of("project")
        .sh(&format!("hipkiln run -- sh -c '{append}'"))
        .ok();
    let build = json(&fixture_text("build.json"));
    let released = build["jobs"].as_array().unwrap();
    assert_eq!(ran.jobs().len(), released.len());
    for job in released {
        let is_same = |other: &&Value| ["kind", "module"].iter().all(|key| other[key] == job[key]);
        let found = ran
            .jobs()
            .iter()
            .find(is_same)
            .unwrap_or_else(|| panic!("{job} is lost"));
        for key in [
            "target",
            "source",
            "cpu_seconds",
            "peak_rss_bytes",
            "wall_seconds",
        ] {
            assert_holds(&found[key], &job[key], key);
        }
    }
}

#[test]
fn watch_shows_every_line_of_a_journal() {
    // The journal appears whole, once `watch` has said that it is watching.
    let ran = copy_of("project").sh("cp \"$RELEASED\"/journal.jsonl whole
        { timeout 60 hipkiln watch --once journal 2>&1 >&3 | { read -r; mv whole journal; cat; }; } 3>&1");
    let lines: Vec<&str> = ran.out.lines().collect();
    assert_eq!(
        lines.len(),
        fixture_text("journal.jsonl").lines().count(),
        "{lines:#?}"
    );
    assert!(
        lines[4].starts_with("[2/4] compile fill_int_2 gfx90a (0.48 s)"),
        "{lines:#?}"
    );
    assert!(lines[10].starts_with("5 jobs, 0 cached"), "{lines:#?}");
}
