//! The source files that cost most, and which part of compiling them does.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use hipkiln_engine::Job;

use super::names::{self, Sources};
use super::split::time_cell;

/// CPU seconds, over all of a file's targets.
#[derive(Default)]
struct Parts {
    /// Its share of making the precompiled headers that it used.
    headers: f64,
    front_end: f64,
    back_end: f64,
    /// Compiles that ran in one stage.
    unsplit: f64,
    cut_off: usize,
}

impl Parts {
    fn seconds(&self) -> [f64; 4] {
        [self.headers, self.front_end, self.back_end, self.unsplit]
    }

    fn total(&self) -> f64 {
        self.seconds().iter().sum()
    }
}

/// A precompiled header, and clang's wrapper, to which every other one is chained.
fn with_wrapper(header: &str) -> BTreeSet<&str> {
    BTreeSet::from([header, "<__clang_hip_runtime_wrapper.h>"])
}

/// The headings and at most `most` rows, or nothing if no compile ran in two stages.
pub fn table(jobs: &[Job], most: usize) -> Option<Vec<Vec<String>>> {
    jobs.iter().find(|job| job.front_end_seconds.is_some())?;
    // The cost of each header for each target, and the number of its users.
    let mut headers: HashMap<(&str, &str), (f64, f64)> = HashMap::new();
    for job in jobs {
        if job.kind == "pch" {
            headers.entry((&job.module, &job.target)).or_default().0 += job.cpu_seconds;
        } else if let Some(header) = &job.header {
            for part in with_wrapper(header) {
                headers.entry((part, &job.target)).or_default().1 += 1.0;
            }
        }
    }
    let (sources, mut files) = (Sources::of(jobs), BTreeMap::<String, Parts>::new());
    for job in jobs
        .iter()
        .filter(|job| names::kind(job) == "compile" && job.ran())
    {
        let parts = files.entry(sources.name(job)).or_default();
        for part in job.header.iter().flat_map(|header| with_wrapper(header)) {
            let (seconds, users) = headers[&(part, &*job.target)];
            parts.headers += seconds / users;
        }
        match job
            .front_end_seconds
            .map(|seconds| seconds.max(0.0).min(job.cpu_seconds))
        {
            Some(front_end) => {
                parts.front_end += front_end;
                parts.back_end += job.cpu_seconds - front_end;
            }
            None => parts.unsplit += job.cpu_seconds,
        }
        parts.cut_off += usize::from(job.cut_off);
    }
    let mut files = Vec::from_iter(files);
    files.sort_by(|(_, first), (_, second)| second.total().total_cmp(&first.total()));

    let headings = [
        "dearest files",
        "CPU",
        "headers",
        "front end",
        "back end",
        "in one stage",
        "cut off",
    ];
    let mut rows = vec![headings.map(String::from).to_vec()];
    for (name, parts) in files.into_iter().take(most) {
        let mut row = vec![name, time_cell(parts.total())];
        row.extend(parts.seconds().map(time_cell));
        row.push(if parts.cut_off == 0 {
            "-".into()
        } else {
            parts.cut_off.to_string()
        });
        rows.push(row);
    }
    Some(rows)
}

#[cfg(test)]
mod tests {
    use hipkiln_engine::Job;

    #[test]
    fn a_file_has_its_stages_and_its_share_of_a_header() {
        let jobs = r#"[{"kind": "pch", "module": "h", "cpu_seconds": 1},
            {"kind": "pch", "module": "<__clang_hip_runtime_wrapper.h>", "cpu_seconds": 3},
            {"kind": "compile", "module": "a", "header": "h", "cpu_seconds": 1},
            {"kind": "compile", "module": "b", "header": "h", "cpu_seconds": 9, "front_end_seconds": 3},
            {"kind": "compile", "module": "b", "cpu_seconds": 2, "front_end_seconds": 2, "cut_off": true}]"#;
        let jobs: Vec<Job> = serde_json::from_str(jobs).unwrap();
        let rows = super::table(&jobs, 5).unwrap();
        assert_eq!(
            rows[1],
            ["b", "13.0 s", "2.00 s", "5.00 s", "6.00 s", "-", "1"]
        );
        assert_eq!(rows[2], ["a", "3.00 s", "2.00 s", "-", "-", "1.00 s", "-"]);
        assert!(super::table(&jobs[..3], 5).is_none());
    }
}
