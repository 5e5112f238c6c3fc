//! The page's drawings, as inline SVG on one time axis.

use std::io::{self, Write};

use hipkiln_engine::{Job, format_seconds};
use hipkiln_jobs::format_size;

use super::page::Text;
use crate::report::{Sample, Saved, names};

const LEFT: f64 = 64.0;
const WIDTH: f64 = 1000.0;
const TOP: f64 = 8.0;
/// The height of a chart of use over time.
const PLOT: f64 = 80.0;
/// The style sheet's colours. The last stands for all further targets.
const COLOURS: usize = 10;
/// Neighbouring jobs are drawn as one so that a timeline has about this many bars at most.
const MOST_BARS: f64 = 5000.0;

/// Turns seconds into a place.
struct Axis(f64);

impl Axis {
    fn x(&self, seconds: f64) -> f64 {
        LEFT + WIDTH * (seconds / self.0).min(1.0)
    }

    /// Begins a drawing with its grid.
    fn open(&self, height: f64, label: &str, out: &mut dyn Write) -> io::Result<()> {
        let (width, bottom) = (LEFT + WIDTH + 16.0, TOP + height);
        writeln!(
            out,
            "<svg viewBox=\"0 0 {width} {}\" role=img aria-label={label}>",
            bottom + 18.0
        )?;
        let (unit, name) = match self.0 {
            ..300.0 => (1.0, "s"),
            ..18000.0 => (60.0, "min"),
            _ => (3600.0, "h"),
        };
        let rough = self.0 / unit / 10.0;
        let power = 10f64.powf(rough.log10().floor());
        let step = power
            * [1.0, 2.0, 5.0]
                .into_iter()
                .find(|n| n * power >= rough)
                .unwrap_or(10.0);
        let decimals = (-step.log10()).ceil().max(0.0) as usize;
        for tick in (0..=(self.0 / unit / step) as usize).map(|count| count as f64 * step) {
            let x = self.x(tick * unit);
            writeln!(
                out,
                "<line x1={x:.1} x2={x:.1} y1={TOP} y2={bottom} />\
                 <text x={x:.1} y={} text-anchor=middle>{tick:.decimals$} {name}</text>",
                bottom + 14.0
            )?;
        }
        Ok(())
    }
}

/// Jobs of one lane that are drawn together.
struct Bar<'a> {
    start: f64,
    end: f64,
    count: usize,
    /// A failed one, or else the longest.
    chief: &'a Job,
}

fn bars(saved: &Saved, lanes: usize) -> Vec<Vec<Bar<'_>>> {
    let crowded = saved.ran().count() as f64 > MOST_BARS;
    let least = if crowded {
        saved.span() * lanes as f64 / MOST_BARS
    } else {
        0.0
    };
    let mut bars: Vec<Vec<Bar>> = (0..lanes).map(|_| Vec::new()).collect();
    for job in saved.ran() {
        let (start, end) = (job.start_seconds, job.start_seconds + job.wall_seconds);
        match bars[job.lane].last_mut() {
            Some(bar) if start - bar.start < least && job.wall_seconds < least => {
                (bar.end, bar.count) = (end, bar.count + 1);
                if (job.failed, job.wall_seconds) > (bar.chief.failed, bar.chief.wall_seconds) {
                    bar.chief = job;
                }
            }
            _ => bars[job.lane].push(Bar {
                start,
                end,
                count: 1,
                chief: job,
            }),
        }
    }
    bars
}

