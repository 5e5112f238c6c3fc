//! The charts of cores and of memory over time.

use std::io::{self, Write};

use hipkiln_jobs::format_size;

use super::axis::{LEFT, TOP, TimeAxis, WIDTH};
use crate::report::{Sample, Saved, timeline};

const HEIGHT: f64 = 80.0;
const BOTTOM: f64 = TOP + HEIGHT;

pub fn write(saved: &Saved, axis: &TimeAxis, out: &mut dyn Write) -> io::Result<()> {
    let samples = timeline::samples(saved);
    let (busy, memory) = if saved.outside.samples.is_empty() {
        ("running jobs", "the sum of the running jobs' peaks")
    } else {
        ("busy processes", "resident, all processes together")
    };
    writeln!(
        out,
        "<h2>Cores <small>area: in use; line: {busy}; dashed: tokens</small></h2>"
    )?;
    write_cores(&samples, saved.report.tokens as f64, axis, out)?;
    writeln!(out, "<h2>Memory <small>{memory}</small></h2>")?;
    write_memory(&samples, axis, out)
}

fn write_cores(
    samples: &[Sample],
    tokens: f64,
    axis: &TimeAxis,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut most = tokens.max(1.0);
    for sample in samples {
        most = most.max(sample.cores).max(sample.busy as f64);
    }
    let plot = Plot {
        axis,
        samples,
        most: most.ceil(),
    };
    axis.open(HEIGHT, "cores", out)?;
    let cores = plot.path("area c0", |sample| sample.cores);
    let busy = plot.path("busy", |sample| sample.busy as f64);
    writeln!(out, "{cores}{busy}")?;
    let y = plot.y(tokens);
    let right = LEFT + WIDTH;
    writeln!(
        out,
        "<line class=limit x1={LEFT} x2={right} y1={y:.1} y2={y:.1} />"
    )?;
    close(&plot.most.to_string(), out)
}

fn write_memory(samples: &[Sample], axis: &TimeAxis, out: &mut dyn Write) -> io::Result<()> {
    let mut most = 1;
    for sample in samples {
        most = sample.rss_bytes.max(most);
    }
    let plot = Plot {
        axis,
        samples,
        most: most as f64,
    };
    axis.open(HEIGHT, "memory", out)?;
    let memory = plot.path("area c2", |sample| sample.rss_bytes as f64);
    writeln!(out, "{memory}")?;
    close(&format_size(most), out)
}

/// Ends a drawing with the labels of its top and its bottom.
fn close(top_label: &str, out: &mut dyn Write) -> io::Result<()> {
    for (y, label) in [(TOP, top_label), (BOTTOM, "0")] {
        write!(
            out,
            "<text x={} y={:.1} text-anchor=end>{label}</text>",
            LEFT - 6.0,
            y + 4.0
        )?;
    }
    writeln!(out, "</svg>")
}

struct Plot<'a> {
    axis: &'a TimeAxis,
    samples: &'a [Sample],
    /// The value at the top.
    most: f64,
}

impl Plot<'_> {
    fn y(&self, value: f64) -> f64 {
        TOP + HEIGHT * (1.0 - (value / self.most).clamp(0.0, 1.0))
    }

    /// A step for each sample, from the bottom and back to it.
    fn path(&self, class: &str, value: fn(&Sample) -> f64) -> String {
        let mut steps = String::new();
        for sample in self.samples {
            let x = self.axis.x(sample.seconds);
            steps += &format!("V{:.1}H{x:.1}", self.y(value(sample)));
        }
        format!("<path class=\"{class}\" d=\"M{LEFT} {BOTTOM}{steps}V{BOTTOM}\" />")
    }
}
