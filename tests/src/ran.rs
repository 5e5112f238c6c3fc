//! How a command ended, and the checks on that.

use std::process::{Command, Output};

use serde_json::Value;

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    /// Its exit code.
    pub code: Option<i32>,
    /// Its standard output.
    pub out: String,
    /// Its standard error.
    pub err: String,
    /// The report that a project's command saved, or null.
    pub report: Value,
}

/// Gives a [`Command`] the same checks as a project's line of shell has.
pub trait Run {
    /// Runs it to its end.
    fn run(&mut self) -> Ran;
}

impl Run for Command {
    #[track_caller]
    fn run(&mut self) -> Ran {
        // The test runner shows this only if the test fails.
        println!("{:?} {:?}", self.get_program(), self.get_args());
        match self.output() {
            Ok(output) => Ran::from(output),
            Err(error) => panic!("cannot run {:?}: {error}", self.get_program()),
        }
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        Ran {
            code: output.status.code(),
            out: String::from_utf8_lossy(&output.stdout).into(),
            err: String::from_utf8_lossy(&output.stderr).into(),
            report: Value::Null,
        }
    }
}

impl Ran {
    /// Insists on success.
    #[track_caller]
    pub fn ok(self) -> Ran {
        self.exits(0)
    }

    /// Insists on this exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        assert_eq!(self.code, Some(code), "{}", self.text());
        self
    }

    /// Insists on any end but success, of which death by a signal is one.
    #[track_caller]
    pub fn not_ok(self) -> Ran {
        assert_ne!(self.code, Some(0), "{}", self.text());
        self
    }

    /// Insists on this exit code, and on each of these pieces in the standard error.
    #[track_caller]
    pub fn says(self, code: i32, pieces: &[&str]) -> Ran {
        let ran = self.exits(code);
        for piece in pieces {
            assert!(ran.err.contains(piece), "no `{piece}` in:\n{}", ran.err);
        }
        ran
    }

    /// Insists on each of these pieces, in either stream.
    #[track_caller]
    pub fn shows(self, pieces: &[&str]) -> Ran {
        let text = self.text();
        for piece in pieces {
            assert!(text.contains(piece), "no `{piece}` in:\n{text}");
        }
        self
    }

    /// The standard output, and then the standard error.
    pub fn text(&self) -> String {
        format!("{}{}", self.out, self.err)
    }

    /// The standard output, which must be JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.out) {
            Ok(value) => value,
            Err(error) => panic!("{error}:\n{}", self.text()),
        }
    }

    /// The report's jobs.
    pub fn jobs(&self) -> &[Value] {
        self.report["jobs"]
            .as_array()
            .unwrap_or_else(|| panic!("no report:\n{}", self.err))
    }

    /// `MODULE TARGET` for each job of this kind that ran, if only as a front end, sorted.
    pub fn ran(&self, kind: &str) -> Vec<String> {
        let jobs = self
            .jobs()
            .iter()
            .filter(|job| job["kind"] == kind && has_run(job));
        let name = |job: &Value| {
            ["module", "target"]
                .map(|key| job[key].as_str().unwrap())
                .join(" ")
        };
        let mut names: Vec<String> = jobs.map(name).collect();
        names.sort();
        names
    }

    /// Whether the report has jobs, and none had to run.
    pub fn all_cached(&self) -> bool {
        !self.jobs().is_empty() && !self.jobs().iter().any(has_run)
    }

    /// How many jobs used a precompiled header.
    pub fn precompiled(&self) -> usize {
        self.jobs()
            .iter()
            .filter(|job| job["precompiled"] == true)
            .count()
    }
}

fn has_run(job: &Value) -> bool {
    job["cached"] == false || job["cut_off"] == true
}
