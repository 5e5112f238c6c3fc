//! A report in the JSON trace format that Perfetto opens.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::report::Saved;
use crate::report::split::over_time;

pub fn write(saved: &Saved, out: &mut dyn Write) -> io::Result<()> {
    let micros = |seconds: f64| (seconds * 1e6).round() as u64;
    let named = |what: &str, tid: usize, name: String| json!({"ph": "M", "name": what, "pid": 1, "tid": tid, "args": {"name": name}});
    let lanes = saved.ran().map(|job| job.lane + 1).max().unwrap_or(0);
    let lanes = (1..=lanes).map(|tid| named("thread_name", tid, format!("lane {tid}")));
    let jobs = saved.ran().map(|job| {
        // Both ends are rounded, rather than the length, so that neighbours never overlap.
        let (start, end) = (
            micros(job.start_seconds),
            micros(job.start_seconds + job.wall_seconds),
        );
        let name = format!("{} {}", job.module, job.target);
        json!({
            "ph": "X", "name": name.trim(), "cat": job.kind, "pid": 1, "tid": job.lane + 1,
            "ts": start, "dur": end - start, "args": job,
        })
    });
    let mut from = 0;
    let counters = over_time(saved).into_iter().flat_map(|sample| {
        let ts = std::mem::replace(&mut from, micros(sample.seconds));
        let values = [
            ("cores", sample.cores),
            ("busy", sample.busy as f64),
            ("bytes", sample.rss_bytes as f64),
        ];
        values.map(|(name, value)| {
            json!({"ph": "C", "name": "use", "pid": 1, "ts": ts, "args": {name: value}})
        })
    });
    write!(
        out,
        "{{\"traceEvents\":[\n{}",
        named("process_name", 0, "hipkiln".into())
    )?;
    lanes
        .chain(jobs)
        .chain(counters)
        .try_for_each(|event: Value| write!(out, ",\n{event}"))?;
    writeln!(out, "\n]}}")
}