/// `targets` has the costliest first.
pub fn timeline(saved: &Saved, targets: &[&str], out: &mut dyn Write) -> io::Result<()> {
    let Some(lanes) = saved.ran().map(|job| job.lane + 1).max() else {
        return Ok(());
    };
    let coloured = &targets[..targets.len().min(COLOURS - 1)];
    let others = (targets.len() > coloured.len()).then_some(&"others");
    write!(out, "<h2>Timeline <small>")?;
    for (colour, name) in coloured.iter().chain(others).enumerate() {
        write!(out, "<span class=\"key c{colour}\">{}</span>", Text(name))?;
    }
    writeln!(out, "</small></h2>")?;
    let (axis, row) = (Axis(saved.span()), (400.0 / lanes as f64).min(20.0));
    axis.open(row * lanes as f64, "timeline", out)?;
    for Bar {
        start,
        end,
        count,
        chief: job,
    } in bars(saved, lanes).into_iter().flatten()
    {
        let colour = coloured.iter().position(|name| *name == names::target(job));
        let mut title = format!(
            "{}{} {} {}: {}, CPU {}, {}",
            job.package
                .as_ref()
                .map(|package| format!("{package}: "))
                .unwrap_or_default(),
            job.kind,
            job.module,
            job.target,
            if job.failed {
                "failed".into()
            } else {
                format_seconds(job.wall_seconds)
            },
            format_seconds(job.cpu_seconds),
            format_size(job.peak_rss_bytes)
        );
        if count > 1 {
            title += &format!(" (and {} more jobs)", count - 1);
        }
        writeln!(
            out,
            "<rect class=\"c{}{}\" x={:.1} y={:.1} width={:.1} height={:.1}><title>{}</title></rect>",
            colour.unwrap_or(COLOURS - 1),
            if job.failed { " failed" } else { "" },
            axis.x(start),
            TOP + row * job.lane as f64,
            (axis.x(end) - axis.x(start) - 0.7).max(0.7),
            row * 0.85,
            Text(&title)
        )?;
    }
    writeln!(out, "</svg>")
}

/// Cores and memory over time.
pub fn usage(saved: &Saved, samples: &[Sample], out: &mut dyn Write) -> io::Result<()> {
    let axis = Axis(saved.span());
    let (busy, memory) = match saved.outside.samples.is_empty() {
        true => ("running jobs", "the sum of the running jobs' peaks"),
        false => ("busy processes", "resident, all processes together"),
    };
    let y = |value: f64, top: f64| TOP + PLOT * (1.0 - (value / top).clamp(0.0, 1.0));
    let steps = |class: &str, top: f64, value: fn(&Sample) -> f64| {
        let step = |sample| {
            format!(
                "V{:.1}H{:.1}",
                y(value(sample), top),
                axis.x(sample.seconds)
            )
        };
        let (floor, path) = (TOP + PLOT, samples.iter().map(step).collect::<String>());
        format!("<path class=\"{class}\" d=\"M{LEFT} {floor}{path}V{floor}\" />")
    };
    let label = |y: f64, text: &str| {
        format!(
            "<text x={} y={:.1} text-anchor=end>{text}</text>",
            LEFT - 6.0,
            y + 4.0
        )
    };

    let tokens = saved.report.tokens as f64;
    let top = samples
        .iter()
        .map(|s| s.cores.max(s.busy as f64))
        .fold(tokens.max(1.0), f64::max)
        .ceil();
    writeln!(
        out,
        "<h2>Cores <small>area: in use; line: {busy}; dashed: tokens</small></h2>"
    )?;
    axis.open(PLOT, "cores", out)?;
    writeln!(
        out,
        "{}{}",
        steps("area c0", top, |s| s.cores),
        steps("busy", top, |s| s.busy as f64)
    )?;
    let (limit, right) = (y(tokens, top), LEFT + WIDTH);
    writeln!(
        out,
        "<line class=limit x1={LEFT} x2={right} y1={limit:.1} y2={limit:.1} />"
    )?;
    writeln!(
        out,
        "{}{}</svg>",
        label(TOP, &top.to_string()),
        label(TOP + PLOT, "0")
    )?;

    let top = samples
        .iter()
        .map(|sample| sample.rss_bytes)
        .fold(1, u64::max);
    writeln!(out, "<h2>Memory <small>{memory}</small></h2>")?;
    axis.open(PLOT, "memory", out)?;
    writeln!(
        out,
        "{}",
        steps("area c2", top as f64, |sample| sample.rss_bytes as f64)
    )?;
    writeln!(
        out,
        "{}{}</svg>",
        label(TOP, &format_size(top)),
        label(TOP + PLOT, "0")
    )
}
