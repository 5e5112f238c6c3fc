//! `hipkiln report`.

use hipkiln_tests::{Project, Run, SYSTEM_PYTHON};
use serde_json::{Value, json};

use super::having;

const ODD: &str = "</title><img src=x>&amp;\"\u{1b}[2J";

fn saved() -> Value {
    let job = |module, target, start: f64, seconds: f64| {
        json!({"kind": "compile", "module": module, "target": target, "cached": seconds == 0.0,
            "start_seconds": start, "wall_seconds": seconds, "cpu_seconds": seconds})
    };
    json!({"version": 1, "wall_seconds": 5.0, "cpu_seconds": 10.0, "tokens": 2, "added later": 1,
    "jobs": [
        job("gemm", "gfx90a", 0.0, 4.0), job("gemm", "gfx942", 1.0, 2.0),
        job("scan", "gfx90a", 3.0, 1.0), job("scan", "gfx942", 0.0, 0.0),
    ]})
}

fn holding(report: &Value) -> Project {
    Project::with(&[("r.json", &report.to_string())])
}

#[test]
fn the_tables_sum_the_jobs() {
    let project = holding(&saved());
    let rows = |line| {
        let table = project.hipkiln(line).run().ok().out;
        table
            .lines()
            .map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect::<Vec<_>>()
    };
    let table = rows("report r.json");
    for row in [
        "gfx90a 5.00 s 50.0% 2 - -",
        "gfx942 2.00 s 20.0% 2 1 -",
        "gemm 6.00 s 60.0% 2 - -",
    ] {
        assert!(table.contains(&row.into()), "{table:#?}");
    }
    assert!(rows("report r.json --top 0").contains(&"(2 more) 7.00 s 70.0% 4 1 -".into()));
    let sums: Value = serde_json::from_str(&rows("report r.json --json")[0]).unwrap();
    assert_eq!(sums["kernel"][1]["cpu_seconds"], 1.0);
}

#[test]
fn the_trace_has_a_slice_for_each_job_that_ran() {
    let project = holding(&saved());
    project.hipkiln("report r.json --trace t.json").run().ok();
    let trace = project.json("t.json");
    let slices = having(&trace["traceEvents"], "ph", "X").into_iter();
    let slices: Vec<_> = slices
        .map(|e| json!([e["name"], e["tid"], e["ts"], e["dur"]]))
        .collect();
    let expected = json!([
        ["gemm gfx90a", 1, 0, 4_000_000],
        ["gemm gfx942", 2, 1_000_000, 2_000_000],
        ["scan gfx90a", 2, 3_000_000, 1_000_000]
    ]);
    assert_eq!(Value::from(slices), expected);
    let counters = having(&trace["traceEvents"], "ph", "C").into_iter();
    let most = counters
        .filter_map(|event| event["args"]["cores"].as_f64())
        .fold(0.0, f64::max);
    assert!((most - 2.0).abs() < 1e-6, "{most}");
}

#[test]
fn a_large_build_makes_a_small_page() {
    let job = |index: u32| json!({"module": format!("k{index}"), "target": "gfx942", "start_seconds": index / 8, "wall_seconds": 1});
    let mut report = saved();
    report["jobs"] = (0..30_000).map(job).collect();
    let page = holding(&report)
        .hipkiln("report r.json --html")
        .run()
        .ok()
        .out;
    assert!(
        page.len() < 1 << 20 && page.contains("(29980 more)"),
        "{}",
        page.len()
    );
}

#[test]
fn what_is_no_report_of_ours_is_refused() {
    let whole = saved().to_string();
    for (text, cause) in [
        (
            r#"{"version": 2, "jobs": 7}"#,
            "version 2, and this hipkiln reads up to version 1",
        ),
        (r#"{"version": 1}"#, "it lacks"),
        ("{}", "not a report"),
        (&whole[..whole.len() / 2], "not a report"),
        (&whole.replace("5.0", "-5.0"), "not a possible time"),
    ] {
        let project = Project::with(&[("r.json", text), ("page.html", "before")]);
        let told = project
            .hipkiln("report r.json --html page.html")
            .run()
            .exits(1)
            .err;
        assert!(told.contains(cause) && told.contains("r.json"), "{told}");
        assert_eq!(project.text("page.html"), "before");
    }
}

#[test]
fn a_report_is_not_overwritten_by_its_trace() {
    let project = holding(&saved());
    project
        .hipkiln("report r.json --trace ./r.json")
        .run()
        .exits(2);
    assert_eq!(project.json("r.json"), saved());
}

mod full {
    use super::*;

    #[test]
    fn names_stay_text() {
        let mut report = saved();
        for key in ["kind", "module", "target", "source"] {
            report["jobs"][0][key] = ODD.into();
        }
        report["command"] = json!([ODD]);
        report["programs"] = json!([{"name": ODD, "cpu_seconds": 1.0}]);
        report["waste"] = json!([{"kind": ODD, "text": ODD}]);
        let project = holding(&report);
        let table = project.hipkiln("report r.json").run().ok().out;
        assert!(
            table.contains("<img src=x>") && !table.contains('\u{1b}'),
            "{table}"
        );

        project.hipkiln("report r.json --html page.html").run().ok();
        let parse = "import html.parser
class Page(html.parser.HTMLParser):
    def handle_starttag(self, tag, attributes): print('tag', tag, *dict(attributes))
    def handle_data(self, text): print('text', repr(text))
Page().feed(open('page.html').read())";
        let parts = project
            .command(SYSTEM_PYTHON)
            .args(["-c", parse])
            .run()
            .ok()
            .out;
        let tags = || parts.lines().filter(|line| line.starts_with("tag "));
        assert!(!tags().any(|tag| {
            ["img", "script", "src", "href"]
                .iter()
                .any(|bad| tag.contains(bad))
        }));
        assert_eq!(tags().filter(|tag| tag.starts_with("tag rect")).count(), 3);
        assert!(
            parts.matches("</title><img src=x>&amp;\"").count() >= 8,
            "{parts}"
        );
    }
}
