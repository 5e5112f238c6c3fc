//! A report in the JSON trace format that Perfetto opens.

use std::io::{self, Write};

use hipkiln_engine::Job;
use serde_json::{Value, json};

use crate::report::{Saved, timeline};

/// Writes a slice for each job that ran, and counters of cores and memory.
pub fn write(saved: &Saved, out: &mut dyn Write) -> io::Result<()> {
    let process = name_event("process_name", 0, "hipkiln");
    write!(out, "{{\"traceEvents\":[\n{process}")?;
    for thread in 1..=timeline::lanes(saved) {
        let lane = name_event("thread_name", thread, &format!("lane {thread}"));
        write!(out, ",\n{lane}")?;
    }
    for job in saved.ran() {
        write!(out, ",\n{}", slice_event(job))?;
    }
    // A counter holds from its time on, whereas a sample's time is its end.
    let mut start = 0;
    for sample in timeline::samples(saved) {
        for (name, value) in [
            ("cores", sample.cores),
            ("busy", sample.busy as f64),
            ("bytes", sample.rss_bytes as f64),
        ] {
            write!(out, ",\n{}", counter_event(start, name, value))?;
        }
        start = microseconds(sample.seconds);
    }
    writeln!(out, "\n]}}")
}

fn name_event(what: &str, thread: usize, name: &str) -> Value {
    json!({"ph": "M", "name": what, "pid": 1, "tid": thread, "args": {"name": name}})
}

fn slice_event(job: &Job) -> Value {
    // Both ends are rounded, rather than the length, so that neighbours never overlap.
    let start = microseconds(job.start_seconds);
    let end = microseconds(job.end_seconds());
    let name = format!("{} {}", job.module, job.target);
    json!({
        "ph": "X", "name": name.trim(), "cat": job.kind, "pid": 1, "tid": job.lane + 1,
        "ts": start, "dur": end - start, "args": job,
    })
}

fn counter_event(start: u64, name: &str, value: f64) -> Value {
    json!({"ph": "C", "name": "use", "pid": 1, "ts": start, "args": {name: value}})
}

fn microseconds(seconds: f64) -> u64 {
    (seconds * 1e6).round() as u64
}
