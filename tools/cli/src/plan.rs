//! `hipkiln plan`.

use hipkiln_build::{Estimate, Forecast};
use hipkiln_engine::format_seconds;
use hipkiln_jobs::format_size;

use crate::{build, progress};
use hipkiln_io::output::{print, print_json, table};

/// Without `--all`, this many jobs are listed.
const MOST_LISTED: usize = 20;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    build: build::Args,
    /// Run nothing, even where there are no recorded costs to go by
    #[arg(long)]
    no_sample: bool,
    /// List every job that would run
    #[arg(long)]
    all: bool,
    /// Print JSON, with every job
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let sample = !args.no_sample && !hipkiln_jobs::dry_run();
    let forecast = args.build.describe().plan(
        &args.build.out,
        sample,
        &mut *progress::for_stderr(args.build.quiet),
    )?;
    if args.json {
        return print_json(&forecast);
    }
    Ok(print(describe(
        &forecast,
        if args.all { usize::MAX } else { MOST_LISTED },
    ))?)
}

fn describe(forecast: &Forecast, most: usize) -> String {
    let Forecast {
        total,
        targets,
        tokens,
        sampled,
        jobs,
        ..
    } = forecast;
    let listed = jobs.iter().take(most).map(|job| {
        [&job.kind, &job.module, &job.target, &job.reason]
            .map(String::clone)
            .into()
    });
    let mut lines = vec![table(&listed.collect::<Vec<_>>(), 4)];
    if jobs.is_empty() {
        lines[0] = "nothing would run".into();
    } else if jobs.len() > most {
        lines.push(format!(
            "… and {} more (--all lists them)",
            jobs.len() - most
        ));
    }
    let header = [
        "target",
        "to run",
        "cached",
        "CPU",
        "CPU-hours",
        "wall",
        "largest job",
    ]
    .map(String::from)
    .into();
    let rows: Vec<Vec<String>> = [header]
        .into_iter()
        .chain(targets.iter().chain([total]).map(row))
        .collect();
    lines.push(format!(
        "\n{}\n\nWall times are for -j{tokens}.",
        table(&rows, 1)
    ));
    if *sampled > 0 {
        lines.push(format!(
            "{sampled} jobs were run as a sample, and count as cached."
        ));
    }
    if total.unknown > 0 {
        lines.push(format!(
            "{} jobs are like none that has been measured, and are not in the figures.",
            total.unknown
        ));
    }
    lines.join("\n")
}

fn row(estimate: &Estimate) -> Vec<String> {
    let figures = [
        format_seconds(estimate.cpu_seconds),
        format!("{:.4}", estimate.cpu_seconds / 3600.0),
        format_seconds(estimate.wall_seconds),
        format_size(estimate.peak_rss_bytes),
    ];
    let blind = estimate.to_run > 0 && estimate.unknown == estimate.to_run;
    let counts = [
        estimate.target.clone().unwrap_or("total".into()),
        estimate.to_run.to_string(),
        estimate.cached.to_string(),
    ];
    counts
        .into_iter()
        .chain(figures.map(|figure| if blind { "?".into() } else { figure }))
        .collect()
}
