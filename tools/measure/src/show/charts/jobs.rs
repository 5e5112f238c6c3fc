//! The timeline: a bar for each job, in its lane and in its target's colour.

use std::io::{self, Write};

use hipkiln_engine::{Job, format_seconds};
use hipkiln_jobs::format_size;

use super::axis::{TOP, TimeAxis};
use crate::report::{Saved, names, split, timeline};
use crate::show::html::escape;

/// This many of the costliest targets get a colour each. The style sheet has one more for the rest.
const COLOURS: usize = 9;
/// Neighbouring jobs are drawn as one so that a timeline has about this many bars at most.
const MOST_BARS: f64 = 5000.0;

/// Jobs of one lane that are drawn together.
struct Bar<'a> {
    start: f64,
    end: f64,
    count: usize,
    /// The job that gives it its colour and its title: a failed one, or else the longest.
    shown: &'a Job,
}

impl<'a> Bar<'a> {
    fn new(job: &'a Job) -> Bar<'a> {
        Bar {
            start: job.start_seconds,
            end: job.end_seconds(),
            count: 1,
            shown: job,
        }
    }

    fn add(&mut self, job: &'a Job) {
        self.end = job.end_seconds();
        self.count += 1;
        if (job.failed, job.wall_seconds) > (self.shown.failed, self.shown.wall_seconds) {
            self.shown = job;
        }
    }

    fn title(&self) -> String {
        let job = self.shown;
        let mut title = String::new();
        if let Some(package) = &job.package {
            title += &format!("{package}: ");
        }
        title += &format!("{} {} {}: ", job.kind, job.module, job.target);
        if job.failed {
            title += "failed";
        } else {
            title += &format_seconds(job.wall_seconds);
        }
        let cpu = format_seconds(job.cpu_seconds);
        title += &format!(", CPU {cpu}, {}", format_size(job.peak_rss_bytes));
        if self.count > 1 {
            title += &format!(" (and {} more jobs)", self.count - 1);
        }
        title
    }
}

/// Draws nothing if no job ran.
pub fn write(saved: &Saved, axis: &TimeAxis, out: &mut dyn Write) -> io::Result<()> {
    let lanes = timeline::lanes(saved);
    if lanes == 0 {
        return Ok(());
    }
    let targets = split::by_target(&saved.report.jobs).rows;
    let coloured = &targets[..targets.len().min(COLOURS)];
    write!(out, "<h2>Timeline <small>")?;
    for (colour, target) in coloured.iter().enumerate() {
        write_key(colour, &target.name, out)?;
    }
    if targets.len() > COLOURS {
        write_key(COLOURS, "others", out)?;
    }
    writeln!(out, "</small></h2>")?;

    let lane_height = (400.0 / lanes as f64).min(20.0);
    axis.open(lane_height * lanes as f64, "timeline", out)?;
    for bar in bars(saved, lanes, axis).iter().flatten() {
        let target = names::target(bar.shown);
        let colour = coloured.iter().position(|row| row.name == target);
        write_bar(bar, colour.unwrap_or(COLOURS), lane_height, axis, out)?;
    }
    writeln!(out, "</svg>")
}

/// The bars of each lane.
fn bars<'a>(saved: &'a Saved, lanes: usize, axis: &TimeAxis) -> Vec<Vec<Bar<'a>>> {
    let mut shortest = 0.0;
    if saved.ran().count() as f64 > MOST_BARS {
        shortest = axis.end_seconds * lanes as f64 / MOST_BARS;
    }
    let mut bars: Vec<Vec<Bar>> = Vec::new();
    bars.resize_with(lanes, Vec::new);
    for job in saved.ran() {
        let lane = &mut bars[job.lane];
        let is_short = job.wall_seconds < shortest;
        match lane.last_mut() {
            Some(bar) if is_short && job.start_seconds - bar.start < shortest => bar.add(job),
            _ => lane.push(Bar::new(job)),
        }
    }
    bars
}

fn write_key(colour: usize, name: &str, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "<span class=\"key c{colour}\">{}</span>", escape(name))
}

fn write_bar(
    bar: &Bar,
    colour: usize,
    lane_height: f64,
    axis: &TimeAxis,
    out: &mut dyn Write,
) -> io::Result<()> {
    let failed = if bar.shown.failed { " failed" } else { "" };
    let x = axis.x(bar.start);
    let y = TOP + lane_height * bar.shown.lane as f64;
    // A small gap keeps neighbours apart, and the shortest bar stays visible.
    let width = (axis.x(bar.end) - x - 0.7).max(0.7);
    let height = lane_height * 0.85;
    writeln!(
        out,
        "<rect class=\"c{colour}{failed}\" x={x:.1} y={y:.1} width={width:.1} height={height:.1}>\
         <title>{}</title></rect>",
        escape(&bar.title())
    )
}
